"""Wrappers that `env.wrappers` and `env.train_wrappers` know by name, besides Gymnasium's own."""

from __future__ import annotations

from typing import Any

import gymnasium

__all__ = ["SparseReward"]


class SparseReward(gymnasium.Wrapper):
    """Reward 1 on termination, such as MountainCar's flag, and 0 elsewhere."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, float(terminated), terminated, truncated, info
