"""Learning curves."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.envs.arguments import with_arguments
from parl_agents.envs.identity import is_another
from parl_agents.errors import InputError
from parl_agents.files import StrPath, atomic
from parl_agents.reporting.fonts import make_legible
from parl_agents.reporting.log import read_metrics
from parl_agents.startup import large_import
from parl_agents.storage import checkpoint
from parl_agents.storage.folder import CURVE, LAST, RunFolder

# Runs that differ only in these are repeats of one experiment.
_INCIDENTAL = {"seed", "episodes", "steps", "early_stop", "target", "verbose", "tensorboard", "threads"}
_INCIDENTAL |= {"eval_every", "eval_episodes", "log_every", "workers"}
_AXIS_LABELS = {"eval_mean": "greedy score", "val_loss": "validation loss"}


def draw_curve(folder: RunFolder, title: str, target: float | None) -> None:
    series = read_metrics(folder.location)
    axes = _new_axes(title)
    has_scores = series["train_return"][0] or series["eval_mean"][0]
    line, dots = ("train_return", "eval_mean") if has_scores else ("loss", "val_loss")
    if series[line][0]:
        axes.plot(*series[line], linewidth=1, alpha=0.7, label="training")
    axes.plot(*series[dots], "o-", color="C1", label="greedy evaluation" if has_scores else "validation")
    if target is not None:
        axes.axhline(target, color="grey", linestyle="--", linewidth=1, label="target")
    axes.set_ylabel("score" if has_scores else "loss")
    with folder.writing(CURVE) as draft:
        _save(axes, draft)


def plot_runs(folders: Sequence[Path], output: StrPath, overwrite: bool, column: str | None = None) -> None:
    """One line per experiment: the mean over its seeds, in a band from the lowest to the highest."""
    if Path(output).suffix.lower() not in (".png", ".svg", ".pdf", ".jpg"):
        raise InputError(f"{output} must end in .png, .svg, .pdf or .jpg")
    logs = [read_metrics(folder) for folder in folders]
    column = column or ("eval_mean" if any(log["eval_mean"][0] for log in logs) else "val_loss")
    groups: dict[str, list[Any]] = {}
    for folder, label, log in zip(folders, _labels(folders), logs, strict=True):
        if column not in (filled := [name for name, (steps, _) in log.items() if steps]):
            raise InputError(
                f"{folder} has no {column} values to plot; train it further, leave it out, or choose a "
                f"--column from: {', '.join(filled)}"
            )
        groups.setdefault(label, []).append(log[column])

    axes = _new_axes("")
    for label, curves in groups.items():
        steps = np.unique(np.concatenate([x for x, _ in curves]))
        steps = steps[steps >= max(x[0] for x, _ in curves)]
        values = np.array(
            [np.interp(steps, x, y) for x, y in curves]
        )  # a run that stopped keeps its last value
        name = f"{label} ({len(curves)} runs)" if len(curves) > 1 else label
        (line,) = axes.plot(
            steps, values.mean(axis=0), marker="." if len(steps) < 100 else "", label=name.replace("$", r"\$")
        )
        axes.fill_between(steps, values.min(axis=0), values.max(axis=0), color=line.get_color(), alpha=0.2)
    axes.set_ylabel(_AXIS_LABELS.get(column, column), parse_math=False)
    with atomic(output, overwrite) as draft:
        _save(axes, draft)


def _labels(folders: Sequence[Path]) -> list[str]:
    """Algorithm and environment, and whatever else sets apart runs that share those."""
    runs, kinds = [], dict[str, list[Any]]()
    for folder in folders:
        state = checkpoint.read(folder / LAST, skip=["agent", "encoder", "parts"])
        config = state["config"] | {"model": state["model"]}
        name = with_arguments(config.get("env") or "", config.pop("env_args", None))
        # Two lambdas, say, have one name.
        known, identity = kinds.setdefault(name, []), state.get("environment")
        kind = next((n for n, other in enumerate(known) if not is_another(other, identity)), len(known))
        known += [identity] * (kind == len(known))
        runs.append((state["algo"], name, kind, config))
    labels = []
    for algo, name, kind, config in runs:
        kin = [run[3] for run in runs if run[:3] == (algo, name, kind)]
        varied = [
            f"{key}={value}"
            for key, value in config.items()
            if key not in _INCIDENTAL and any(other.get(key) != value for other in kin)
        ]
        number = [f"#{kind + 1}"] * (len(kinds[name]) > 1)
        labels.append(" ".join(filter(None, [algo, name, *number, *varied])))
    return labels


def _new_axes(title: str) -> Any:
    # Paddle turns on everyone's log, and Matplotlib logs that it is listing fonts.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    with large_import():
        from matplotlib.figure import Figure

    axes = Figure(figsize=(7, 4)).add_axes((0.12, 0.13, 0.84, 0.78))
    axes.set_title(title, parse_math=False)
    axes.set_xlabel("steps")
    axes.grid(alpha=0.3)
    return axes


def _save(axes: Any, path: Path) -> None:
    axes.legend()
    make_legible(axes.figure)
    axes.figure.savefig(path)
