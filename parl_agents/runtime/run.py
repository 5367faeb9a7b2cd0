"""What every training loop repeats: evaluate, log, checkpoint and decide when to stop."""

import gc
import math
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import paddle
from tqdm import tqdm

from parl_agents.envs.task import Task
from parl_agents.errors import InputError
from parl_agents.runtime import checkpoint, folder
from parl_agents.runtime.actor import Actor
from parl_agents.runtime.checkpoint import State
from parl_agents.runtime.judge import Judge
from parl_agents.runtime.metrics import MetricsLog, Row
from parl_agents.runtime.plots import draw_curve
from parl_agents.runtime.progress import Progress
from parl_agents.runtime.result import Interrupted, TrainResult, command_line
from parl_agents.runtime.signals import StopRequest
from parl_agents.runtime.trained import TrainedAgent

SAVE_EVERY_SECONDS = 60
# A slow save, such as a large replay buffer, waits until training has taken this many times as long.
SAVE_COST_RATIO = 20
Part = TypeVar("Part")


@dataclass
class Launch:
    """How this process runs. None of it is stored, so a resumed run may differ."""

    device: str
    output: Path | None = None
    saved: State | None = None  # the checkpoint to resume from; its folder is `output`, already locked
    actors: int = 0
    ray_address: str | None = None
    quiet: bool = False


