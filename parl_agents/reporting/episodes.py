"""Episodes of a dataset, as curves or as a video."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.episodes import Episodes
from parl_agents.data.source import within
from parl_agents.data.trajectories import column_labels
from parl_agents.errors import InputError
from parl_agents.files import StrPath, atomic, user_path
from parl_agents.reporting.cameras import (
    check_episode,
    write_video,
)
from parl_agents.reporting.fonts import make_legible
from parl_agents.reporting.plots import PICTURES, new_figure
from parl_agents.transforms.images import is_image

LINES_IN_PANEL = 8
MAX_PANELS = 16
EPISODES_SIDE_BY_SIDE = 3


def show_episode(episodes: Episodes, index: int, output: StrPath, overwrite: bool = False) -> list[str]:
    """Write an episode as curves or as a video, by the file's suffix. Returns notes for the user."""
    check_episode(episodes, index)
    path = user_path(output)
    if path.suffix.lower() in (".mp4", ".gif"):
        return write_video(episodes, index, path, overwrite)
    if path.suffix.lower() not in PICTURES:
        raise InputError(
            f"{output} must end in .png, .svg, .pdf or .jpg for curves, or .mp4 or .gif for cameras"
        )
    return _draw(episodes, index, path, overwrite)


def _draw(episodes: Episodes, index: int, path: Path, overwrite: bool) -> list[str]:
    numeric = [
        name for name, spec in episodes.fields.items() if spec.dtype.kind in "biuf" and not is_image(spec)
    ]
    names = [name for group in ("action", "reward", "obs") for name in numeric if within(name, group)]
    if not any(within(name, "obs") for name in names):
        names += [name for name in numeric if name not in names and not name.startswith("next_")]
    if not names:
        raise InputError("there are no states or actions to draw; for the cameras, name an .mp4 or .gif")
    episode = episodes.read(index, names)
    panels = [(name, first) for name in names for first in range(0, episode[name][0].size, LINES_IN_PANEL)]
    left_out = list(dict.fromkeys(name for name, _ in panels[MAX_PANELS:]))
    panels = sorted(panels[:MAX_PANELS], key=lambda panel: not within(panel[0], "obs"))
    figure = new_figure(figsize=(10, 0.7 + 1.8 * len(panels)), layout="constrained")
    grid = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (name, first) in zip(grid, panels, strict=True):
        part = slice(first, first + LINES_IN_PANEL)
        _draw_panel(
            axes, episode[name].reshape(len(episode[name]), -1)[:, part], column_labels(episodes, name)[part]
        )
        axes.set_title(name, parse_math=False, loc="center", fontsize="medium")
    grid[-1].set_xlabel(f"step of episode {index}")
    make_legible(figure)
    with atomic(path, overwrite) as draft:
        figure.savefig(draft)
    return [f"There is no room for all of {', '.join(left_out)}; choose with --fields."] if left_out else []


def _draw_panel(axes: Any, values: np.ndarray, labels: list[str]) -> None:
    style = "default" if values.dtype.kind == "f" else "steps-post"
    lines = axes.plot(
        values.astype(float), drawstyle=style, marker="." if len(values) < 30 else "", linewidth=1.2
    )
    axes.grid(alpha=0.3)
    if labels != ["0"]:
        texts = [label.replace("$", r"\$") for label in labels]
        axes.legend(
            lines, texts, loc="center left", bbox_to_anchor=(1, 0.5), fontsize="x-small", frameon=False
        )


def draw_actions(
    pairs: Mapping[int, tuple[np.ndarray, np.ndarray]],
    labels: list[str],
    discrete: bool,
    path: Path,
    overwrite: bool,
) -> None:
    """Plot demonstrated against predicted actions: a row for each action value, a column for each episode."""
    shown = list(pairs)[:EPISODES_SIDE_BY_SIDE]
    labels = labels[:MAX_PANELS]
    figure = new_figure(figsize=(1 + 4 * len(shown), 1.2 + 1.7 * len(labels)), layout="constrained")
    grid = figure.subplots(len(labels), len(shown), sharex="col", sharey="row", squeeze=False)
    for (row, column), axes in np.ndenumerate(grid):
        for name, values in zip(("demonstrated", "predicted"), pairs[shown[column]], strict=True):
            marker = "." if len(values) < 30 else ""
            style = {"drawstyle": "steps-mid" if discrete else "default", "marker": marker}
            axes.plot(values[:, row], label=name, linewidth=2.2 if name == "demonstrated" else 1.1, **style)
        axes.grid(alpha=0.3)
        grid[0, column].set_title(f"episode {shown[column]}", fontsize="medium")
        grid[-1, column].set_xlabel("step")
        grid[row, 0].set_ylabel(labels[row].replace(" ", "\n", 1), parse_math=False, fontsize="small")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    make_legible(figure)
    with atomic(path, overwrite) as draft:
        figure.savefig(draft)
