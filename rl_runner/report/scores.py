"""Picks the step at which experiments are compared, and each seed's score there."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from rl_runner.report.labels import printable
from rl_runner.report.model import Series
from rl_runner.report.statistics import Summary, summarize
from rl_runner.runs.model import Array, Run

# A published curve "to a million steps" may end at 999,960.
_NEAR = 0.999
_MOST_FURTHER_STEPS = 4


@dataclass(frozen=True)
class Scoring:
    """How a curve becomes one number."""

    metric: str = "return"
    step: int | None = None
    last: int = 1
    best: bool = False
    scale: str = ""  # such as "human-normalised"

    @property
    def column(self) -> str:
        return {"return": "return_mean", "success": "success_rate"}.get(self.metric, self.metric)

    @property
    def is_rate(self) -> bool:
        return self.column.endswith(("success_rate", "episode_success"))

    @property
    def noun(self) -> str:
        nouns = {"return_mean": "return", "success_rate": "success rate", "episode_return": "training return"}
        return printable(f"{self.scale} {nouns.get(self.column, self.column)}").lstrip() or "(no name)"

    def describe(self) -> str:
        if self.best:
            return f"highest {self.noun} up to the step shown (optimistic: the maximum of noisy evaluations)"
        if self.last > 1:
            return f"mean {self.noun} over its last {self.last} evaluations up to the step shown"
        return f"{self.noun} at the step shown"

    def values(self, run: Run, step: int) -> Array:
        """Up to the step. Where a run stopped early, its last stands for the evaluations that it did not make."""
        values = run.columns[self.column][: _rows_by(run, step)]
        if not (run.stopped and len(values)):
            return values
        every, last = run.window or run.config["eval"]["every"], run.last_step
        due = range(last - last % every + every, min(step + 1, run.horizon), every)
        missed = len(due) + (last < run.horizon <= step)
        return np.append(values, values[-1:].repeat(min(missed, self.last)))

    def score(self, run: Run, step: int) -> float:
        """NaN for a run that ends before the step, begins after it or has no number there."""
        values = self.values(run, step)
        if not is_near(run.horizon, step) or not np.isfinite(values).any():
            return math.nan
        return float(np.nanmax(values) if self.best else values[-self.last :].mean())


@dataclass
class Result:
    """A series scored at a step."""

    series: Series
    target: int
    scores: dict[Run, float]  # of the seeds that count

    @property
    def values(self) -> Array:
        return np.array(list(self.scores.values()))

    @cached_property
    def scored_steps(self) -> list[int]:
        """The evaluation that each seed's score ends on."""
        return [int(run.steps[_rows_by(run, self.target) - 1]) for run in self.scores]

    @property
    def step(self) -> int:
        going = (step for run, step in zip(self.scores, self.scored_steps, strict=True) if not run.stopped)
        return min(going, default=self.target)

    @cached_property
    def summary(self) -> Summary:
        return summarize(self.values)


def is_near(reached: float, step: float) -> bool:
    """Whether `reached` is at, past or negligibly short of `step`."""
    return reached >= step * _NEAR


def _rows_by(run: Run, step: int) -> int:
    """How many evaluations count at the step: those up to it, and the next if that alone is near it."""
    count = int((run.steps <= step).sum())
    is_late = count < len(run.steps) and is_near(step, run.steps[count])
    return count + int(is_late and not (count and is_near(run.steps[count - 1], step)))


def score_series(series: Series, step: int, scoring: Scoring) -> Result:
    scores = {run: scoring.score(run, step) for run in series.runs}
    return Result(series, step, {run: score for run, score in scores.items() if math.isfinite(score)})


def pace_setters(runs: list[Run]) -> list[Run]:
    """The runs whose length counts. A crash, a late start or an early stop must not cut the others short."""

    def rank(run: Run) -> tuple[int, ...]:
        early = (1, -run.last_step) if run.stopped else (0, 0)
        return run.last_step == 0, run.status != "finished", run.status == "failed", *early

    started = [run for run in runs if len(run.steps)]
    best = min(map(rank, started), default=None)
    return [run for run in started if rank(run) == best]


def common_step(runs: list[Run]) -> int:
    """The latest step that the runs all reached and, if that costs under half of it, all evaluated."""
    own = pace_setters([run for run in runs if not run.baseline])
    theirs = pace_setters([run for run in runs if run.baseline])
    if not own and not theirs:
        return 0
    end = min([run.last_step for run in own + theirs] + [run.horizon for run in runs if run.stopped])
    grids = [run.steps[run.steps * _NEAR <= end] for run in own or theirs]
    shared = reduce(np.intersect1d, grids)
    if len(shared) and shared[-1] >= end / 2:
        return int(shared[-1])
    return max([end, *(int(grid[-1]) for grid in grids if len(grid))])


def compare(panel: list[Series], scoring: Scoring) -> list[Result]:
    runs = [run for series in panel for run in series.runs]
    step = common_step(runs) if scoring.step is None else scoring.step
    return [score_series(series, step, scoring) for series in panel]


def at_other_steps(results: list[Result], scoring: Scoring) -> list[Result]:
    """What the common step hides: each experiment at its own end, beside those that got as far."""
    common = results[0].target
    ends = {result.series: common_step(result.series.runs) for result in results}
    steps: list[int] = []
    for end in sorted(set(ends.values()), reverse=True):
        if not any(is_near(end, step) and is_near(step, end) for step in [common, *steps]):
            steps.append(end)
    further = []
    for step in reversed(steps):
        with_longer = step > common and len(steps) <= _MOST_FURTHER_STEPS
        further += [
            score_series(series, step, scoring)
            for series, end in ends.items()
            if is_near(end, step) and (with_longer or end <= step)
        ]
    return [result for result in further if result.scores]


def time_to_reach(series: Series, column: str, level: float) -> tuple[int, int, float, float]:
    """Seeds evaluated, seeds that reached the level, and the median step and wall time of doing so.

    A seed that never did counts as infinitely late, so that a median is not flattered by leaving it out.
    """
    firsts = []
    for run in series.runs:
        if len(hits := np.flatnonzero(run.columns[column] >= level)):
            firsts.append((run.steps[hits[0]], run.columns["wall_time"][hits[0]]))
        elif len(run.steps):
            firsts.append((math.inf, math.inf))
    medians = np.median(firsts or [(math.inf, math.inf)], axis=0)
    step, seconds = np.where(np.isfinite(medians), medians, np.nan)
    return len(firsts), sum(math.isfinite(step) for step, _ in firsts), float(step), float(seconds)
