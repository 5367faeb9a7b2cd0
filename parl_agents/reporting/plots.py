"""Learning curves."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.config import BUDGETS
from parl_agents.errors import InputError
from parl_agents.files import StrPath, atomic
from parl_agents.reporting.drawing_process import draw
from parl_agents.reporting.fonts import make_legible
from parl_agents.reporting.grouping import INCIDENTAL, differences, label, read_header
from parl_agents.reporting.log import read_metrics
from parl_agents.startup import large_import
from parl_agents.storage.folder import CURVE, RunFolder

# Runs that differ only in these follow the same curve, though some stop sooner.
_SAME_CURVE = INCIDENTAL | {*BUDGETS, "early_stop", "target", "eval_every", "eval_episodes"}
_AXIS_LABELS = {"eval_mean": "greedy score", "val_loss": "validation loss"}
PICTURES = (".png", ".svg", ".pdf", ".jpg")


def draw_curve(folder: RunFolder, title: str, target: float | None) -> None:
    with folder.writing(CURVE) as draft:
        draw(_draw_curve, folder.location, draft, title, target)


def _draw_curve(folder: Path, output: Path, title: str, target: float | None) -> None:
    series = read_metrics(folder)
    axes = _new_axes(title)
    has_scores = series["train_return"][0] or series["eval_mean"][0]
    line, dots = ("train_return", "eval_mean") if has_scores else ("loss", "val_loss")
    if series[line][0]:
        axes.plot(*series[line], linewidth=1, alpha=0.7, label="training")
    axes.plot(*series[dots], "o-", color="C1", label="greedy evaluation" if has_scores else "validation")
    if target is not None:
        axes.axhline(target, color="grey", linestyle="--", linewidth=1, label="target")
    axes.set_ylabel("score" if has_scores else "loss")
    _save(axes, output)


def check_picture_name(output: StrPath) -> None:
    if Path(output).suffix.lower() not in PICTURES:
        raise InputError(f"{output} must end in .png, .svg, .pdf or .jpg")


def plot_runs(folders: Sequence[Path], output: StrPath, overwrite: bool, column: str | None = None) -> None:
    """One line per experiment: the mean over its seeds, in a band from the lowest to the highest."""
    check_picture_name(output)
    logs = [read_metrics(folder) for folder in folders]
    column = column or ("eval_mean" if any(log["eval_mean"][0] for log in logs) else "val_loss")
    groups: dict[str, list[Any]] = {}
    labels = map(label, differences([read_header(folder) for folder in folders], _SAME_CURVE))
    for folder, name, log in zip(folders, labels, logs, strict=True):
        filled = [name for name, (steps, _) in log.items() if steps]
        if column not in filled:
            raise InputError(
                f"{folder} has no {column} values to plot; train it further, leave it out, or choose a "
                f"--column from: {', '.join(filled)}"
            )
        groups.setdefault(name, []).append(log[column])

    axes = _new_axes("")
    for name, curves in groups.items():
        steps, values = aligned(curves)
        if len(curves) > 1:
            name += f" ({len(curves)} runs)"
        (line,) = axes.plot(
            steps, values.mean(axis=0), marker="." if len(steps) < 100 else "", label=name.replace("$", r"\$")
        )
        axes.fill_between(steps, values.min(axis=0), values.max(axis=0), color=line.get_color(), alpha=0.2)
    axes.set_ylabel(_AXIS_LABELS.get(column, column), parse_math=False)
    with atomic(output, overwrite) as draft:
        _save(axes, draft)


def aligned(curves: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate the curves onto common steps. A run that stopped early keeps its last value."""
    steps = np.unique(np.concatenate([x for x, _ in curves]))
    steps = steps[steps >= max(x[0] for x, _ in curves)]
    return steps, np.array([np.interp(steps, x, y) for x, y in curves])


def new_figure(**options: Any) -> Any:
    # Paddle turns on logging for every library, and Matplotlib logs that it is listing fonts.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    with large_import():
        from matplotlib.figure import Figure

    return Figure(**options)


def _new_axes(title: str) -> Any:
    axes = new_figure(figsize=(7, 4)).add_axes((0.12, 0.13, 0.84, 0.78))
    axes.set_title(title, parse_math=False)
    axes.set_xlabel("steps")
    axes.grid(alpha=0.3)
    return axes


def _save(axes: Any, path: Path) -> None:
    axes.legend()
    make_legible(axes.figure)
    axes.figure.savefig(path)
