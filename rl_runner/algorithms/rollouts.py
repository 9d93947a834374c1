"""What is worked out over a whole rollout. Arrays have a row for each round, and a column for each environment."""

from __future__ import annotations

from typing import Any

import numpy as np

from rl_runner.algorithms.schedule import UpdateSchedule
from rl_runner.state import Stateful

_LARGEST_REWARD = 10.0


class RolloutSchedule(UpdateSchedule):
    def after_step(self, step: int, episode_return: float | None) -> int:
        options = self._options
        return 0 if step % options.rollout_steps else options.epochs * options.rollout_steps // options.batch_size


def running_sums(values: np.ndarray, keeps: np.ndarray, start: Any = 0.0) -> np.ndarray:
    """Down each column, `sum = value + keep * sum`."""
    sums = np.empty_like(values)
    for lane, total in enumerate(np.broadcast_to(start, values.shape[1]).tolist()):
        steps = zip(values[:, lane].tolist(), keeps[:, lane].tolist(), strict=True)
        sums[:, lane] = [total := value + keep * total for value, keep in steps]
    return sums


def advantages(errors: np.ndarray, ended: np.ndarray, decay: float) -> np.ndarray:
    """Generalised advantage estimates (Schulman et al. 2016, eq. 16), which stop at an episode's end."""
    return running_sums(errors[::-1], decay * ~ended[::-1])[::-1]


class RewardScale(Stateful):
    """Divides rewards by the deviation of all discounted returns so far."""

    def __init__(self, gamma: float, lanes: int) -> None:
        self._gamma = gamma
        self.running = np.zeros(lanes)
        self.count, self.mean, self.squares = 0, 0.0, 0.0

    def load_state_dict(self, state: dict[str, Any]) -> None:
        fresh = self.running
        super().load_state_dict(state)
        if len(self.running) != len(fresh):  # a warm start with another env.count
            self.running = fresh

    def __call__(self, rewards: np.ndarray, ended: np.ndarray) -> np.ndarray:
        keeps = self._gamma * np.vstack([np.ones_like(ended[:1]), ~ended[:-1]])
        returns = running_sums(rewards, keeps, self.running)
        self.running = returns[-1] * ~ended[-1]
        gap, before, self.count = float(returns.mean()) - self.mean, self.count, self.count + returns.size
        self.squares += returns.size * (float(returns.var()) + gap * gap * before / self.count)
        self.mean += gap * returns.size / self.count
        return (rewards / (self.squares / self.count + 1e-8) ** 0.5).clip(-_LARGEST_REWARD, _LARGEST_REWARD)
