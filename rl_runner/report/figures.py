"""The learning curves, and the comparison across tasks."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from rl_runner.report.aggregate import THRESHOLDS, Aggregate
from rl_runner.report.curves import Curve, learning_curve
from rl_runner.report.drawing import Look, Picture, panel_grid, save, wrap
from rl_runner.report.model import Array, Series
from rl_runner.report.scores import Scoring, is_near


def draw_curves(
    panels: dict[str, list[Series]],
    looks: dict[str, Look],
    scoring: Scoring,
    by_time: bool,
    smooth: int,
    footnote: str = "",
) -> Picture:
    x_column = "wall_time" if by_time else "step"
    curves = {
        name: {s: curve for s in panel if (curve := learning_curve(s, scoring.column, x_column, smooth))}
        for name, panel in panels.items()
    }
    curves = {name: drawn for name, drawn in curves.items() if drawn}
    contents = [{s.experiment: looks[s.experiment] for s in drawn} for drawn in curves.values()]
    figure, all_axes = panel_grid(contents, footnote=footnote)
    cut = False
    for axes, (name, drawn) in zip(all_axes, curves.items(), strict=True):
        # A long baseline would squeeze our own curves into a corner.
        ends = [curve.end for series, curve in drawn.items() if not series.baseline]
        longest = max(curve.end for curve in drawn.values())
        end = max(ends, default=0) or longest
        cut = cut or not is_near(end, longest)
        for series, curve in drawn.items():
            _draw_curve(axes, curve, looks[series.experiment], end)
        _label_x(axes, end, by_time)
        axes.set_ylabel(scoring.noun.capitalize() + f" (smoothed over {smooth})" * (smooth > 1))
        if scoring.metric == "success":
            axes.set_ylim(-0.03, 1.03)
        guests = ", ".join(f"{s.experiment} is on {s.env}" for s in drawn if s.env != name)
        axes.set_title(wrap(name, 40), y=1.0, pad=15 if guests else 6)
        if guests:
            axes.text(0.5, 1.02, guests, transform=axes.transAxes, ha="center", fontsize=8, color="#555555")
    every = [(series, curve) for drawn in curves.values() for series, curve in drawn.items()]
    remarks = {
        "Lines are means over seeds, in a band of one standard deviation; one seed has no band.": True,
        f"Each seed is smoothed by a centred mean of {smooth} evaluations.": smooth > 1,
        "Each point is at the seeds' mean wall time for that step.": by_time,
        "Baselines are dashed.": any(series.baseline for series, _ in every),
        "A panel ends with its longest run, although baselines go on.": cut,
        "Dotted lines are single seeds that end before or after the rest.": any(c.strays for _, c in every),
    }
    return save(figure, "curves", " ".join(remark for remark, holds in remarks.items() if holds))


def _draw_curve(axes: Axes, curve: Curve, look: Look, end: float) -> None:
    def visible(y: Array) -> Array:
        """Cut at the panel's edge, so that what lies beyond does not stretch the vertical axis."""
        inside = y[curve.x <= end]
        return np.append(inside, np.interp(end, curve.x, y)) if curve.x[0] <= end < curve.x[-1] else inside

    x, mean = visible(curve.x), visible(curve.mean)
    marker = look["marker"] or ("o" if len(x) == 1 else "")
    axes.plot(x, mean, **{**look, "marker": marker}, markevery=max(1, len(x) // 8))
    if curve.std is not None:
        std = visible(curve.std)
        alpha = 0.15 if look["linestyle"] == "-" else 0.08  # baselines stay in the background
        axes.fill_between(x, mean - std, mean + std, color=look["color"], alpha=alpha, linewidth=0)
    for x, y in curve.strays:
        marker = "." if len(x) == 1 else ""
        axes.plot(x[x <= end], y[x <= end], color=look["color"], linestyle=":", linewidth=1, marker=marker)


def _short(steps: float, _position: int) -> str:
    return f"{steps / 1e6:g}M" if steps >= 1e6 else f"{steps / 1e3:g}k" if steps >= 1e3 else f"{steps:g}"


def _label_x(axes: Axes, end: float, by_time: bool) -> None:
    axes.set_xlim(0, (end or 1) * 1.01)
    locator = MaxNLocator(6, steps=[1, 2, 2.5, 5, 10], integer=not by_time)
    if by_time:
        unit, seconds = ("hours", 3600) if end > 3 * 3600 else ("minutes", 60) if end > 180 else ("seconds", 1)
        ticks = [tick for tick in locator.tick_values(0, end / seconds) if 0 <= tick * seconds <= end * 1.01]
        axes.set_xticks([tick * seconds for tick in ticks], [f"{tick:g}" for tick in ticks])
        axes.set_xlabel(f"Wall time ({unit})")
    else:
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(FuncFormatter(_short))
        axes.set_xlabel("Environment steps")


def draw_aggregate(across: Aggregate, looks: dict[str, Look], scoring: Scoring, footnote: str = "") -> Picture:
    labels = [wrap(name, 36) for name in across.iqm]
    longest = max(len(line) for label in labels for line in label.splitlines())
    row_inches = 0.06 + 0.14 * max(label.count("\n") + 1 for label in labels)
    figure, (intervals, profiles) = panel_grid(
        [{name: looks[name] for name in across.iqm}] * 2,
        height=max(3.1, 1.1 + row_inches * len(labels)),
        left=max(0.0, 0.078 * longest - 0.5),
        footnote=footnote,
    )
    for row, (name, estimate) in enumerate(across.iqm.items()):
        look = looks[name]
        intervals.plot([estimate.ci_low, estimate.ci_high], [row, row], color=look["color"], linewidth=3)
        intervals.plot(estimate.value, row, "o", color=look["color"], markersize=7, markeredgecolor="black")
        share, low, high = across.profiles[name]
        profiles.plot(THRESHOLDS, share, drawstyle="steps-post", markevery=12, **look)
        profiles.fill_between(THRESHOLDS, low, high, step="post", color=look["color"], alpha=0.1, linewidth=0)
    score = "Normalised return" if scoring.metric == "return" else "Success rate"
    score += " (best: optimistic)" * scoring.best
    intervals.set_yticks(range(len(labels)), labels)
    intervals.set(title=f"IQM over {len(across.tasks)} tasks", xlabel=score, xlim=(-0.03, 1.03))
    intervals.set_ylim(len(labels) - 0.5, -0.5)
    profiles.set(title="Performance profile", xlabel=score, ylabel="Share of runs above", ylim=(-0.03, 1.03))
    return save(figure, "aggregate", "Bars and bands are 95% stratified bootstrap intervals.")
