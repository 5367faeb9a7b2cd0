"""RLDS records built here byte by byte, and the TFRecord and protobuf parsers on mutated input."""

import json
import struct
import zlib

import numpy as np
import pytest

from parl_agents.data.formats import images, load, save
from parl_agents.data.formats.guards import Damaged
from parl_agents.data.formats.rlds import example, tfrecord, writer
from parl_agents.errors import InputError
from tests.data.formats.samples import assert_refused, assert_same, edit_json, mutations, recording

pytest.importorskip("google_crc32c")

DEPTH = np.linspace(0.5, 2, 2 * 8 * 9, dtype=np.float32).reshape(2, 8, 9, 1)


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def strings(*items):
    return field(1, b"".join(field(1, item) for item in items))


def integers(*items):
    return field(3, field(1, b"".join(map(varint, items))))


def tensor(dtype, *shape, encoding="none", kind="tensor"):
    return {kind: {"dtype": dtype, "shape": {"dimensions": list(map(str, shape))}, "encoding": encoding}}


def group(members):
    return {"featuresDict": {"features": members}}


# For each feature of a step: its description, and its two steps as a tf.train.Feature.
STEPS = {
    "action/move": (tensor("int32", 2), integers(-1, 300, 0, -(2**31))),
    "action/grip": (
        tensor("float64"),
        field(2, b"\x0d" + struct.pack("<f", 0.5) + b"\x0d" + struct.pack("<f", 2)),
    ),
    "observation/exact": (
        tensor("float64", encoding="zlib"),
        strings(*[zlib.compress(struct.pack("<d", 0.1))] * 2),
    ),
    "observation/depth": (
        tensor("float32", -1, -1, 1, kind="image"),
        strings(*map(images.encode_png, DEPTH.view(np.uint8))),
    ),
    "observation/natural_language_instruction": (tensor("string"), strings("推".encode(), b"")),
    "observation/label": ({"classLabel": {"numClasses": "9"}}, field(3, b"\x08\x07\x08\x08")),
    "observation/pair": ({"sequence": {"feature": tensor("int8"), "length": "2"}}, integers(1, 2, 3, 4)),
    "observation/blob": (tensor("string"), strings(b"\xff", b"\xfe")),
    "observation/points": (tensor("float32", -1, 3), b""),
    "is_last": (tensor("bool"), integers(0, 1)),
    "is_terminal": (tensor("bool"), integers(0, 0)),
}


def payload(**changes):
    features = {f"steps/{key}": content for key, (_, content) in STEPS.items()}
    features["steps/observation/pair/ragged_flat_values"] = features.pop("steps/observation/pair")
    features |= {"episode_metadata/goal": integers(4, 5, 6)} | {
        f"steps/{key}": value for key, value in changes.items()
    }
    return field(
        1, b"".join(field(1, field(1, key.encode()) + field(2, value)) for key, value in features.items())
    )


def write_shard(path, *records):
    with path.open("wb") as file:
        for record in records:
            tfrecord.write_record(file, len(record), [record])


@pytest.fixture
def shard(tmp_path):
    steps = {"action": group({}), "observation": group({})}
    for key, (described, _) in STEPS.items():
        top, _, member = key.partition("/")
        (steps[top]["featuresDict"]["features"] if member else steps)[member or top] = described
    features = {
        "steps": {"sequence": {"feature": group(steps)}},
        "episode_metadata": group({"goal": tensor("int64", -1)}),
    }
    (tmp_path / "features.json").write_text(json.dumps(group(features)))
    splits = [{"name": "test", "shardLengths": ["2"]}, {"name": "train", "shardLengths": ["0", "1"]}]
    (tmp_path / "dataset_info.json").write_text(json.dumps({"name": "toy", "splits": splits}))
    write_shard(tmp_path / "toy-test.tfrecord-00000-of-00001", payload(), payload())
    write_shard(tmp_path / "toy-train.tfrecord-00000-of-00002")
    write_shard(tmp_path / "toy-train.tfrecord-00001-of-00002", payload())
    return tmp_path / "toy-train.tfrecord-00001-of-00002"


def test_the_checksum_is_masked_crc32c():
    # CRC-32C's check value, 0xE3069283, under TFRecord's mask.
    assert tfrecord.checksum([b"1234", b"56789"]) == 0xC78AB0E5


@pytest.mark.parametrize("in_memory", [1 << 20, 64])
def test_reads_every_kind_of_feature(shard, in_memory, monkeypatch):
    monkeypatch.setattr(tfrecord, "IN_MEMORY_BYTES", in_memory)
    episodes = load(shard.parent)
    episode = episodes[0]
    np.testing.assert_array_equal(episode.pop("obs/depth"), DEPTH, strict=True)
    assert (episode["action/move"].dtype, episode["action/grip"].dtype) == (np.int32, np.float64)
    assert {name: rows.tolist() for name, rows in episode.items()} == {
        "action/move": [[-1, 300], [0, -(2**31)]],
        "action/grip": [0.5, 2],
        "obs/exact": [0.1, 0.1],
        "obs/label": [7, 8],
        "obs/pair": [[1, 2], [3, 4]],
        "task": ["推", ""],
        "terminated": [False, False],
        "truncated": [False, True],
    }
    assert episodes.episode_metadata(0) == {"goal": [4, 5, 6]}
    assert [note.split("'")[1] for note in episodes.notes] == [
        "train",
        "steps/observation/points",
        "steps/observation/blob",
    ]


