"""How a run shows its progress: on a console, or in a notebook's cell."""

import html
import math
import time
from pathlib import Path

from parl_agents.console import ProgressBar, say
from parl_agents.notebook import CellOutput, is_notebook


class ConsoleDisplay(ProgressBar):
    draw_every_seconds = 60.0

    def show_scores(self, line: str) -> None:
        say(line)

    def show_curve(self, path: Path) -> None:
        """A console cannot show a picture."""


class CellDisplay:
    """One bar, with the latest scores beside it, and one curve."""

    draw_every_seconds = 3.0
    bar_every_seconds = 0.25

    def __init__(self, total: int, unit: str, done: int) -> None:
        self._total = total
        self._unit = unit
        self._done = done
        self._scores = ""
        self._bar = CellOutput()
        self._curve = CellOutput()
        self._shown_at = -math.inf

    def move_to(self, done: int) -> None:
        self._done = min(done, self._total)
        if time.monotonic() - self._shown_at > self.bar_every_seconds:
            self.close()

    def show_scores(self, line: str) -> None:
        self._scores = line

    def show_curve(self, path: Path) -> None:
        self._curve.show_file(path)

    def close(self) -> None:
        """Show the bar as it stands."""
        count = f"{self._done:,}/{self._total:,} {self._unit}"
        bar = f'<progress value="{self._done}" max="{self._total}" style="width: 20em"></progress>'
        page = f"{bar} {count}<pre>{html.escape(self._scores)}</pre>"
        self._bar.show({"text/html": page, "text/plain": f"{count}  {self._scores}"}, raw=True)
        self._shown_at = time.monotonic()


def display_for(total: int, unit: str, done: int, quiet: bool) -> ConsoleDisplay | CellDisplay:
    if is_notebook() and not quiet:
        return CellDisplay(total, unit, done)
    return ConsoleDisplay(total, unit, not quiet, done)
