"""Run by test_native_tools.py in another tool's own environment: `python native_tools.py TOOL STEP FOLDER`.

"read" opens every dataset in FOLDER with the tool. "write" first has the tool write one there. What the
tool read goes to NAME.npz beside each dataset, with every field joined over the episodes.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np


def flatten(value, name=""):
    if isinstance(value, tuple):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        rows = np.asarray(value)
        if rows.dtype.kind in "OS":
            texts = [item.decode() if isinstance(item, bytes) else item for item in rows.flat]
            rows = np.array(texts).reshape(rows.shape)
        return {name: rows}
    members = (flatten(item, f"{name}/{key}" if name else key) for key, item in value.items())
    return {key: rows for member in members for key, rows in member.items()}


def gather(parts, join):
    columns = defaultdict(list)
    for part in parts:
        for key, rows in flatten(part).items():
            columns[key].append(rows)
    return {key: join(rows) for key, rows in columns.items()}


def frame(step, channels=3):
    return np.full((64, 64, channels), [40 + 20 * step, 120, 200 - 20 * step][:channels], np.uint8)


def read_minari(path):
    import minari

    dataset = minari.MinariDataset(path / "data")
    keys = "observations", "actions", "rewards", "terminations", "truncations"
    assert dataset.spec.total_steps == sum(map(len, dataset))
    return gather(({key: getattr(episode, key) for key in keys} for episode in dataset), np.concatenate)


def write_minari(path, storage="hdf5"):
    from gymnasium import spaces
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    cameras = {
        "colour": spaces.Box(0, 255, (64, 64, 3), np.uint8),
        "grey": spaces.Box(0, 255, (64, 64), np.uint8),
    }
    path.mkdir()
    stored = MinariStorage.new(
        path / "data", spaces.Dict(cameras), spaces.Tuple([spaces.Discrete(9)] * 2), data_format=storage
    )
    noise = np.random.default_rng(0).integers(0, 256, (4, 64, 64), np.uint8)
    seen = {"colour": np.stack([frame(step) for step in range(4)]), "grey": noise}
    flags = {"terminations": [False, False, True], "truncations": [False] * 3}
    actions = np.arange(3), np.arange(3) + 4
    infos = {"pose": np.arange(24.0).reshape(4, 2, 3), "arm": {"load": [1, 2, 3, 4]}}
    episode = EpisodeBuffer(observations=seen, actions=actions, rewards=[0, 0.5, 1], infos=infos, **flags)
    stored.update_episodes([episode])
    stored.update_metadata({"dataset_id": "made-v0", "minari_version": "0.5.3"})
    for other in ("arrow", "parquet") if storage == "hdf5" else ():
        write_minari(path.with_name(other), other)


def read_zarr(path):
    import zarr

    assert zarr.__version__.startswith("2.")
    root = zarr.open(str(path), "r")
    return flatten(
        {group: {key: array[:] for key, array in root[group].items()} for group in ("data", "meta")}
    )


def read_lerobot(path):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    dataset = LeRobotDataset("local/check", root=path, video_backend="pyav")
    assert len(dataset) == dataset.meta.total_frames
    return gather((dataset[row] for row in range(len(dataset))), np.stack) | flatten(
        dataset.meta.stats, "stats"
    )


def write_lerobot(path):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    def camera(dtype, depth=False):
        axes = ["height", "width", "channels"]
        return {
            "dtype": dtype,
            "shape": (64, 64, 1 if depth else 3),
            "names": axes,
            "info": {"is_depth_map": depth},
        }

    features = {f"observation.{kind}": camera(kind) for kind in ("video", "image")}
    features |= {f"observation.depth_{kind}": camera(kind, depth=True) for kind in ("video", "image")}
    features |= {"action": {"dtype": "float32", "shape": (2, 3), "names": None}}
    dataset = LeRobotDataset.create("local/made", 10, features, root=path)
    for length in (5, 4, 3):
        for step in range(length):
            values = {key: frame(step) for key in features if "depth" not in key}
            values |= {key: frame(step, 1).astype(np.uint16) * 30 for key in features if "depth" in key}
            dataset.add_frame(
                values | {"action": np.full((2, 3), step, np.float32), "task": f"任务 {length}"}
            )
        dataset.save_episode()
    dataset.finalize()


def read_tfds(path):
    import tensorflow_datasets as tfds

    config = tfds.ReadConfig(interleave_cycle_length=1)
    episodes = list(tfds.as_numpy(tfds.builder_from_directory(path).as_dataset("train", read_config=config)))
    steps = gather((step for episode in episodes for step in episode["steps"]), np.stack)
    return steps | gather(({"meta": episode.get("episode_metadata", {})} for episode in episodes), np.stack)


def write_tfds(path):
    import tensorflow_datasets as tfds

    kinds = tfds.features
    observation = {
        "jpeg": (kinds.Image(shape=(None, None, 3), encoding_format="jpeg"), frame),
        "depth": (kinds.Image(shape=(64, 64, 1), dtype=np.uint16), lambda t: frame(t, 1).astype("u2") * 200),
        "metres": (kinds.Image(shape=(64, 64, 1), dtype=np.float32), lambda t: frame(t, 1) / np.float32(7)),
        "exact": (kinds.Tensor(shape=(2,), dtype=np.float64, encoding="zlib"), lambda t: np.full(2, t / 3)),
        "narrow": (kinds.Tensor(shape=(2,), dtype=np.float64), lambda t: np.full(2, t / 3)),
        "label": (kinds.ClassLabel(num_classes=9), int),
        "words": (kinds.Tensor(shape=(2,), dtype=np.str_), lambda t: ["左", str(t)]),
    }
    step = {"observation": {key: kind for key, (kind, _) in observation.items()}, "action": {"grip": np.int8}}
    features = kinds.FeaturesDict({"steps": kinds.Dataset(step)})
    identity = tfds.core.DatasetIdentity("made", tfds.core.Version("1.0.0"), str(path), "made")
    path.mkdir()
    writer = tfds.core.SequentialWriter(tfds.core.DatasetInfo(builder=identity, features=features), 2)
    writer.initialize_splits(["train"])
    steps = [
        {"observation": {key: make(t) for key, (_, make) in observation.items()}, "action": {"grip": -t}}
        for t in range(4)
    ]
    writer.add_examples({"train": [{"steps": steps[:length]} for length in (4, 1, 2)]})
    writer.close_all()


if __name__ == "__main__":
    tool, step, folder = sys.argv[1:]
    if step == "write":
        globals()[f"write_{tool}"](Path(folder, "made"))
    for dataset in sorted(Path(folder).iterdir()):
        np.savez(f"{dataset}.npz", **globals()[f"read_{tool}"](dataset))
