"""Memory and time per step over a long run, and the memory of a full Atari replay buffer."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from common import ROOT, measure, print_table

from parl_agents.reporting.log import read_metrics

EPISODES = 61_440


def long_cartpole() -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            ROOT / "train.py",
            "--no-early-stop",
            f"--episodes={EPISODES}",
            "--output",
            folder,
        ]
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        memory = []
        while process.poll() is None:
            memory.append(process.memory_info().rss / 1e6)
            time.sleep(0.02)
        steps, seconds = map(np.array, read_metrics(Path(folder))["seconds"])
    rows = []
    quarters = zip(np.array_split(np.arange(len(steps)), 4), np.array_split(memory, 4), strict=True)
    for number, (updates, megabytes) in enumerate(quarters, 1):
        cost = np.ptp(seconds[updates]) / np.ptp(steps[updates])
        rows.append([number, f"{cost * 1e6:.1f}", f"{np.median(megabytes):.0f}", f"{max(megabytes):.0f}"])
    print_table([f"Quarter of {EPISODES:,} episodes", "Microseconds per step", "Median MB", "Peak MB"], rows)


def full_atari_buffer() -> None:
    """Random play fills the buffer; the run then learns briefly and saves it."""
    words = "--algo dqn --env PongNoFrameskip-v4 --wrap atari --buffer-size 100000 --steps 102000"
    words += " --learning-starts 101900 --eval-every 1000000 --eval-episodes 1 --json"
    run = measure(sys.executable, ROOT / "train.py", *words.split())
    print(f"\nDQN with 100,000 Pong transitions: {run.megabytes:,.0f} MB at peak, whole process")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["cartpole", "atari"]:
        {"cartpole": long_cartpole, "atari": full_atari_buffer}[name]()
