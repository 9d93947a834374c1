"""Sums of rewards over time. Arrays have a row for each round, and a column for each lane."""

import math
from typing import Any

import numpy as np

from rl_runner.ground.state import Stateful

_LARGEST_REWARD = 10.0
_NEGLIGIBLE = 0.15  # share of a value
_ROOM = 1.25  # to improve on a value
_FADE = 0.05  # the latest episode's weight


def running_sums(values: np.ndarray, keeps: np.ndarray, start: Any = 0.0) -> np.ndarray:
    """Down each column, `sum = value + keep * sum`."""
    rounds: Any = zip(values, keeps, strict=True)
    if values.shape[1] == 1:  # Python's own numbers are quicker than arrays of one
        rounds, start = zip(values.ravel().tolist(), keeps.ravel().tolist(), strict=True), np.ravel(start)[0].item()
    return np.reshape([start := value + keep * start for value, keep in rounds], values.shape)


def advantages(errors: np.ndarray, ended: np.ndarray, decay: float) -> np.ndarray:
    """Generalised advantage estimates (Schulman et al. 2016, eq. 16), which stop at an episode's end."""
    return running_sums(errors[::-1], decay * ~ended[::-1])[::-1]


class _Returns(Stateful):
    """Each lane's discounted sum of rewards, and the deviation of all such sums so far."""

    def __init__(self, gamma: float, lanes: int) -> None:
        self._gamma = gamma
        self.running = np.zeros(lanes)
        self.count, self.mean, self.squares = 0, 0.0, 0.0

    def _note(self, sums: Any) -> None:
        self.count += np.size(sums)
        gap = sums - self.mean
        self.mean += float(gap.sum()) / self.count
        self.squares += float((gap * (sums - self.mean)).sum())

    def _deviation(self) -> float:
        return math.sqrt(self.squares / max(self.count, 1) + 1e-8)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        fresh = self.running
        super().load_state_dict(state)
        if np.shape(self.running) != fresh.shape:  # a warm start with another env.count
            self.running = fresh


class RewardScale(_Returns):
    """PPO's, which divides a whole rollout's rewards."""

    def __call__(self, rewards: np.ndarray, ended: np.ndarray, valid: Any = ...) -> np.ndarray:
        keeps = self._gamma * np.vstack([np.ones_like(ended[:1]), ~ended[:-1]])
        returns = running_sums(rewards, keeps, self.running)
        self.running = returns[-1] * ~ended[-1]
        self._note(returns[valid])
        # Rewards of one-step episodes can all lie many deviations from 0, and the clip must not make them alike.
        divisor = max(self._deviation(), 2 * abs(rewards[valid].mean()) / _LARGEST_REWARD)
        return (rewards / divisor).clip(-_LARGEST_REWARD, _LARGEST_REWARD)


class ReturnScale(_Returns):
    """What rewards are divided by, so that returns have a deviation of at most 1 and stay within `limit`."""

    added_state = ("best_reward", "above", "below")

    def __init__(self, gamma: float, limit: float, lanes: int = 1, fit_all: bool = True) -> None:
        super().__init__(gamma, lanes)
        self._limit, self._fit_all, self.largest = limit, fit_all, 0.0
        self.best_reward, self.above, self.below = -math.inf, 0.0, 0.0  # the last two: how far from 0 values must fit

    def observe(self, reward: Any, ended: Any, lanes: Any = 0) -> None:
        # As in the authors' code, an episode's last reward opens the next sum.
        self.running[lanes] = reward + self._gamma * self.running[lanes] * np.logical_not(ended)
        self._note(self.running[lanes])
        self.largest = max(self.largest, float(abs(self.running).max()))
        self.best_reward = max(self.best_reward, float(np.max(reward)))

    def count_episode(self, steps: int, total: float, terminated: bool) -> None:
        """Values go on past a time limit, where these returns end. The authors' tasks are too long for it to matter.

        Only the best values must fit. To hold a poor policy's too would make the atoms coarse, and slow learning.
        """
        is_cut_short = not terminated and self._gamma**steps > _NEGLIGIBLE
        horizon = is_cut_short / max(1 - self._gamma, 1e-3 / steps)
        self.above = max(self.above, _ROOM * horizon * total / steps)
        self.below += _FADE * (2 * horizon * max(-self.best_reward, 0) - self.below)

    def divisor(self) -> float:
        seen = self.largest if self._fit_all else _ROOM * abs(self.mean)
        return max(self._deviation(), max(seen, self.above, self.below) / self._limit)
