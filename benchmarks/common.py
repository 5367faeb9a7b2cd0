"""What the benchmarks share: a separate environment for each peer, timing a process, and a results table."""

import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import venv
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PEERS = ROOT / "benchmarks" / ".peers"
WITH_BYTECODE = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # many containers set it


def peer_python(name: str, requirements: Sequence[str]) -> str:
    """The interpreter of a virtual environment holding `requirements`, made on first use."""
    folder = PEERS / name
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.exists() or installed.read_text().split() != list(requirements):
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *requirements], check=True, stdout=sys.stderr)
        installed.write_text("\n".join(requirements))
    return str(python)


def sb3_python() -> str:
    return peer_python(
        "sb3",
        [
            "torch==2.13.0",
            "stable-baselines3",
            "sbx-rl",
            "ale-py",
            "opencv-python-headless",
            "box2d",
            "pygame",
        ],
    )


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print Markdown, ready for docs/benchmarks.md."""
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    printed: Any


def measure(*command: object, limit: float = math.inf) -> Measured:
    """Run a whole process in an empty folder: its wall time, peak memory, and the JSON it printed.

    After `limit` seconds it is killed, and has printed None.
    """
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=WITH_BYTECODE, stdout=subprocess.PIPE, stderr=errors
        )
        timer = threading.Timer(min(limit, 1e6), os.kill, [process.pid, signal.SIGKILL])
        timer.start()
        output = process.stdout.read()
        timer.cancel()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status and seconds < limit:
            errors.seek(0)
            raise RuntimeError(f"{command} failed:\n{errors.read()}")
    return Measured(seconds, usage.ru_maxrss * 1024 / 1e6, None if status else json.loads(output or "null"))
