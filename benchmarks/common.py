"""What the benchmarks share: a separate environment for each peer, and a results table."""

import subprocess
import sys
import venv
from collections.abc import Sequence
from pathlib import Path

PEERS = Path(__file__).parent / ".peers"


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
    return peer_python("sb3", ["torch==2.13.0", "stable-baselines3", "ale-py", "opencv-python-headless"])


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print Markdown, ready for docs/benchmarks.md."""
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
