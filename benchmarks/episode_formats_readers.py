"""One timed read for episode_formats.py: `python episode_formats_readers.py READER PATH`.

A reader yields once when the dataset is open, then (actions, frames) for each episode or step. It imports its
own library, so that start-up is counted.
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Reader = Iterator[Any]


def parl_agents(path: str) -> Reader:
    from parl_agents.data import load

    episodes = load(path)
    yield None
    for episode in episodes:
        yield episode["action"], episode.get("obs/images/top", ())


def robomimic(path: str) -> Reader:
    import h5py
    from robomimic.utils.dataset import SequenceDataset

    with h5py.File(path) as file:
        keys = list(file["data/demo_0/obs"])
    dataset = SequenceDataset(path, keys, ["actions", "rewards", "dones"], load_next_obs=False)
    yield None
    for index in range(dataset.n_demos):
        episode = dataset.get_trajectory_at_index(index)
        yield episode["actions"], episode["obs"].get("images_top", ())


def h5py(path: str) -> Reader:
    """ACT's loader is no package. This is its reading, less its import of PyTorch."""
    import h5py

    files = sorted(Path(path).glob("episode_*.hdf5"))
    yield None
    for name in files:
        with h5py.File(name) as file:
            keys = [
                "action",
                "observations/qpos",
                "observations/images/top",
                "reward",
                "terminated",
                "truncated",
            ]
            episode = {key: file[key][()] for key in keys if key in file}
        yield episode["action"], episode.get("observations/images/top", ())


def minari(path: str) -> Reader:
    import minari

    dataset = minari.MinariDataset(Path(path, "data"))
    yield None
    for episode in dataset:
        yield episode.actions, episode.observations.get("images", {"top": []})["top"][:-1]


def zarr(path: str) -> Reader:
    import zarr

    root = zarr.open(path, "r")
    ends, arrays = root["meta/episode_ends"][:], dict(root["data"].items())
    yield None
    for start, stop in zip([0, *ends[:-1]], ends, strict=True):
        episode = {key: array[start:stop] for key, array in arrays.items()}
        yield episode["action"], episode.get("images_top", ())


def lerobot(path: str) -> Reader:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    dataset = LeRobotDataset("local/benchmark", root=path, video_backend="pyav")
    yield None
    for row in range(len(dataset)):
        step = dataset[row]
        yield step["action"].numpy(), [step[key] for key in dataset.meta.camera_keys]


def tfds(path: str) -> Reader:
    import tensorflow_datasets as tfds

    dataset = tfds.builder_from_directory(path).as_dataset("train")
    yield None
    # A whole episode at a time: much quicker than stepping through it.
    for episode in dataset.flat_map(lambda episode: episode["steps"].batch(1000)).as_numpy_iterator():
        yield episode["action"], episode["observation"].get("images", {"top": ()})["top"]


if __name__ == "__main__":
    reader = globals()[sys.argv[1]](sys.argv[2])
    next(reader)
    if "--open-only" in sys.argv:
        sys.exit()
    opened, total, frames = time.time(), 0.0, 0
    for actions, pictures in reader:
        total, frames = total + float(actions.sum()), frames + len(pictures)
    print(json.dumps({"opened": opened, "read": time.time(), "total": total, "frames": frames}))
