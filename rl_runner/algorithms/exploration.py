"""Exploration schedules and action noise."""

import math
from typing import Any

import numpy as np

from rl_runner import rules
from rl_runner.envs.batch import Lanes
from rl_runner.ground.state import Stateful

SCHEDULE_RULES = {
    **rules.each(rules.NOT_NEGATIVE, "exploration.start exploration.end"),
    "exploration.schedule": rules.one_of("constant", "linear", "exponential"),
    "exploration.decay_steps": rules.COUNT,
}


def scheduled(options: Any, step: int) -> float:
    """Epsilon or the noise's scale at an absolute step."""
    if options.schedule == "constant":
        return float(options.start)
    progress = step / options.decay_steps
    remaining = max(1 - progress, 0) if options.schedule == "linear" else math.exp(-progress)
    return float(options.end + (options.start - options.end) * remaining)


class ActionNoise(Stateful):
    """Gaussian noise, or an Ornstein-Uhlenbeck process with a time step of 1 that restarts each episode."""

    def __init__(self, options: Any, shape: tuple[int, int], rng: np.random.Generator) -> None:
        self._options, self._rng = options, rng
        self.carried = np.zeros(shape)  # a row for each lane

    def perturb(self, action: np.ndarray, step: int, lanes: Lanes = 0) -> np.ndarray:
        noise = self._rng.normal(0, scheduled(self._options, step), action.shape)
        if self._options.noise == "ou":
            noise = self.carried[lanes] = (1 - self._options.ou_theta) * self.carried[lanes] + noise
        return action + noise
