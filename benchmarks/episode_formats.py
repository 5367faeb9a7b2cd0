"""Open and read each episode layout beside its own tool, counting from the start of the process.

The tools live in environments of their own, named by ROBOMIMIC_PYTHON, MINARI_PYTHON, ZARR_PYTHON,
LEROBOT_PYTHON and TFDS_PYTHON (see docs/datasets.md). A tool that is not named is left out.
With --memory it converts a 4 GB image dataset through every layout instead, and gives the peak memory.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import PEERS, print_table

from parl_agents.data import Episodes, save

READERS = Path(__file__).with_name("episode_formats_readers.py")
# TFDS and lerobot call remote hosts on their own, so every reader runs without a network.
OFFLINE = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "offline"]
TOOLS = {
    "robomimic": "robomimic",
    "aloha": "h5py",
    "minari": "minari",
    "zarr": "zarr",
    "lerobot": "lerobot",
    "rlds": "tfds",
}


def scene(steps: int, height: int, width: int) -> np.ndarray:
    """A drifting gradient under light noise, which compresses about as a camera's picture does."""
    rows, columns = np.mgrid[:height, : width + steps]
    noise = np.random.default_rng(0).integers(0, 6, (*rows.shape, 3))
    wide = (np.stack([rows, columns, rows + columns], axis=-1) % 250 + noise).astype(np.uint8)
    return np.stack([wide[:, step : step + width] for step in range(steps)])


def make(count: int, steps: int, frames: np.ndarray | None = None) -> Episodes:
    rng, last = np.random.default_rng(0), np.arange(steps) == steps - 1
    return Episodes(
        {
            "obs/state": rng.normal(size=(steps, 14)).astype(np.float32),
            "action": rng.integers(-8, 9, (steps, 7)).astype(np.float32),  # whole, so that sums are exact
            "reward": rng.random(steps, np.float32),
            "terminated": last,
            "truncated": np.zeros(steps, bool),
        }
        | ({} if frames is None else {"obs/images/top": frames})
        for _ in range(count)
    )


def timed(python: str, reader: str, path: Path, expected: tuple[float, int]) -> tuple[float, float]:
    """Seconds until open and until all is read: the best of five runs, or of as many as begin in 1.5 s."""
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(path.parent / "cache")}
    environment |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(PEERS / "bytecode")}
    command = [*OFFLINE, python, READERS, reader, path]
    # Opening once untimed compiles the bytecode and fills whatever cache the tool keeps.
    subprocess.run([*command, "--open-only"], env=environment, capture_output=True)
    runs, deadline = [], time.time() + 1.5
    while len(runs) < 5 and (start := time.time()) < deadline:
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        result = json.loads(done.stdout.splitlines()[-1])
        if (result["total"], result["frames"]) != expected:
            sys.exit(f"{reader} read {result} from {path.name}, not {expected}")
        runs.append((result["opened"] - start, result["read"] - start))
    return min(run[0] for run in runs), min(run[1] for run in runs)


def megabytes(path: Path) -> float:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file()) / 1e6


def speed(folder: Path) -> None:
    rows = []
    for label, episodes in {"states": make(400, 50), "camera": make(20, 50, scene(50, 96, 96))}.items():
        frames = int(episodes.lengths.sum()) * (label == "camera")
        expected = sum(float(episode["action"].sum()) for episode in episodes), frames
        for format, tool in TOOLS.items():
            save(episodes, path := folder / f"{label}_{format}", format, video=True, warn=False)
            python = sys.executable if tool == "h5py" else os.environ.get(f"{tool.upper()}_PYTHON")
            ours = timed(sys.executable, "parl_agents", path, expected)
            theirs = timed(python, tool, path, expected) if python else (np.nan, np.nan)
            times = [f"{seconds:.2f}" for pair in zip(ours, theirs, strict=True) for seconds in pair]
            rows.append([label, format, f"{megabytes(path):.1f}", tool, *times])
    print("states: 400 episodes of 50 steps. camera: 20 episodes of 50 steps with 96x96 frames.\n")
    header = [
        "Data",
        "Format",
        "MB",
        "Its tool",
        "Open, ours (s)",
        "Open, tool (s)",
        "Read all, ours (s)",
        "Read all, tool (s)",
    ]
    print_table(header, rows)


def memory(folder: Path) -> None:
    """Each conversion reads what the one before wrote, so every reader and writer has its turn."""
    frames = scene(400, 480, 640)  # one episode of one ALOHA camera is 369 MB
    save(make(11, 400, frames), source := folder / "first", "aloha")
    del frames
    # Linux carries ru_maxrss over from the parent, so the child reports its own high-water mark.
    convert = "import sys, parl_agents.cli as cli; assert not cli.main(sys.argv[1:]); "
    convert += "print(open('/proc/self/status').read())"
    rows, previous = [], "aloha"
    for step in ["robomimic", "minari", "zarr", "rlds", "lerobot", "lerobot --video", "aloha"]:
        target, start = folder / str(len(rows)), time.time()
        command = [
            sys.executable,
            "-c",
            convert,
            "data",
            "convert",
            source,
            target,
            "--format",
            *step.split(),
        ]
        status = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        peak = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
        rows.append([previous, step, f"{peak:.0f}", f"{time.time() - start:.0f}", f"{megabytes(target):.0f}"])
        (shutil.rmtree if source.is_dir() else os.remove)(source)
        source, previous = target, step
    print("11 episodes of 400 frames of 480x640: 4.06 GB of pixels.\n")
    print_table(["From", "To", "Peak memory (MB)", "Seconds", "MB written"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true", help="takes some minutes and 9 GB of disk")
    with tempfile.TemporaryDirectory() as scratch:
        (memory if parser.parse_args().memory else speed)(Path(scratch))
