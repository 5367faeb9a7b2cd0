"""A run's output: rows in its log, messages and progress on the console, and its learning curve."""

import gc
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from parl_agents.console import say
from parl_agents.errors import ENV_FAILURES, InputError
from parl_agents.reporting.boards import chosen_boards
from parl_agents.reporting.displays import display_for
from parl_agents.reporting.log import MetricsLog, read_metrics
from parl_agents.reporting.plots import draw_curve
from parl_agents.reporting.table import COLUMNS
from parl_agents.runtime.progress import Progress
from parl_agents.runtime.result import command_line
from parl_agents.runtime.spec import RunSpec
from parl_agents.storage.folder import CURVE, METRICS, RunFolder
from parl_agents.storage.own_code import own_code
from parl_agents.types import Row

ALSO_SHOWN = (
    "env_errors",
    "rating",
    *(f"eval_info/{key}" for key in ("is_success", "wins", "draws", "losses")),
)


class Logger:
    def __init__(
        self, spec: RunSpec, folder: RunFolder, progress: Progress, target: float | None, cleanup: ExitStack
    ) -> None:
        self._spec = spec
        self._folder = folder
        self._progress = progress
        self._target = target
        self._log = MetricsLog(folder, progress.rows, progress.steps, chosen_boards(spec.config))
        cleanup.callback(self._log.close)
        cleanup.push(self._offer_resume)
        self._drawn_at = time.monotonic()
        self._began = self._drawn_at - progress.seconds
        progress.rows = self._log.rows

        verb = "Resuming" if spec.resumed else "Training"
        self._say(f"{verb} {spec.title}, device {spec.device}, seed {spec.config.seed}, in {folder.path}")
        self._say(spec.settings_in_force)
        if spec.task and spec.task.roster:
            self._say(f"{spec.task.roster.describe()}.")
        if spec.task and not spec.task.has_limit:
            self._say(f"Episodes are cut at {spec.task.step_cap:,} steps; --max-episode-steps changes that.")
        self._unit, total = spec.config.budget
        self._display = display_for(total, self._unit, progress.count(self._unit), spec.quiet)
        cleanup.callback(self._display.close)

    def advance(self, notes: list[str]) -> None:
        """Update the progress display. Print the notes, and remove them from the list."""
        self._read_clock()
        while notes:
            self._say(notes.pop(0))
        self._display.move_to(self._progress.count(self._unit))

    def write_row(self, scores: Row) -> Row:
        self._read_clock()
        row = self._progress.take_row() | scores
        if (scores or self._spec.config.verbose) and not self._spec.quiet:
            shown = [
                name
                for name in row
                if name in COLUMNS or name.startswith(ALSO_SHOWN) or self._spec.config.verbose
            ]
            metrics = [_format_metric(name, row[name]) for name in shown if row[name] or name != "episodes"]
            self._display.show_scores("  ".join(metrics))
        row["seconds"] = round(self._progress.seconds, 3)
        self._log.append(row)
        self._progress.rows = self._log.rows
        if time.monotonic() - self._drawn_at > self._display.draw_every_seconds:
            self._draw()
            gc.collect()  # a figure has reference cycles, and the command line rarely collects garbage
        return row

    def sync(self) -> None:
        """Bring the log and the clock up to date for a checkpoint."""
        self._log.sync()
        self._read_clock()
        self._progress.rows = self._log.rows

    def finish(self) -> None:
        self._display.close()
        self._draw()

    def _read_clock(self) -> None:
        self._progress.seconds = time.monotonic() - self._began

    def _draw(self) -> None:
        with _optional_curve():
            draw_curve(self._folder, self._spec.title, self._target)
            self._display.show_curve(self._folder.location / CURVE)
        self._drawn_at = time.monotonic()

    def _offer_resume(self, kind: Any, *details: Any) -> None:
        has_failed = kind and issubclass(kind, ENV_FAILURES)
        if has_failed and not self._spec.config.max_env_errors:
            self._say("With --max-env-errors N, such a failure costs its episode and not the run.")
        if has_failed or (kind and not issubclass(kind, InputError)):
            self._say(
                "To resume: "
                + command_line(["train", "--resume"], self._folder.path, own_code(self._spec.header))
            )

    def _say(self, message: str) -> None:
        if not self._spec.quiet:
            say(message)


def has_row_at(folder: RunFolder, steps: int) -> bool:
    """Whether the log has a row for this many steps."""
    return (folder.location / METRICS).exists() and steps in read_metrics(folder.location)["steps"][0]


def catch_up_curve(spec: RunSpec, folder: RunFolder, target: float | None) -> None:
    """Redraw a complete run's curve if it is stale, as when the run was killed before the last drawing."""
    curve = folder.location / CURVE
    log = folder.location / METRICS
    if not curve.exists() or curve.stat().st_mtime_ns < log.stat().st_mtime_ns:
        with _optional_curve():
            draw_curve(folder, spec.title, target)


@contextmanager
def _optional_curve() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a locked file or a broken font cache must not end the run
        warnings.warn(f"{CURVE} could not be drawn ({error}); the run is not affected", stacklevel=1)


def _format_metric(name: str, value: float) -> str:
    return f"{name} {value:,}" if type(value) is int else f"{name} {value:.4g}"