def test_splits(shard):
    assert (len(load(shard.parent)), len(load(shard.parent, "test"))) == (1, 2)
    assert_refused(shard.parent, "no split 'val'", "test, train", split="val")


def test_the_last_step_is_folded_on_request_and_only_if_marked(shard):
    episode = load(shard.parent, fold_last_step=True)[0]
    assert [episode[name].tolist() for name in ("obs/label", "next_obs/label", "truncated")] == [
        [7],
        [8],
        [True],
    ]
    write_shard(shard, payload(is_last=integers(0, 0)))
    assert not load(shard.parent)[0]["truncated"].any()
    assert_refused(shard.parent, shard.name, "is_last", fold_last_step=True)


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"action/move": integers(1, 2, 3)}, "3 values"),
        ({"action/move": integers(1, 2, 3, 2**40)}, "no int32"),
        ({"action/move": strings(b"a", b"b")}, "not stored as"),
        ({"observation/exact": strings(*[zlib.compress(bytes(10**6))] * 2)}, "8 bytes"),
    ],
)
def test_a_record_that_contradicts_its_features_is_refused(shard, changes, phrase):
    write_shard(shard, payload(**changes))
    assert_refused(shard.parent, shard.name, phrase)


def test_a_missing_short_or_oversized_shard_is_refused(shard):
    write_shard(shard)
    assert_refused(shard.parent, shard.name, "holds 0 episodes")
    with shard.open("wb") as file:
        tfrecord.write_record(file, 1 << 60, [])
    assert_refused(shard.parent, shard.name, "limit")
    shard.unlink()
    assert_refused(shard.parent, shard.name, "missing")


def test_a_huge_shape_is_refused(shard):
    described = shard.parent / "features.json"
    described.write_text(described.read_text().replace('["2"]', '["100000", "100000"]'))
    assert_refused(shard.parent, "features.json", "limit")


@pytest.mark.parametrize("change", [{"name": "../toy"}, {"name": "/toy"}])
def test_shard_names_cannot_lead_outside(shard, change):
    edit_json(shard.parent / "dataset_info.json", lambda info: info.update(change))
    assert_refused(shard.parent, "dataset_info.json", "outside")


def test_every_mutation_of_a_shard_is_refused(shard):
    whole = shard.read_bytes()
    for data in set(mutations(whole, seed=3, count=200)) - {whole}:
        shard.write_bytes(data)
        assert_refused(shard.parent, shard.name)


def test_mutated_records_with_good_checksums_are_refused_or_consistent(shard):
    refused = 0
    for data in mutations(payload(), seed=4, count=300):
        write_shard(shard, data)
        try:
            assert {len(rows) for rows in load(shard.parent)[0].values()} == {2}
        except InputError as error:
            assert shard.name in str(error)
            assert not isinstance(error.__cause__, MemoryError | RecursionError)
            refused += 1
    assert refused > 150


def test_integers_of_every_width_match_a_plain_coder(monkeypatch):
    monkeypatch.setattr(example, "BATCH", 37)
    numbers = np.random.default_rng(5).integers(-(2**63), 2**63, 640) >> np.arange(640) % 64
    packed = b"".join(map(varint, numbers.tolist()))
    assert b"".join(example.pack_integers(numbers)) == packed

    def parsed(content):
        entry = example.feature_prefix("n", example.INTEGERS, len(content)) + content
        return example.Example(field(1, entry)).integers("n", np.dtype(np.int64))

    np.testing.assert_array_equal(parsed(packed), numbers)
    with pytest.raises(Damaged, match="does not end"):
        parsed(packed + b"\x80")


def test_a_recording_is_written_by_the_convention_of_rlds(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SHARD_BYTES", 1)
    episodes = recording((2, 2))
    save(episodes, tmp_path / "set", "rlds")
    assert len(list(tmp_path.glob("set/set-train.tfrecord-*-of-00002"))) == 2
    (tmp_path / "set" / "parl_agents.json").unlink()  # see it as another reader would
    stored = load(tmp_path / "set")
    assert [episode["terminated"].tolist() for episode in stored] == [[False, False, True], [False] * 3]
    assert [episode["is_last"].tolist() for episode in stored] == [[False, False, True]] * 2
    np.testing.assert_array_equal(stored[0]["obs"][-1], episodes[0]["next_obs"][-1])
    assert stored[0]["action"][-1] == stored[0]["reward"][-1] == 0


def test_the_newest_version_folder_is_found(tmp_path):
    save(recording((2,)), tmp_path / "1.9.0", "rlds")
    save(recording(), tmp_path / "1.10.0", "rlds")
    assert_same(load(tmp_path), recording())
