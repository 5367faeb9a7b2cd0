"""A comparison as text: a table, Markdown, CSV or JSON."""

import csv
import io
import json
import re
from collections.abc import Sequence
from typing import Any

from tabulate import tabulate

from parl_agents.reporting.grouping import shown
from parl_agents.study.compare import Group, verdicts

NUMBERS = ["runs", "mean", "mean_low", "mean_high", "iqm", "low", "high", "steps", "target", "reached"]
NUMBERS += ["steps_to_target", "seconds_to_target", "crashed"]
HEADINGS = ["Runs", "Mean (95%)", "IQM (95%)", "Steps", "Target", "Reached", "Steps to it", "Seconds to it"]


def as_text(groups: Sequence[Group], form: str) -> str:
    summaries = [group.summary() for group in groups]
    notes = verdicts(groups)
    if form == "json":
        return json.dumps({"groups": summaries, "notes": notes})
    names = list(dict.fromkeys(name for group in groups for name in group.settings))
    cells = [[group.settings.get(name, "") for name in names] for group in groups]
    if form == "csv":
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([f"setting_{name}" if name in NUMBERS else name for name in names] + NUMBERS)
        for row, summary in zip(cells, summaries, strict=True):
            writer.writerow([*map(_csv_safe, row), *(summary[name] for name in NUMBERS)])
        return text.getvalue().removesuffix("\n")

    escape = _escaped if form == "markdown" else str
    columns = len(HEADINGS) if any(summary["target"] is not None for summary in summaries) else 4
    rows = [
        [*(escape(shown(cell)) for cell in row), *_figures(summary)[:columns]]
        for row, summary in zip(cells, summaries, strict=True)
    ]
    layout = "github" if form == "markdown" else "simple"
    table = tabulate(rows, [*names, *HEADINGS[:columns]], layout, disable_numparse=True)
    return "\n\n".join([table, *map(escape, notes)])


def _figures(summary: dict[str, Any]) -> list[str]:
    def spread(*names: str) -> str:
        value, low, high = (summary[name] for name in names)
        return _number(value) + ("" if low is None else f" ({_number(low)} to {_number(high)})")

    runs, steps, seconds = summary["runs"], summary["steps_to_target"], summary["seconds_to_target"]
    counted = f"{runs} ({summary['crashed']} crashed)" if summary["crashed"] else str(runs)
    scores = [counted, spread("mean", "mean_low", "mean_high"), spread("iqm", "low", "high")]
    scores.append(f"{summary['steps']:,.0f}")
    if summary["target"] is None:
        return scores + [""] * 4
    waits = ["never"] * 2 if steps is None else [f"{steps:,.0f}", f"{seconds:,.1f}"]
    return [*scores, f"{summary['target']:g}", f"{summary['reached']} of {runs}", *waits]


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _csv_safe(value: Any) -> Any:
    """Quote text that begins like a formula, which a spreadsheet would run."""
    if isinstance(value, int | float) or value is None:
        return value
    return re.sub(r"^(?=[=+\-@\t\r])", "'", shown(value))


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|$&~]|\b_|_\b)", r"\\\1", " ".join(text.splitlines()))
