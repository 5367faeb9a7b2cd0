"""Latency and peak memory: recording two cameras, `evaluate --record`, and opening 100,000 episodes.

Each row is a process of its own.
"""

import resource
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from common import print_table
from episode_formats import scene

from parl_agents.data import Recorder, load, save
from parl_agents.data.formats import FORMATS

FPS, EPISODES, STEPS = 30, 3, 150


def peak_mb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000


def record(path: Path, format: str, video: bool) -> list[str]:
    frames, adding, ending, peaks = scene(8, 480, 640), [], [], []
    warnings.simplefilter("ignore")
    with Recorder(path, format, fps=FPS, video=video) as recorder:
        for _ in range(EPISODES):
            for step in range(STEPS):
                obs = {"top": frames[step % 8], "wrist": frames[-step % 8], "qpos": np.zeros(14)}
                start = time.perf_counter()
                recorder.add({"obs": obs, "action": np.full(14, step / 9)})
                adding.append(time.perf_counter() - start)
                time.sleep(max(0, 1 / FPS - adding[-1]))
            start = time.perf_counter()
            recorder.end_episode()
            ending.append(time.perf_counter() - start)
            peaks.append(peak_mb())
    milliseconds = [f"{value:.1f}" for value in 1000 * np.quantile(adding, [0.5, 0.99, 1])]
    return [format + ", video" * video, *milliseconds, f"{np.mean(ending):.1f}", f"{peaks[0]}, {peaks[-1]}"]


def trained(path: Path) -> None:
    from parl_agents import train

    train("ppo", "CartPole-v1", output=path, quiet=True)


def evaluated(run: Path, format: str | None) -> int:
    from parl_agents import evaluate

    evaluate(run, episodes=2000, record=format and run / format, format=format)
    return peak_mb()


def write_many(path: Path) -> None:
    episode = {"obs": np.ones((10, 4), "f4"), "action": np.ones((10, 2), "f4"), "task": ["push"] * 10}
    save([episode] * 100_000, path, "lerobot", fps=FPS)


def open_many(path: Path) -> list[object]:
    start = time.perf_counter()
    episodes = load(path)
    opened = [f"{time.perf_counter() - start:.1f}", peak_mb()]
    episodes[len(episodes) // 2]
    return [*opened, peak_mb()]


def alone(function: object, *arguments: object) -> object:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    ways = [("zarr", False), ("aloha", False), ("lerobot", False), ("lerobot", True)]
    rows = []
    for way in ways:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(alone(record, Path(folder, "set"), *way))
    times = ["`add`, median (ms)", "99th percentile", "Slowest", "`end_episode` (s)"]
    print_table(["Recorder", *times, "Peak MB after 1 and 3 episodes"], rows)
    with tempfile.TemporaryDirectory() as folder:
        alone(trained, run := Path(folder, "run"))
        peaks = [alone(evaluated, run, format) for format in (None, *FORMATS)]
        print_table(["`--record`", "none", *FORMATS], [["Peak MB", *peaks]])
        alone(write_many, path := Path(folder, "many"))
        print_table(["Open (s)", "Peak MB", "After reading an episode"], [alone(open_many, path)])


if __name__ == "__main__":
    main()
