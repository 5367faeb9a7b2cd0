"""The result of a run, and the commands that are printed with it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from parl_agents.naming import command_text
from parl_agents.notebook import html_table
from parl_agents.storage.own_code import as_flags


@dataclass(frozen=True)
class TrainResult:
    """What `train` returns.

    Attributes:
        algo: The algorithm that trained the best policy.
        env: The name of the training environment, or None if there is none.
        eval_env: The environment that `score` was measured on, with its arguments.
        output: The run's folder.
        solved: Whether the best policy's score clears the target by a margin.
        score: The best policy's mean score, on episodes that were not used to choose it. It is None without
            an environment, and after Ctrl-C.
        val_loss: The best policy's loss on held-out data, for behaviour cloning and diffusion.
        episodes: The number of training episodes that ended.
        steps: The number of environment steps, or of updates for a run that learns from a dataset.
        seconds: The training time, including that before any resume.
        device: The device that the run trained on.
    """

    algo: str
    env: str | None
    output: Path
    solved: bool
    score: float | None
    val_loss: float | None
    episodes: int
    steps: int
    seconds: float
    device: str
    own_code: Sequence[tuple[str, str]] = field(default=(), repr=False)  # for printed commands
    can_render: bool = field(default=False, repr=False)  # likewise
    eval_env: str | None = None
    best_steps: int | None = None  # the step count at which the best policy was saved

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
        self.result = result
        self.signal = signal


def command_line(words: Sequence[str], folder: Path, own_code: Sequence[tuple[str, str]], *more: str) -> str:
    """Return a shell command for the run in `folder`, with the flags that name the user's own code."""
    path = str(folder)
    path = os.path.join(".", path) if path.startswith(("-", "~")) else path
    return command_text([*words, path, *more, *as_flags(own_code)])
