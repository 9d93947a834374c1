"""Compares experiments across tasks: normalised IQM, performance profiles, probability of improvement."""

from collections.abc import Iterator
from itertools import chain, combinations

import numpy as np

from rl_runner.report.model import Series
from rl_runner.report.scores import Result, Scoring, compare
from rl_runner.report.statistics import Bootstrap
from rl_runner.runs.model import Array

_MOST_FOR_ALL_PAIRS = 6
_MOST_SETS_OF_TASKS = 500  # their number can double with each experiment


class Aggregate:
    def __init__(self, by_task: list[list[Result]], scoring: Scoring) -> None:
        """Each task has a result of each of the same experiments."""
        self.tasks = {results[0].series.env: results[0].target for results in by_task}  # with the step scored
        self.series = [result.series for results in by_task for result in results]
        scores = {result.series: result.values for results in by_task for result in results}
        self.normalisation = f"Each seed's {scoring.noun} is used as it is."
        self.rescaled = not (scoring.scale or scoring.is_rate)
        if self.rescaled:
            scores, self.normalisation = _normalise(by_task)
        samples = {
            results[0].series.experiment: Bootstrap([scores[result.series] for result in results], seed)
            for seed, results in enumerate(zip(*by_task, strict=True))
        }
        # Best first.
        self.iqm = dict(sorted(((name, samples[name].iqm()) for name in samples), key=lambda item: -item[1].value))
        every = np.concatenate([[0, 1], *scores.values()])
        # Starts just under the lowest run, so that it shows as a step.
        self.thresholds = np.union1d([every.min() - 1e-9], np.linspace(every.min(), every.max(), 101))
        self.profiles = {name: samples[name].profile(self.thresholds) for name in self.iqm}
        best, *rest = self.iqm
        pairs = combinations(self.iqm, 2) if len(samples) <= _MOST_FOR_ALL_PAIRS else ((best, name) for name in rest)
        self.improvements = {(one, other): samples[one].improvement_over(samples[other]) for one, other in pairs}
        self._single = [name for name, sample in samples.items() if not sample.has_interval]

    def notes(self, all_series: list[Series]) -> Iterator[str]:
        other_names = dict.fromkeys(series.experiment for series in all_series if series.experiment not in self.iqm)
        other_tasks = dict.fromkeys(series.env for series in all_series if series.env not in self.tasks)
        if other_names or other_tasks:
            yield (
                "The comparison across tasks needs every experiment on every task, so it leaves out: "
                f"{', '.join([*other_names, *other_tasks])}. Choose another set with --env and --experiment."
            )
        if self._single:
            yield f"No interval across tasks, because a task has one seed: {', '.join(self._single)}."


def aggregate(results: list[Result], scoring: Scoring) -> Aggregate | None:
    """None unless two experiments share two tasks. On a scale of references, one experiment will do."""
    scored: dict[str, dict[str, Series]] = {}
    for series in (result.series for result in results if result.scores):
        scored.setdefault(series.experiment, {})[series.env] = series
    tasks = _widest_shared_tasks([frozenset(on_tasks) for on_tasks in scored.values()], 1 if scoring.scale else 2)
    # Scored again, since an experiment that is left out must not decide the step.
    by_task = [compare([own[task] for own in scored.values() if own.keys() >= set(tasks)], scoring) for task in tasks]
    if not all(result.scores for result in chain(*by_task)):
        return aggregate(list(chain(*by_task)), scoring)
    return Aggregate(by_task, scoring) if tasks else None


def _widest_shared_tasks(coverage: list[frozenset[str]], fewest: int) -> list[str]:
    """Of the sets of tasks that enough experiments share, the one that takes in the most results."""

    def rank(tasks: frozenset[str]) -> tuple[int, int, list[str]]:
        return -sum(map(tasks.issubset, coverage)) * len(tasks), -len(tasks), sorted(tasks)

    candidates: list[frozenset[str]] = []
    for own in dict.fromkeys(coverage):
        shared = {own, *candidates, *(own & tasks for tasks in candidates)}
        candidates = sorted((tasks for tasks in shared if len(tasks) > 1), key=rank)[:_MOST_SETS_OF_TASKS]
    return next((sorted(tasks) for tasks in candidates if sum(map(tasks.issubset, coverage)) >= fewest), [])


def _normalise(by_task: list[list[Result]]) -> tuple[dict[Series, Array], str]:
    scores, spans = {}, []
    for results in by_task:
        pooled = np.concatenate([result.values for result in results])
        low, high = pooled.min(), pooled.max()
        spans.append(f"{results[0].series.env}: {low:.6g} to {high:.6g}")
        for one in results:
            scores[one.series] = (one.values - low) / (high - low) if high > low else np.full_like(one.values, 0.5)
    return scores, (
        "Scores are normalised on each task so that the lowest seed of these experiments is 0 and the "
        f"highest is 1 ({'; '.join(spans)}), so they hold within this report only."
    )
