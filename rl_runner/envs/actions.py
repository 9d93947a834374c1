"""An action space as plain data, and the wrappers that give it bounds or a mask."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces

from rl_runner.errors import BadInput, EnvFault

MASK_KEY = "action_mask"
MASK_NAMES = (MASK_KEY, "action_masks")
_MOST_COMBINATIONS = 512  # that are listed as one Discrete, which is exact for every algorithm
_UNBOUNDED = np.finfo(np.float32).max  # as some environments spell it


@dataclass(frozen=True)
class Actions:
    """A bounded Box, or whole numbers from `low` to `high` in each dimension.

    A discrete policy has an output for each combination of those. If they are too many it has a branch for each
    dimension, side by side. Either way an inner action holds the columns of the outputs chosen.
    """

    discrete: bool
    shape: list[int]
    dtype: str
    low: list[float]
    high: list[float]

    @classmethod
    def of(cls, space: Space[Any]) -> Actions:
        if (bounds := bounds_of(space)) is None:
            raise BadInput(
                f"{type(space).__name__} actions are not supported. Use Box, Discrete, MultiDiscrete or MultiBinary, "
                "or convert them with env.wrappers."
            )
        low, high = bounds
        if max(np.abs(low).max(), np.abs(high).max()) >= _UNBOUNDED:
            raise BadInput(
                f"The actions are unbounded ({space}). Say what range the policy should use, as in "
                "env.action_bounds=[-1,1]."
            )
        dtype = "int64" if isinstance(space, spaces.Discrete) else str(space.dtype)
        return cls(not isinstance(space, spaces.Box), list(space.shape or ()), dtype, floats(low), floats(high))

    @cached_property
    def counts(self) -> list[int]:
        """Of each discrete dimension's choices."""
        return [int(high - low) + 1 for low, high in zip(self.low, self.high, strict=True)]

    @cached_property
    def branches(self) -> list[int]:
        """The number of outputs in each."""
        return [math.prod(self.counts)] if math.prod(self.counts) <= _MOST_COMBINATIONS else self.counts

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each dimension begins, in a mask or among branched outputs."""
        return np.cumsum([0, *self.counts[:-1]])

    @cached_property
    def mask_entries(self) -> np.ndarray:
        """A row for each output, with the entries of a mask that must all allow it."""
        if len(self.branches) > 1:
            return np.arange(sum(self.counts))[:, None]
        return np.indices(self.counts).reshape(len(self.counts), -1).T + self.starts

    def from_columns(self, rows: np.ndarray) -> np.ndarray:
        entries = self.mask_entries[rows.astype(np.int64)].reshape(-1, len(self.counts))
        return (entries - self.starts + np.array(self.low)).astype(self.dtype).reshape(-1, *self.shape)

    def to_columns(self, rows: np.ndarray) -> np.ndarray:
        choices = (rows - self.low).astype(np.int64)
        if len(self.branches) > 1:
            return choices + self.starts
        return np.ravel_multi_index(tuple(choices.T), self.counts)[:, None]


def bounds_of(space: Space[Any]) -> tuple[Any, Any] | None:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape), np.ones(space.shape)
    if isinstance(space, spaces.Discrete):
        return space.start, space.start + space.n - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    return None


def floats(values: Any) -> list[float]:
    return [float(value) for value in np.ravel(values)]


class Bounded(gymnasium.Wrapper):
    """The user's bounds in place of the infinite ones."""

    def __init__(self, env: gymnasium.Env, bounds: list[Any]) -> None:
        super().__init__(env)
        space: Any = env.action_space
        if not isinstance(space, spaces.Box) or max(-space.low.min(), space.high.max()) < _UNBOUNDED:
            raise BadInput(f"env.action_bounds replaces infinite bounds, but {space} has none. Drop it.")
        try:
            low, high = (
                np.where(np.abs(own) < _UNBOUNDED, own, np.broadcast_to(given, space.shape)).astype(space.dtype)
                for own, given in zip((space.low, space.high), bounds, strict=True)
            )
            self.action_space = spaces.Box(low, high, dtype=low.dtype.type)
        except ValueError as error:
            raise BadInput(f"env.action_bounds={bounds} does not fit {space}: {error}") from error


class Mask(spaces.MultiBinary):
    """1 for each legal choice, one dimension after another."""


def find_mask(env: gymnasium.Env, name: str) -> tuple[str, str] | None:
    """The convention and the name by which the environment offers its legal actions. It is reset to find out."""
    space = getattr(env, "action_space", None)
    if name == "none" or not isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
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


class Masked(gymnasium.Wrapper):
    """Makes the mask an entry of a Dict observation, with which it then travels everywhere."""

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
        return self._with_mask(observation, info, ended=False), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._with_mask(observation, info, terminated or truncated), reward, terminated, truncated, info

    def _with_mask(self, observation: Any, info: Any, ended: bool) -> dict[str, Any]:
        given = offered_mask(self.env, self._convention, self._name, observation, info)
        if self._stacked and self._convention == "observation":
            given = given[-1]
        # A last state needs no legal action, but its value must stay finite.
        mask = read_mask(np.zeros(sum(self._actions.counts)) if given is None and ended else given, self._actions)
        stuck = ~np.logical_or.reduceat(mask, self._actions.starts)
        if stuck.any() and not ended:
            raise EnvFault("the environment's action mask allows no action, yet the episode goes on")
        mask |= np.repeat(stuck, self._actions.counts)
        return {**(observation if self._is_dict else {"observation": observation}), self._key: mask}


def read_mask(given: Any, actions: Actions) -> np.ndarray:
    """From one array, or one for each dimension."""
    size, nested = sum(actions.counts), isinstance(given, tuple | list) and np.ndim(given[:1]) > 1
    mask = np.concatenate([np.ravel(part) for part in given]) if nested else np.ravel(given)
    if isinstance(given, Mapping) or len(mask) != size or not ((mask == 0) | (mask == 1)).all():
        raise EnvFault(f"an action mask must hold a 0 or 1 for each of the {size} choices, unlike {given!r}")
    return mask.astype(np.int8)
