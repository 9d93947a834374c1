"""The learning curves, and the comparison across tasks."""

from dataclasses import dataclass, field, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from rl_runner.report.aggregate import Aggregate
from rl_runner.report.curves import Curve, learning_curve
from rl_runner.report.drawing import Look, Picture, panel_grid, save, wrap
from rl_runner.report.labels import printable
from rl_runner.report.model import Series
from rl_runner.report.scores import Scoring, is_near
from rl_runner.report.statistics import BANDS, band
from rl_runner.report.style import Style
from rl_runner.runs.model import Array


@dataclass(frozen=True)
class Options:
    scoring: Scoring
    reach: float | None = None
    by_time: bool = False
    smooth: int = 1
    style: Style = field(default_factory=Style)


def draw_curves(panels: dict[str, list[Series]], looks: dict[str, Look], options: Options, footnote: str) -> Picture:
    scoring, style, by_time, smooth = options.scoring, options.style, options.by_time, options.smooth
    x_column = "wall_time" if by_time else "step"
    curves = {
        name: {s: curve for s in panel if (curve := learning_curve(s, scoring.column, x_column, smooth))}
        for name, panel in panels.items()
    }
    curves = {name: drawn for name, drawn in curves.items() if drawn}
    figure, all_axes = panel_grid([{s.experiment for s in drawn} for drawn in curves.values()], looks, style, footnote)
    cut = False
    for axes, (name, drawn) in zip(all_axes, curves.items(), strict=True):
        # A long baseline would squeeze our own curves into a corner.
        ends = [curve.end for series, curve in drawn.items() if not series.baseline]
        longest = max(curve.end for curve in drawn.values())
        end = max(ends, default=0) or longest
        cut = cut or not is_near(end, longest)
        for series, curve in drawn.items():
            _draw_curve(axes, curve, looks[series.experiment], end, style.band)
            if 0 < series.offline_steps < end and not by_time:
                axes.axvline(series.offline_steps, color=looks[series.experiment]["color"], linewidth=0.7)
        _label_x(axes, end, by_time, [series.offline_steps for series in drawn])
        noun = scoring.noun if scoring.noun == printable(scoring.column) else scoring.noun[0].upper() + scoring.noun[1:]
        axes.set_xlabel(style.xlabel or axes.get_xlabel())
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel(style.ylabel or noun + f" (smoothed over {smooth})" * (smooth > 1))
        axes.set_ylim(*style.ylim or (-0.03, 1.03) * scoring.is_rate)
        guests = [f"({s.experiment} is on {s.env})" for s in drawn if s.env != name]
        axes.set_title("\n".join([wrap(name, 40), *guests]))
    every = [(series, curve) for drawn in curves.values() for series, curve in drawn.items()]
    remarks = {
        "Lines are means over seeds.": True,
        f"Bands show {BANDS[style.band]}; one seed has none.": style.band != "none",
        f"Each seed is smoothed by a centred mean of {smooth} evaluations.": smooth > 1,
        "Each point is at the seeds' mean wall time for that step.": by_time,
        "Baselines are dashed.": any(s.baseline and "linestyle" not in s.look for s, _ in every),
        "A cross is a seed that stopped early; its last value goes on counting.": any(c.stops for _, c in every),
        "Offline updates end at the upright line.": not by_time and any(0 < s.offline_steps < c.end for s, c in every),
        "A panel ends with its longest run, although baselines go on.": cut,
        "Dotted lines are single seeds that end before or after the rest.": any(c.strays for _, c in every),
    }
    return save(figure, "curves", " ".join(remark for remark, holds in remarks.items() if holds))


def _draw_curve(axes: Axes, curve: Curve, look: Look, end: float, band_kind: str) -> None:
    def visible(y: Array) -> Array:
        """Cut at the panel's edge, so that what lies beyond does not stretch the vertical axis."""
        inside = y[curve.x <= end]
        return np.append(inside, np.interp(end, curve.x, y)) if curve.x[0] <= end < curve.x[-1] else inside

    x, mean = visible(curve.x), visible(curve.values.mean(axis=0))
    marker = look["marker"] or ("o" if len(x) == 1 else "")
    axes.plot(x, mean, **{**look, "marker": marker}, markevery=max(1, len(x) // 8))
    if (edges := band(curve.values, band_kind)) is not None:
        alpha = 0.15 if look["zorder"] == 2 else 0.08  # baselines stay in the background
        axes.fill_between(x, visible(edges[0]), visible(edges[1]), color=look["color"], alpha=alpha, linewidth=0)
    if curve.stops:
        axes.plot(*np.transpose(curve.stops), "x", color=look["color"], markersize=6, clip_on=False)
    for x, y in curve.strays:
        marker = "." if len(x) == 1 else ""
        axes.plot(x[x <= end], y[x <= end], color=look["color"], linestyle=":", linewidth=1, marker=marker)


def _label_x(axes: Axes, end: float, by_time: bool, offline: list[float]) -> None:
    axes.set_xlim(0, (end or 1) * 1.01)
    locator = MaxNLocator(6 if by_time else "auto", steps=[1, 2, 2.5, 5, 10], integer=not by_time)
    if by_time:
        unit, seconds = ("hours", 3600) if end > 3 * 3600 else ("minutes", 60) if end > 180 else ("seconds", 1)
        ticks = [tick for tick in locator.tick_values(0, end / seconds) if 0 <= tick * seconds <= end * 1.01]
        axes.set_xticks([tick * seconds for tick in ticks], [f"{tick:g}" for tick in ticks])
        axes.set_xlabel(f"Wall time ({unit})")
    else:
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        mixed = "Steps (offline or online)" if max(offline) else "Environment steps"
        axes.set_xlabel("Offline updates" if min(offline) >= end > 0 else mixed)


def draw_aggregate(across: Aggregate, looks: dict[str, Look], options: Options, footnote: str) -> Picture:
    labels, scoring, thresholds = [wrap(name, 36) for name in across.iqm], options.scoring, across.thresholds
    height = max(2.9, 1.1 + sum(0.2 + 0.14 * label.count("\n") for label in labels))
    style = replace(options.style, columns=2, size=options.style.size and [options.style.size[0], height])
    figure, (intervals, profiles) = panel_grid([set(across.iqm)] * 2, looks, style, footnote, (4.8, height))
    for row, (name, estimate) in enumerate(across.iqm.items()):
        look = looks[name]
        intervals.plot([estimate.ci_low, estimate.ci_high], [row, row], color=look["color"], linewidth=3)
        intervals.plot(estimate.value, row, "o", color=look["color"], markersize=7, markeredgecolor="black")
        share, low, high = across.profiles[name]
        profiles.plot(thresholds, share, drawstyle="steps-post", markevery=12, **look)
        profiles.fill_between(thresholds, low, high, step="post", color=look["color"], alpha=0.1, linewidth=0)
    score = "normalised " * across.rescaled + scoring.noun + " (best: optimistic)" * scoring.best
    score = score[0].upper() + score[1:]
    intervals.set_yticks(range(len(labels)), labels)
    intervals.set(title=f"IQM over {len(across.tasks)} tasks", xlabel=score, ylim=(len(labels) - 0.5, -0.5))
    intervals.set_xlim(profiles.get_xlim())
    profiles.set(title="Performance profile", xlabel=score, ylabel="Share of runs above", ylim=(-0.03, 1.03))
    return save(figure, "aggregate", "Bars and bands are 95% stratified bootstrap intervals.")
