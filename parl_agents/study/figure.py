"""A comparison as a figure: for each environment, the learning curves, and the scores on fresh episodes."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.reporting.fonts import make_legible
from parl_agents.reporting.plots import aligned, new_figure
from parl_agents.study.compare import Group, by_environment
from parl_agents.study.statistics import interquartile_mean, interval

# Okabe and Ito's colours, which the colour-blind can tell apart; the dashes do the same in grey print.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
DASHES = ["-", "--", "-.", ":"]
POINTS = 150
BAND_RESAMPLES = 1000
LABEL_WIDTH = 36
STYLE: Any = {"font.size": 8, "pdf.fonttype": 42, "svg.fonttype": "none", "text.parse_math": False}
STYLE |= {"axes.spines.top": False, "axes.spines.right": False}


def draw(groups: Sequence[Group], path: Path) -> None:
    import matplotlib

    rows = by_environment(groups)
    labels = [[textwrap.fill(group.label, LABEL_WIDTH) for group in rivals] for rivals in rows.values()]
    heights = [max(2.6, 0.8 + sum(0.14 * text.count("\n") + 0.24 for text in texts)) for texts in labels]
    with matplotlib.rc_context(STYLE):
        figure = new_figure(figsize=(7, sum(heights)), layout="constrained")
        panels = figure.subplots(len(rows), 2, squeeze=False, width_ratios=[3, 2], height_ratios=heights)
        for (env, rivals), texts, (curves, scores) in zip(rows.items(), labels, panels, strict=True):
            for place, group in enumerate(rivals):
                style = {"color": COLOURS[place % len(COLOURS)], "linestyle": DASHES[place % len(DASHES)]}
                _draw_curve(curves, group, style)
                _draw_scores(scores, group, place, style)
            _label(curves, scores, env, rivals, texts)
        make_legible(figure, [text for _, scores in panels for text in scores.get_yticklabels()])
        figure.savefig(path, dpi=200)


def _draw_curve(axes: Any, group: Group, style: dict[str, str]) -> None:
    if not (curves := [run.curve for run in group.runs if run.curve[0]]):
        return
    steps, values = aligned(curves)
    spaced = np.geomspace(1, len(steps), POINTS), np.linspace(1, len(steps), POINTS)
    kept = np.unique(np.concatenate(spaced).round().astype(int)) - 1
    steps, values = steps[kept], values.T[kept]
    marker = "o" if len(steps) == 1 else ""
    axes.plot(steps, interquartile_mean(values), linewidth=1.3, marker=marker, **style)
    if len(curves) > 1:
        band = interval(values, interquartile_mean, BAND_RESAMPLES)
        axes.fill_between(steps, *band, color=style["color"], alpha=0.15, linewidth=0)


def _draw_scores(axes: Any, group: Group, place: int, style: dict[str, str]) -> None:
    summary = group.summary()
    colour = style["color"]
    axes.plot(group.scores, [place + 0.22] * len(group.runs), ".", color=colour, alpha=0.5, markersize=4)
    if summary["low"] is not None:
        axes.plot([summary["low"], summary["high"]], [place] * 2, linewidth=1.6, **style)
    axes.plot(summary["iqm"], place, "D", color=colour, markersize=4)


def _label(curves: Any, scores: Any, env: str, groups: Sequence[Group], labels: Sequence[str]) -> None:
    from matplotlib.ticker import EngFormatter

    lengths = [max(run.steps for run in group.runs) for group in groups]
    if max(lengths) > 10 * min(lengths):
        curves.set_xscale("log")
    curves.xaxis.set_major_formatter(EngFormatter(sep=""))
    curves.set(title=env, xlabel="steps", ylabel="score in training's evaluations")
    for target in {group.runs[0].target for group in groups} - {None}:
        curves.axhline(target, color="grey", linewidth=0.6, zorder=0)
    counts = sorted({len(group.runs) for group in groups})
    runs = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else str(counts[0])
    runs += " runs" if counts[-1] > 1 else " run"
    scores.set(title=f"IQM of {runs}, 95% interval", xlabel="score on fresh episodes")
    scores.set_yticks(range(len(groups)), labels)
    scores.set_ylim(len(groups) - 0.4, -0.5)
    scores.yaxis.tick_right()
    scores.spines["left"].set_visible(False)
    for axes in (curves, scores):
        axes.grid(alpha=0.25, linewidth=0.5)
