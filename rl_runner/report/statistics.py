"""Statistics over seeds, and across tasks after Agarwal et al. (2021)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from rl_runner.runs.model import Array

RESAMPLES = 2000
BANDS = {
    "std": "one standard deviation",
    "sem": "one standard error",
    "ci": "Student's 95% interval for the mean",
    "iqr": "the seeds' quartiles",
    "range": "the lowest to the highest seed",
    "none": "",
}


class Summary(NamedTuple):
    mean: float
    std: float
    median: float
    iqm: float
    ci_low: float
    ci_high: float


class Estimate(NamedTuple):
    value: float
    ci_low: float
    ci_high: float


def summarize(scores: Array) -> Summary:
    """The interval is Student's 95% for the mean: a bootstrap of a few seeds is far too narrow."""
    count = len(scores)
    if count == 0:
        return Summary(*[math.nan] * 6)
    interval = band(scores[:, None], "ci")
    std, low, high = [math.nan] * 3 if interval is None else [scores.std(ddof=1), *interval[:, 0]]
    iqm = _iqm(scores, np.full((1, count), 1 / count))[0]
    return Summary(*map(float, (scores.mean(), std, np.median(scores), iqm, low, high)))


def band(values: Array, kind: str) -> Array | None:
    """The lower and upper edge, from a row for each seed."""
    if len(values) < 2 or kind == "none":
        return None
    if kind in ("iqr", "range"):
        return np.percentile(values, [25, 75] if kind == "iqr" else [0, 100], axis=0)
    width = {"std": math.sqrt(len(values)), "sem": 1, "ci": stdtrit(len(values) - 1, 0.975)}[kind]
    return values.mean(axis=0) + np.outer([-width, width], values.std(axis=0, ddof=1)) / math.sqrt(len(values))


def _iqm(scores: Array, weights: Array) -> Array:
    """The interquartile mean under each row of weights; with equal weights, SciPy's 25% trimmed mean."""
    order = np.argsort(scores)
    cut = (len(scores) // 4) / len(scores)
    kept = np.diff(np.clip(np.cumsum(weights[:, order], axis=1), cut, 1 - cut), prepend=cut, axis=1)
    return kept @ scores[order] / kept.sum(axis=1)


class Bootstrap:
    """One experiment's scores on several tasks, with its seeds redrawn within each task.

    A redraw is a row of weights on the scores, and row 0 is the sample itself. Every task weighs the
    same, however many seeds it has.
    """

    def __init__(self, tasks: Sequence[Array], seed: int) -> None:
        random = np.random.default_rng(seed)
        self.tasks = tasks
        self.has_interval = all(len(scores) > 1 for scores in tasks)
        self.weights = [
            np.vstack([np.ones(n), random.multinomial(n, np.full(n, 1 / n), RESAMPLES)]) / n for n in map(len, tasks)
        ]

    def _pooled(self) -> tuple[Array, Array]:
        return np.concatenate(self.tasks), np.hstack(self.weights) / len(self.tasks)

    def iqm(self) -> Estimate:
        return Estimate(*map(float, _with_interval(_iqm(*self._pooled()), self.has_interval)))

    def profile(self, thresholds: Array) -> Array:
        """The share of runs above each threshold, and its interval, as three rows."""
        scores, weights = self._pooled()
        return _with_interval(weights @ (scores[:, None] > thresholds), self.has_interval)

    def improvement_over(self, other: Bootstrap) -> Estimate:
        """The chance that a run of this beats one of the other on a random task; a tie counts half."""
        chance = np.zeros(RESAMPLES + 1)
        for index, (ours, theirs) in enumerate(zip(self.tasks, other.tasks, strict=True)):
            wins = (np.sign(ours[:, None] - theirs) + 1) / 2
            chance += ((self.weights[index] @ wins) * other.weights[index]).sum(axis=1) / len(self.tasks)
        return Estimate(*map(float, _with_interval(chance, self.has_interval and other.has_interval)))


def _with_interval(rows: Array, has_interval: bool) -> Array:
    bounds = np.percentile(rows[1:], [2.5, 97.5], axis=0)
    return np.concatenate([rows[:1], bounds if has_interval else bounds * np.nan])
