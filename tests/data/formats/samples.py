"""Episodes to test with, and ways to compare them."""

import importlib.util
import json

import numpy as np
import pytest

from parl_agents.data.episodes import Episodes
from parl_agents.data.formats import FORMATS, load
from parl_agents.errors import InputError

LIBRARIES = {
    "npz": [],
    "csv": [],
    "zarr": ["numcodecs"],
    "lerobot": ["pyarrow", "av"],
    "rlds": ["google_crc32c"],
}
TASKS = ["push the block", "把红色方块推到目标位置", "", "007", 'say "hi"\nthen wave 👋']


def needs(format):
    missing = [name for name in LIBRARIES.get(format, ["h5py"]) if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {missing}")


every_format = pytest.mark.parametrize("format", [pytest.param(name, marks=needs(name)) for name in FORMATS])


def values(rng, rows, shape, dtype):
    """Random values that reach the ends of their dtype."""
    dtype = np.dtype(dtype)
    if dtype.kind == "U":
        return rng.choice(TASKS, (rows, *shape))
    if dtype.kind == "b":
        return rng.random((rows, *shape)) < 0.5
    if dtype.kind == "f":
        return rng.normal(size=(rows, *shape)).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (rows, *shape), dtype, endpoint=True)


def flat_frames(levels, size=(32, 48)):
    """Frames of one colour each, which survive lossy coding and tell red from blue."""
    colours = np.array([[level, 120, 255 - level] for level in levels], np.uint8)
    return np.ascontiguousarray(np.broadcast_to(colours[:, None, None], (len(colours), *size, 3)))


def random_episodes(seed):
    """A dataset whose fields, shapes, dtypes and metadata are all drawn from `seed`."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    def array():
        dtype = pick("f2", "f4", "f4", "f8", "i1", "i4", "i8", "u1", "u2", "u8", "?")
        return pick((), (1,), (3,), (2, 3), (1, 1), (2, 1, 2)), dtype

    camera, depth = ((9, 12, 3), "u1"), pick(((8, 8, 1), "u2"), ((8, 8), "f4"), ((8, 8, 1), "u1"))
    observed = pick(
        {"obs": array()},
        {"obs": camera},
        {"obs/0": array(), "obs/1/0": array(), "obs/1/1": array()},
        {"obs/images/top": camera, "obs/wrist": camera, "obs/depth": depth, "obs/arm/关节": array()},
        {"obs/state": array(), "obs/qpos": array(), "obs/reward": array(), "obs/mission": ((), "U")},
        {"obs/a.b": array(), "obs/a/b": array(), "obs/a_b": array(), "obs/.zarray": array()},
    )
    others = pick({"action": array()}, {"action/arm": array(), "action/hand/grip": array()})
    optional = {"reward": ((), pick("f4", "f8", "i8")), "task": ((), "U"), "info/success": ((), "?")}
    optional |= dict.fromkeys(["terminated", "truncated", "done"], ((), "?"))
    optional |= {name: array() for name in ["timestamp", "index", "rewards", "is_last", "observation/x"]}
    others |= {name: spec for name, spec in optional.items() if rng.random() < 0.5}
    final, episodes = rng.random() < 0.5, []
    for length in [1, *rng.integers(1, 7, rng.integers(0, 3))]:
        episode = {name: values(rng, length, *spec) for name, spec in others.items()}
        for name, spec in observed.items():
            rows = values(rng, length + 1, *spec)
            episode |= {name: rows[:-1]} | ({f"next_{name}": rows[1:]} if final else {})
        episodes.append(episode)
    details = [
        {"seed": 2**63 + index, "operator": pick(*TASKS), "goal": [0.1, 2.0], "id": index / 2}
        | pick({}, {"options/level": [1, "a", None], "ok": True})
        for index in range(len(episodes))
    ]
    return Episodes(
        episodes, {"env_id": "Made-v0", "fps": pick(10, 12.5), "note": TASKS[1]}, pick(details, None)
    )


def recording(lengths=(5, 1, 3), camera=False):
    """What `evaluate.py --record` saves: the second episode is truncated, the others terminated."""
    rng, episodes = np.random.default_rng(0), []
    for index, length in enumerate(lengths):
        last = np.arange(length) == length - 1
        observed = {"obs/state" if camera else "obs": values(rng, length + 1, (4,), "f4")}
        if camera:
            observed["obs/top"] = flat_frames(rng.integers(30, 226, length + 1))
        episodes.append(
            {name: rows[:-1] for name, rows in observed.items()}
            | {"action": rng.integers(0, 2, length), "reward": rng.normal(size=length)}
            | {"terminated": last & (index != 1), "truncated": last & (index == 1)}
            | {f"next_{name}": rows[1:] for name, rows in observed.items()}
        )
    return Episodes(episodes)


def joined(episodes, name):
    return np.concatenate([episodes.read(index, [name])[name] for index in range(len(episodes))])


def assert_same(found, expected):
    assert list(found.fields.items()) == list(expected.fields.items())
    assert found.lengths.tolist() == expected.lengths.tolist()
    for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        assert found.episode_metadata(index) == expected.episode_metadata(index)
        for name, rows in theirs.items():
            np.testing.assert_array_equal(ours[name], rows, name, strict=rows.dtype.kind != "U")


def assert_frames_close(found, expected):
    """Decoders of lossy images differ, by less than 3 of 255 on average in a frame."""
    assert found.shape == expected.shape
    assert np.abs(found.astype(int) - expected).reshape(len(found), -1).mean(axis=1).max() <= 3


def assert_refused(path, *phrases, **options):
    with pytest.raises(InputError) as caught:
        list(load(path, **options))
    for phrase in phrases:
        assert phrase in str(caught.value)


def edit_json(path, change):
    content = json.loads(path.read_text(encoding="utf-8"))
    change(content)
    path.write_text(json.dumps(content))


def cut(path, share=0.6):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])


def mutations(data, seed, count):
    """Copies of `data` with bytes changed, dropped, inserted or cut off."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        at, noise = rng.integers(len(data)), rng.bytes(rng.integers(1, 5))
        noise = [noise, b"\xff" * 11, b"\0"][rng.integers(3)]
        yield [
            data[:at] + noise + data[at + len(noise) :],
            data[:at] + bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 :],
            data[:at] + data[at + len(noise) :],
            data[:at] + noise + data[at:],
            data[:at],
        ][rng.integers(5)]


def json_mutations(content, seed, count):
    """Copies of a JSON value, each with one member removed or replaced by something unfit."""
    rng, unfit = np.random.default_rng(seed), [None, -1, 0, 10**18, "x", "", [], {}, [10**9] * 3, 0.5]
    for _ in range(count):
        node = copy = json.loads(json.dumps(content))
        while True:
            key = list(node)[rng.integers(len(node))] if isinstance(node, dict) else rng.integers(len(node))
            if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.85):
                break
            node = node[key]
        if rng.random() < 0.2:
            del node[key]
        else:
            node[key] = unfit[rng.integers(len(unfit))]
        yield copy
