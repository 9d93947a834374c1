"""Finds an environment's action mask, and makes it part of the observation."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rl_runner.envs.actions import Actions, has_choices
from rl_runner.envs.simulator import each_array, has_moved_on
from rl_runner.errors import EnvFault

MASK_KEY = "action_mask"
MASK_NAMES = (MASK_KEY, "action_masks")
_GOALS = ("achieved_goal", "desired_goal")


class Mask(spaces.MultiBinary):
    """1 for each legal choice, one dimension after another."""


def find_mask(env: gymnasium.Env, name: str) -> tuple[str, str] | None:
    """The convention and the name by which the environment offers its legal actions. It is reset to find out."""
    if name == "none" or not has_choices(getattr(env, "action_space", None)):
        return None
    try:
        info = dict(env.reset(seed=0)[1] or {})
    except Exception:  # the probe says what is wrong with it
        return None
    for key in MASK_NAMES if name == "auto" else (name,):
        if isinstance(env.observation_space, spaces.Dict) and key in env.observation_space.spaces:
            return "observation", key
        if key in info:
            return "info", key
        if env.has_wrapper_attr(key) and env.get_wrapper_attr(key) is not None:
            return "attribute", key
    return None


def offered_mask(env: gymnasium.Env, convention: str, name: str, observation: Any, info: Any) -> Any:
    if convention != "attribute":
        return (info if convention == "info" else observation).get(name)
    return given() if callable(given := env.get_wrapper_attr(name)) else given


class WithMask(gymnasium.Wrapper):
    """Makes the mask an entry of a Dict observation, with which it then travels everywhere."""

    lost_last_observations = False
    _latest: dict[str, Any]

    def __init__(self, env: gymnasium.Env, convention: str, name: str, stacked: bool) -> None:
        super().__init__(env)
        self._stacked = stacked
        self._actions, self._convention, self._name = Actions.of(env.action_space), convention, name
        self._key = name if convention == "observation" else MASK_KEY
        self._is_dict = isinstance(space := env.observation_space, spaces.Dict)
        parts = space.spaces if isinstance(space, spaces.Dict) else {"observation": space}
        self.observation_space = spaces.Dict({**parts, self._key: Mask(sum(self._actions.counts))})

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._with_mask(observation, info), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._with_mask(observation, info, terminated, truncated), reward, terminated, truncated, info

    def _with_mask(self, observation: Any, info: Any, terminated: bool = False, truncated: bool = False) -> Any:
        given, ended = offered_mask(self.env, self._convention, self._name, observation, info), terminated or truncated
        if self._stacked and self._convention == "observation":
            given = each_array(lambda frames: frames[-1], given)
        is_unknown = ended and (given is None or has_moved_on(self.env, self._convention))
        mask = read_mask(np.zeros(sum(self._actions.counts)) if is_unknown else given, self._actions)
        stuck = ~np.logical_or.reduceat(mask, self._actions.starts)
        if stuck.any() and not terminated:
            if not truncated:
                raise EnvFault("the environment's action mask allows no action, yet the episode goes on")
            # A target would take the best of actions that may be forbidden there, and so were never trained.
            self.lost_last_observations = True
            # The goals stay true, since they explain the step's reward.
            return self._latest | {key: observation[key] for key in self._latest.keys() & _GOALS}
        mask |= np.repeat(stuck, self._actions.counts)  # a terminal state's value must stay finite
        self._latest = deepcopy({**(observation if self._is_dict else {"observation": observation}), self._key: mask})
        return self._latest


def read_mask(given: Any, actions: Actions, batch: tuple[int, ...] = ()) -> np.ndarray:
    """From one array, one for each dimension, or one for each discrete part, nested as the actions are."""
    size = sum(actions.counts)
    try:
        mask = np.concatenate(_pieces(given, actions.nesting, batch), -1)
    except ValueError:
        mask = np.zeros(0)
    if mask.shape != (*batch, size) or not ((mask == 0) | (mask == 1)).all():
        raise EnvFault(f"a mask needs a 0 or 1 for each of the {size} choices, or env.action_mask=none. Got {given!r}")
    return mask.astype(np.int8)


def _pieces(given: Any, nesting: Any, batch: tuple[int, ...]) -> list[np.ndarray]:
    if isinstance(given, Mapping) and isinstance(nesting, dict):
        return [piece for key, inner in nesting.items() for piece in _pieces(given.get(key), inner, batch)]
    if isinstance(given, tuple | list) and not all(map(np.isscalar, given)):
        inner = nesting if isinstance(nesting, tuple) and len(nesting) == len(given) else [None] * len(given)
        return [piece for pair in zip(given, inner, strict=True) for piece in _pieces(*pair, batch)]
    if given is None:  # as for a continuous part
        return []
    piece = np.asarray(given) if batch else np.ravel(given)
    if isinstance(nesting, list) and piece.shape != (*batch, sum(Actions(*nesting).counts)):
        raise ValueError
    return [piece]