class Run(ExitStack):
    """A loop builds its parts through this object, then goes `while run.keep_going(): ...; run.report(loss)`.

    Nothing is written before the first `keep_going`, so a refused setting leaves no folder behind.
    """

    def __init__(
        self, header: State, config: Any, task: Task | None, build: Callable[[Any], Any], launch: Launch
    ) -> None:
        super().__init__()
        self.header, self.config, self.launch, self._task, self._build = header, config, launch, task, build
        self.judge = Judge(task, config) if task else None
        self.validate: Callable[[], float] | None = None  # a loop may set it; it returns a held-out loss
        self.parts: dict[str, Any] = {}
        self.progress, self.best = Progress(), dict[str, Any]()
        if launch.saved:
            with checkpoint.reading(self.folder / folder.LAST):
                self.progress = Progress(**launch.saved["progress"])
            if (self.folder / folder.BEST).exists():
                self.best = checkpoint.read(self.folder / folder.BEST, skip=["agent", "encoder"]).get(
                    "best", {}
                )
        self._stop, self._started, self._closing_save = StopRequest(), False, True

    @property
    def folder(self) -> Path:
        assert self.launch.output
        return self.launch.output

    @property
    def has_task(self) -> bool:
        return self._task is not None

    @property
    def task(self) -> Task:
        if self._task is None:
            raise InputError(f"{self.header['algo']} needs an environment; name one with --env")
        return self._task

    def build_agent(self, encoder: Any) -> Any:
        """The algorithm's agent, with seeded weights or as it was saved."""
        paddle.seed(self.config.seed)
        self.trained = TrainedAgent(self._build(encoder), encoder, self.header)
        if saved := self.launch.saved:
            with checkpoint.reading(self.folder / folder.LAST):
                if self._task:
                    type(encoder).from_state_dict(saved["encoder"]).check_fits(self._task)
                encoder.load_state_dict(saved["encoder"])
                self.trained.agent.load_state_dict(saved["agent"])
        return self.trained.agent

    def build_actor(self) -> Any:
        """An Actor that plays the agent's `sample`: in this process, or spread over Ray workers."""
        agent, encoder, config, launch = self.trained.agent, self.trained.encoder, self.config, self.launch
        actor: Any
        if launch.actors:
            from parl_agents.runtime.remote import RemoteActors

            lanes, build = max(config.num_envs, launch.actors), partial(self._build, encoder)
            actor = RemoteActors(self.task, agent, encoder, build, lanes, config.seed)
            self.callback(actor.close)
            actor.start(launch.actors, launch.ray_address)
        else:
            actor = Actor(self.task, agent.sample, config.num_envs, seed=config.seed, encoder=encoder)
            self.callback(actor.close)
        return self.keep("actor", actor)

    def keep(self, name: str, part: Part) -> Part:
        """Put an object with `state_dict` and `load_state_dict` in the checkpoint; on resume, restore it."""
        self.parts[name] = part
        if self.launch.saved:
            with checkpoint.reading(self.folder / folder.LAST):
                self.parts[name].load_state_dict(self.launch.saved["parts"].pop(name))
        return part

    def keep_going(self) -> bool:
        if self._stop.signal or self._is_over():
            return False
        if not self._started:
            self._start()
        # Dropout in a user's model draws from Paddle's global generator, which a checkpoint cannot hold.
        paddle.seed(self.config.seed + self.progress.reports + 1)
        return True

    def report(self, loss: float | None, steps: int = 0) -> None:
        """End one turn of the loop. The actor counts its own steps; a loop without one passes them."""
        if loss is not None and not math.isfinite(loss):
            raise self._diverged(f"the loss became {loss}")
        steps, returns = self.parts["actor"].take_progress() if "actor" in self.parts else (steps, [])
        progress, config, before = self.progress, self.config, getattr(self.progress, self.config.unit)
        progress.add(steps, returns, loss)
        self._bar.update(min(len(returns) if config.episodes else steps, self._bar.total - self._bar.n))

        position = getattr(progress, config.unit)
        evaluation_due = position // config.eval_every > before // config.eval_every
        progress.row_due = position // config.log_every > before // config.log_every
        if self._is_over() and not evaluation_due:
            # A longer run would not evaluate here. Save first, so that a resumed one matches it.
            self._save_last()
            self._closing_save, evaluation_due = False, True
        if evaluation_due or progress.row_due:
            self._write_row(self._evaluate() if evaluation_due else {})
        waited = time.monotonic() - self._saved_at
        due = evaluation_due or waited > SAVE_EVERY_SECONDS
        if due and waited > SAVE_COST_RATIO * self._save_cost and not self._is_over():
            self._save_last()

    def finish(self) -> TrainResult:
        if self._started:
            if self._closing_save:
                self._save_last()
            self._bar.close()
            self._draw()
        else:
            more = "--no-early-stop" if self._is_solved() else "a larger --episodes or --steps"
            self._say(f"This run is already complete. To train it further, add {more}.")
        progress, score, val_loss = self.progress, self.best.get("eval_mean"), self.best.get("val_loss")
        result = TrainResult(
            self.header["algo"], self.config.env, self.folder, progress.solved, score, val_loss,
            progress.episodes, progress.steps, progress.seconds, self.launch.device,
        )  # fmt: skip
        if self._stop.signal and not self._is_over():
            raise Interrupted(result, self._stop.signal)
        return result

    def _is_solved(self) -> bool:
        return self.progress.solved and self.config.early_stop

    def _is_over(self) -> bool:
        spent = self.progress.episodes if self.config.episodes else self.progress.steps
        return self._is_solved() or spent >= (self.config.episodes or self.config.steps)

    def _start(self) -> None:
        config, progress, launch = self.config, self.progress, self.launch
        self.title = f"{self.header['algo']} on {config.env or 'demonstrations'}"
        self.enter_context(self._stop)
        if not launch.saved:
            launch.output = launch.output or folder.new_folder(
                f"{config.env or 'demos'}-{self.header['algo']}"
            )
            self.folder.mkdir(parents=True, exist_ok=True)
            self.callback(folder.lock(self.folder).release)
            folder.refuse_used(self.folder)
        self._began = time.monotonic() - progress.seconds
        self._log: MetricsLog | None = None
        self._save_last()
        self._log = MetricsLog(self.folder, progress.rows, progress.steps, config.tensorboard)
        self.callback(self._log.close)
        self.push(self._offer_resume)
        if self.judge:
            self.callback(self.judge.close)

        verb = "Resuming" if launch.saved else "Training"
        self._say(f"{verb} {self.title}, device {launch.device}, seed {config.seed}, in {self.folder}")
        if self._task and not self._task.has_limit:
            self._say(f"Episodes are cut at {self._task.step_cap:,} steps; --max-episode-steps changes that.")
        unit = "episodes" if config.episodes else "steps"
        total, done = getattr(config, unit), getattr(progress, unit)
        self._bar = tqdm(total=total, initial=done, unit=f" {unit}", leave=False, disable=launch.quiet)
        self.callback(self._bar.close)
        self._drawn_at, self._started, progress.solved = time.monotonic(), True, False
        if progress.row_due:
            self._write_row({})

    def _evaluate(self) -> Row:
        state = self._checked_state()
        scores: Row = {}
        self.trained.eval()
        if self.validate:
            scores["val_loss"] = self.validate()
        if self.judge:
            verdict = self.judge(self.trained, self.progress.reports)
            scores |= {"eval_mean": verdict.mean, "eval_std": verdict.std}
            self.progress.solved = verdict.solved
        self.trained.agent.train()
        # A policy proven on many episodes outranks one that was lucky on a few.
        if not self.best or _merit(scores) >= _merit(self.best) or self._is_solved():
            self.best = {**scores, "episodes": self.progress.episodes, "steps": self.progress.steps}
            checkpoint.write(self.folder / folder.BEST, {**state, "best": self.best})
        return scores

    def _write_row(self, scores: Row) -> None:
        assert self._log
        progress = self.progress
        progress.seconds = time.monotonic() - self._began
        row = progress.take_row() | scores
        self._log.append({**row, "seconds": round(progress.seconds, 3)})
        progress.rows = self._log.rows
        if scores or self.config.verbose:
            shown = {name: value for name, value in row.items() if value or name != "episodes"}
            self._say("  ".join(f"{k} {v:,}" if type(v) is int else f"{k} {v:.4g}" for k, v in shown.items()))
        if time.monotonic() - self._drawn_at > SAVE_EVERY_SECONDS:
            self._draw()
            gc.collect()  # a figure is full of cycles, and the command line collects rarely

    def _save_last(self) -> None:
        began = time.monotonic()
        if self._log:
            self._log.sync()
        self.progress.seconds = began - self._began
        parts = {name: part.state_dict() for name, part in self.parts.items()}
        state = {**self._checked_state(), "progress": asdict(self.progress), "parts": parts}
        checkpoint.write(self.folder / folder.LAST, state)
        self._saved_at = time.monotonic()
        self._save_cost = self._saved_at - began

    def _checked_state(self) -> State:
        state = self.trained.state_dict()
        groups = [group for group in state["agent"].values() if isinstance(group, dict)]
        arrays = [value for group in groups for value in group.values() if isinstance(value, np.ndarray)]
        if not all(np.isfinite(array).all() for array in arrays):
            raise self._diverged("the weights or their gradients became NaN or infinite")
        return state

    def _diverged(self, what: str) -> InputError:
        return InputError(
            f"{what} after {self.progress.steps:,} steps. The last good checkpoint stays in {self.folder}. "
            "Try a smaller --lr, or bring the observations and rewards nearer to unit scale"
        )

    def _draw(self) -> None:
        draw_curve(self.folder, self.title, self.judge.target if self.judge else None)
        self._drawn_at = time.monotonic()

    def _offer_resume(self, kind: Any, *details: Any) -> None:
        if kind and not issubclass(kind, InputError):
            self._say("To resume: " + command_line("train", self.config.env, "--resume", self.folder))

    def _say(self, message: str) -> None:
        if not self.launch.quiet:
            tqdm.write(message, file=sys.stderr)


def _merit(scores: Row) -> float:
    return scores["eval_mean"] if "eval_mean" in scores else -scores.get("val_loss", 0.0)
