"""How a run ended, and the commands to go on from there."""

import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class TrainResult:
    algo: str
    env: str | None
    output: Path
    solved: bool
    score: float | None  # of the best policy; None without an environment
    val_loss: float | None  # of the best policy, for bc and diffusion
    episodes: int
    steps: int
    seconds: float
    device: str


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, after it was saved."""

    def __init__(self, result: TrainResult, signal: int) -> None:
        super().__init__(f"saved in {result.output}")
        self.result, self.signal = result, signal


def command_line(command: str, env: str | None, *arguments: object) -> str:
    """A command to paste into a shell, spelled the way this program was started."""
    script = Path(sys.argv[0])
    is_script = script.name in ("train.py", "evaluate.py") and script.with_name(f"{command}.py").exists()
    start = ["python", str(script.with_name(f"{command}.py"))] if is_script else ["parl-agents", command]
    words = [*start, *map(str, arguments)]
    if env and ":" in env:  # a checkpoint never imports a module by itself
        words += ["--env", "module:Id" if env.startswith("<") else env]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
