"""Wrappers that `env.wrappers` and `env.train_wrappers` know by name, besides Gymnasium's own."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np

__all__ = ["SparseReward"]


class SparseReward(gymnasium.Wrapper):
    """Reward 1 on termination, such as MountainCar's flag, and 0 elsewhere."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, float(terminated), terminated, truncated, info


class ActionRepeat(gymnasium.Wrapper):
    """`env.action_repeat`: holds each action, and sums the rewards."""

    def __init__(self, env: gymnasium.Env, steps: int) -> None:
        super().__init__(env)
        self.steps = steps

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self.steps):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(np.asarray(reward).item())
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info
