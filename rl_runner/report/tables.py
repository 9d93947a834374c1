"""The report's tables, in a form that every output format can draw."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rl_runner.report.aggregate import Aggregate
from rl_runner.report.labels import split
from rl_runner.report.model import Series
from rl_runner.report.scores import Result, Scoring, time_to_reach
from rl_runner.report.statistics import RESAMPLES, Estimate, Summary

ABSENT = "-"


@dataclass
class Table:
    name: str  # of its CSV file
    title: str
    caption: str
    header: list[str]
    groups: list[list[list[str]]]  # rows for people, with a rule between groups
    columns: list[str]
    records: list[tuple[Any, ...]]  # rows for programs, unrounded
    text_columns: int = 2  # the rest hold numbers
    dispensable: tuple[str, ...] = ()  # headers that a narrow terminal goes without


def _fixed(value: float, digits: int) -> str:
    return f"{value:z.{digits}f}" if math.isfinite(value) else ABSENT


def _interval(low: float, high: float, digits: int) -> str:
    return f"[{_fixed(low, digits)}, {_fixed(high, digits)}]" if math.isfinite(low) else ABSENT


def _digits(results: Iterable[Result]) -> int:
    """Decimals that give the largest score four significant figures, or three if it is under 10."""
    largest = max((abs(score) for result in results for score in result.scores.values()), default=0) or 1
    return max(0, (3 if largest >= 10 else 2) - math.floor(math.log10(largest)))


def _score_table(name: str, title: str, caption: str, results: list[Result]) -> Table:
    groups = split(results, lambda result: (result.series.panel, result.target))
    stopped = any(run.stopped for result in results for run in result.scores)

    def row(result: Result, digits: int) -> list[str]:
        series, summary, counted = result.series, result.summary, len(result.scores)
        early = sum(bool(run.stopped) for run in result.scores)
        spread = f" ± {_fixed(summary.std, digits)}" if counted > 1 else ""
        return [
            series.env,
            series.experiment,
            f"{counted}{f' of {len(series.runs)}' * (counted < len(series.runs))}{f' ({early} early)' * bool(early)}",
            f"{result.step:,}",
            _fixed(summary.mean, digits) + spread,
            _fixed(summary.median, digits),
            _fixed(summary.iqm, digits),
            _interval(summary.ci_low, summary.ci_high, digits),
        ]

    return Table(
        name,
        title,
        caption + " A seed that stopped early keeps its last score." * stopped,
        ["Task", "Experiment", "Seeds", "Step", "Mean ± std", "Median", "IQM", "95% CI"],
        [[row(result, digits) for result in group] for group in groups for digits in [_digits(group)]],
        ["env", "experiment", "seeds", "step", *Summary._fields],
        [(r.series.env, r.series.experiment, len(r.scores), r.step, *r.summary) for r in results],
        dispensable=("Median", "IQM"),
    )


def summary_table(results: list[Result], scoring: Scoring) -> Table:
    caption = (
        f"Each seed's score is its {scoring.describe()}. Statistics are over seeds; "
        "the interval is Student's t for the mean, and one seed gives none."
    )
    return _score_table("summary", "Summary", caption, results)


def other_steps_table(results: list[Result], scoring: Scoring) -> Table:
    caption = (
        "Experiments that end at another step, beside those that got as far. Compare rows only at the same "
        f"step. Each seed's score is its {scoring.describe()}."
    )
    return _score_table("other_steps", "At other steps", caption, results)


def reach_table(panels: dict[str, list[Series]], scoring: Scoring, level: float) -> Table:
    groups, records = [], []
    for panel in panels.values():
        rows = []
        for series in panel:
            seeds, reached, step, seconds = time_to_reach(series, scoring.column, level)
            records.append((series.env, series.experiment, seeds, reached, step, seconds))
            steps = f"{step:,.0f}" if math.isfinite(step) else ABSENT
            rows.append([series.env, series.experiment, f"{reached} of {seeds}", steps, _fixed(seconds, 1)])
        groups.append(rows)
    return Table(
        "reach",
        f"Time to reach a {scoring.noun} of {level:g}",
        "The first evaluation at or above it, in the whole of each run. Medians are over all seeds, "
        "so there is none unless more than half got there.",
        ["Task", "Experiment", "Seeds reaching", "Median step", "Median seconds"],
        groups,
        ["env", "experiment", "seeds", "reached", "step", "wall_time"],
        records,
    )


def aggregate_tables(across: Aggregate, scoring: Scoring) -> list[Table]:
    def cells(estimate: Estimate) -> list[str]:
        return [_fixed(estimate.value, 2), _interval(estimate.ci_low, estimate.ci_high, 2)]

    tasks = ", ".join(f"{task} at step {step:,}" for task, step in across.tasks.items())
    optimistic = " Scores are each seed's best, which is optimistic." * scoring.best
    return [
        Table(
            "aggregate",
            "Across tasks",
            f"Interquartile mean over {tasks}, each weighing the same. "
            f"{across.normalisation} Intervals come from {RESAMPLES:,} stratified bootstrap resamples, "
            f"and tend to be too narrow with fewer than about ten seeds.{optimistic}",
            ["Experiment", "IQM", "95% CI"],
            [[[name, *cells(estimate)] for name, estimate in across.iqm.items()]],
            ["experiment", "iqm", "ci_low", "ci_high"],
            [(name, *estimate) for name, estimate in across.iqm.items()],
            text_columns=1,
        ),
        Table(
            "improvement",
            "Probability of improvement",
            "The chance that a run of the first experiment scores above a run of the second on one of those "
            f"tasks, with its stratified bootstrap interval. 0.5 is a draw.{optimistic}",
            ["Experiment", "Over", "Probability", "95% CI"],
            [[[*pair, *cells(estimate)] for pair, estimate in across.improvements.items()]],
            ["experiment", "over", "probability", "ci_low", "ci_high"],
            [(*pair, *estimate) for pair, estimate in across.improvements.items()],
        ),
    ]
