"""Wrappers that `env.wrappers` and `env.train_wrappers` know by name, besides Gymnasium's own."""

import copy
from typing import Any

import gymnasium
import numpy as np

from rl_runner.envs.actions import Actions
from rl_runner.envs.masks import offered_mask, read_mask

__all__ = ["Hide", "SparseReward"]


class SparseReward(gymnasium.Wrapper):
    """Reward 1 on termination, such as MountainCar's flag, and 0 elsewhere."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, float(terminated), terminated, truncated, info


class Hide(gymnasium.wrappers.TransformObservation):
    """Leaves these entries out of a vector, such as the velocities, so that the task needs memory."""

    def __init__(self, env: gymnasium.Env, entries: list[int]) -> None:
        space: Any = env.observation_space
        low, high = np.delete(space.low, entries), np.delete(space.high, entries)
        super().__init__(env, lambda obs: np.delete(obs, entries), gymnasium.spaces.Box(low, high, dtype=space.dtype))


class ActionRepeat(gymnasium.Wrapper):
    """`env.action_repeat`: holds each action for as long as any mask allows it, and sums the rewards."""

    keeps_success = False  # of any of those steps

    def __init__(self, env: gymnasium.Env, steps: int, mask: tuple[str, str] | None = None) -> None:
        super().__init__(env)
        self.steps, self.held_to = steps, mask
        self._actions = Actions.of(env.action_space) if mask else None

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total, succeeded = 0.0, dict[str, Any]()
        for _ in range(self.steps):
            observation, reward, terminated, truncated, info = self.env.step(copy.deepcopy(action))  # it may change it
            total += float(np.asarray(reward).item())
            if self.keeps_success:
                succeeded |= {key: info[key] for key in ("success", "is_success") if np.any(info.get(key))}
            if terminated or truncated or self._is_forbidden(action, observation, info):
                break
        return observation, total, terminated, truncated, info | succeeded

    def _is_forbidden(self, action: Any, observation: Any, info: Any) -> bool:
        if self.held_to is None or (actions := self._actions) is None:
            return False
        mask = read_mask(offered_mask(self.env, *self.held_to, observation, info), actions)
        return not mask[actions.entries(actions.flat(action))].all()
