"""Turns a series into the lines of a learning curve."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import convolve1d

from rl_runner.report.model import Series
from rl_runner.report.scores import is_near, pace_setters
from rl_runner.runs.model import Array


@dataclass
class Curve:
    """The mean has the same seeds from end to end, so that it cannot jump where one of them stops."""

    x: Array
    values: Array  # a row for each seed
    strays: list[tuple[Array, Array]]  # seeds that stop short of the mean, and the tails of longer ones
    stops: list[tuple[float, float]]  # where seeds stopped early; their last values go on counting

    @property
    def end(self) -> float:
        return float(max([self.x[-1], *(x[-1] for x, _ in self.strays)]))


def learning_curve(series: Series, column: str, x_column: str, smooth: int) -> Curve | None:
    # An even window has no middle, so it takes one more evaluation, and half of each at its ends.
    lines, window = {}, np.ones(smooth) if smooth % 2 else np.convolve(np.ones(smooth), [0.5, 0.5])
    for run in series.runs:
        known = np.isfinite(run.columns[column]) & np.isfinite(run.columns[x_column])
        if known.any():
            values = convolve1d(run.columns[column][known], window / smooth)
            lines[run] = (run.steps[known], run.columns[x_column][known], values)
    if not lines:
        return None
    setters = pace_setters(list(lines))
    # A seed whose numbers stop before its evaluations do has diverged; it is drawn alone.
    end = min(min(run.last_step for run in setters), max(lines[run][0][-1] for run in setters))
    whole = {run: is_near(run.horizon if run.stopped else line[0][-1], end) for run, line in lines.items()}
    full = [line for run, line in lines.items() if whole[run]]
    grid = np.unique(np.concatenate([steps for steps, _, _ in full]))
    start = max(steps[0] for steps, _, _ in full)
    grid = grid[(grid >= min(start, end)) & (grid <= end)]
    if not len(grid):
        return None
    strays = []
    for run, (steps, x, y) in lines.items():
        if not whole[run]:
            strays.append((x, y))
        elif not is_near(end, steps[-1]):
            first = max(0, int(np.searchsorted(steps, end, side="right")) - 1)
            strays.append((x[first:], y[first:]))
    clocks = (np.interp(grid, steps, x, right=np.nan) for steps, x, _ in full)  # one that has stopped sets no pace
    return Curve(
        grid if x_column == "step" else np.maximum.accumulate(np.nanmean(list(clocks), axis=0)),
        np.array([np.interp(grid, steps, y) for steps, _, y in full]),
        strays,
        [(x[-1], y[-1]) for run, (_, x, y) in lines.items() if run.stopped],
    )
