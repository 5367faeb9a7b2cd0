"""RLDS: one tf.train.Example per episode, in the TFRecord shards of a TensorFlow Datasets folder."""

from pathlib import Path

NEEDS = {"google_crc32c": "rlds"}


def matches(path: Path) -> bool:
    return (path / "dataset_info.json").exists()
