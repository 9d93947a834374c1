"""Compares experiments across tasks: normalised IQM, performance profiles, probability of improvement."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rl_runner.report.scores import Result, Scoring
from rl_runner.report.statistics import Bootstrap, Estimate
from rl_runner.runs.model import Array

_MOST_FOR_ALL_PAIRS = 6


@dataclass
class Aggregate:
    tasks: list[str]
    normalisation: str
    rescaled: bool
    iqm: dict[str, Estimate]  # best first
    thresholds: Array
    profiles: dict[str, Array]
    improvements: dict[tuple[str, str], Estimate]
    notes: list[str]


def aggregate(results: list[Result], scoring: Scoring) -> Aggregate | None:
    """None unless two experiments share two tasks. On a scale of references, one experiment will do."""
    scored: dict[str, dict[str, Result]] = {}
    for result in results:
        if result.scores:
            scored.setdefault(result.series.experiment, {})[result.series.env] = result
    tasks = _widest_shared_tasks([frozenset(on_tasks) for on_tasks in scored.values()], 1 if scoring.scale else 2)
    if not tasks:
        return None
    names = [name for name, on_tasks in scored.items() if set(tasks) <= on_tasks.keys()]
    scores = {name: [scored[name][task].values for task in tasks] for name in names}
    normalisation = f"Each seed's {scoring.noun} is used as it is."
    if rescaled := not (scoring.scale or scoring.column.endswith("success_rate")):
        scores, ranges = _normalise(scores)
        spans = "; ".join(
            f"{task} at step {scored[names[0]][task].target:,}: {low:.6g} to {high:.6g}"
            for task, (low, high) in zip(tasks, ranges, strict=True)
        )
        normalisation = (
            "Scores are normalised on each task so that the lowest seed of these experiments is 0 and the "
            f"highest is 1 ({spans}), so they hold within this report only."
        )
    every = np.concatenate([[0, 1], *(task for tasks in scores.values() for task in tasks)])
    # Starts just under the lowest run, so that it shows as a step.
    thresholds = np.union1d([every.min() - 1e-9], np.linspace(every.min(), every.max(), 101))
    samples = {name: Bootstrap(scores[name], seed) for seed, name in enumerate(names)}
    iqm = dict(sorted(((name, samples[name].iqm()) for name in names), key=lambda item: -item[1].value))
    best, *rest = iqm
    pairs = combinations(iqm, 2) if len(iqm) <= _MOST_FOR_ALL_PAIRS else ((best, name) for name in rest)
    return Aggregate(
        tasks,
        normalisation,
        rescaled,
        iqm,
        thresholds,
        {name: samples[name].profile(thresholds) for name in iqm},
        {(first, second): samples[first].improvement_over(samples[second]) for first, second in pairs},
        _notes(results, tasks, samples),
    )


def _widest_shared_tasks(coverage: list[frozenset[str]], fewest: int) -> list[str]:
    """Of the sets of tasks that enough experiments share, the one that takes in the most results."""
    distinct = set(coverage)
    candidates = distinct | {first & second for first, second in combinations(distinct, 2)}
    sizes = [
        (-count * len(tasks), -len(tasks), sorted(tasks))
        for tasks in candidates
        if len(tasks) > 1 and (count := sum(tasks <= covered for covered in coverage)) >= fewest
    ]
    return min(sizes)[2] if sizes else []


def _normalise(scores: dict[str, list[Array]]) -> tuple[dict[str, list[Array]], list[tuple[float, float]]]:
    pooled = [np.concatenate(task) for task in zip(*scores.values(), strict=True)]
    ranges = [(float(task.min()), float(task.max())) for task in pooled]
    return {
        name: [
            (task - low) / (high - low) if high > low else np.full_like(task, 0.5)
            for task, (low, high) in zip(tasks, ranges, strict=True)
        ]
        for name, tasks in scores.items()
    }, ranges


def _notes(results: list[Result], tasks: list[str], samples: dict[str, Bootstrap]) -> list[str]:
    notes = []
    other_tasks = dict.fromkeys(r.series.env for r in results if r.series.env not in tasks)
    other_names = dict.fromkeys(r.series.experiment for r in results if r.series.experiment not in samples)
    if other_tasks or other_names:
        notes.append(
            "The comparison across tasks needs every experiment on every task, so it leaves out: "
            f"{', '.join([*other_names, *other_tasks])}. Choose another set with --env and --experiment."
        )
    if single := [name for name, sample in samples.items() if not sample.has_interval]:
        notes.append(f"No interval across tasks, because a task has one seed: {', '.join(single)}.")
    return notes
