"""How a run ended, and the commands to go on from there."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from parl_agents.naming import spelled
from parl_agents.notebook import html_table
from parl_agents.storage.own_code import as_flags


@dataclass(frozen=True)
class TrainResult:
    """How a run ended. `score` and `val_loss` are its best policy's, and `output` is its folder."""

    algo: str
    env: str | None
    output: Path
    solved: bool
    score: float | None  # on episodes that did not choose it; None with no environment, or after Ctrl-C
    val_loss: float | None  # for bc and diffusion
    episodes: int
    steps: int
    seconds: float
    device: str
    own_code: Sequence[tuple[str, str]] = field(default=(), repr=False)  # for printed commands
    eval_env: str | None = None  # what the score is of, with its arguments
    best_steps: int | None = None  # how far the run had come when it had its best policy

    def _repr_html_(self) -> str:
        rows = {
            "algorithm": self.algo,
            "environment": self.eval_env,
            "solved": self.solved,
            "score": self.score,
        }
        rows |= {"validation loss": self.val_loss, "episodes": self.episodes or None, "steps": self.steps}
        return html_table(rows | {"seconds": self.seconds, "folder": self.output})


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, after it was saved."""

    def __init__(self, result: TrainResult, signal: int) -> None:
        super().__init__(f"saved in {result.output}")
        self.result, self.signal = result, signal


def command_line(words: Sequence[str], folder: Path, own_code: Sequence[tuple[str, str]], *more: str) -> str:
    """A command on a run, to paste into a shell. It names the run's own code again."""
    path = str(folder)
    path = os.path.join(".", path) if path.startswith(("-", "~")) else path
    return spelled([*words, path, *more, *as_flags(own_code)])
