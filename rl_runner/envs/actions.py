"""An action space as plain data, and the wrappers that give it bounds or a mask."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import astuple, dataclass
from functools import cached_property, reduce
from operator import getitem
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces

from rl_runner.envs.simulator import each_array
from rl_runner.errors import BadInput, EnvFault

MASK_KEY = "action_mask"
MASK_NAMES = (MASK_KEY, "action_masks")
_MOST_COMBINATIONS = 512  # that are listed as one Discrete, which is exact for every algorithm
_DISCRETE = spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary
_UNBOUNDED = np.finfo(np.float32).max  # as some environments spell it

Place = tuple[str | int, ...]  # the keys that lead to a part of a Dict or Tuple


@dataclass(frozen=True)
class Actions:
    """A bounded Box, whole numbers from `low` to `high` in each dimension, or a Dict or Tuple of such parts.

    Parts are laid side by side in one flat row, the discrete ones first. A policy has an output for each combination of
    the discrete dimensions. If they are too many it has a branch for each dimension, side by side. Either way an inner
    action holds the columns of the outputs chosen, and then the continuous numbers.
    """

    discrete: bool  # in every dimension
    shape: list[int]
    dtype: str
    low: list[float]
    high: list[float]
    nesting: Any = None  # dicts and tuples, with a list of the fields above for each part

    @classmethod
    def of(cls, space: Space[Any]) -> Actions:
        if not isinstance(space, spaces.Dict | spaces.Tuple):
            return cls._of_part(space)
        nesting = each_array(lambda part: list(astuple(cls._of_part(part))), space)
        parts = sorted((cls(*fields) for _, fields in _walk(nesting)), key=lambda part: not part.discrete)
        if not parts:
            raise BadInput(f"The action space {space} is empty. Give it a Box or a Discrete.")
        low, high = [x for part in parts for x in part.low], [x for part in parts for x in part.high]
        discrete = all(part.discrete for part in parts)
        return cls(discrete, [len(low)], "int64" if discrete else "float64", low, high, nesting)

    @classmethod
    def _of_part(cls, space: Space[Any]) -> Actions:
        if (bounds := bounds_of(space)) is None:
            raise BadInput(
                f"{type(space).__name__} actions are not supported. Use Box, Discrete, MultiDiscrete, MultiBinary, "
                "Tuple or Dict, or convert them with env.wrappers."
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
    def parts(self) -> dict[Place, Actions]:
        """In the space's own order. A plain space is its only part."""
        return {place: Actions(*fields) for place, fields in _walk(self.nesting or list(astuple(self)))}

    @cached_property
    def columns(self) -> dict[Place, slice]:
        """Of each part in the flat row, in the row's order."""
        found, end = {}, 0
        for place, part in sorted(self.parts.items(), key=lambda item: not item[1].discrete):
            found[place] = slice(end, end := end + len(part.low))
        return found

    def flat(self, action: Any) -> np.ndarray:
        return np.concatenate([np.ravel(reduce(getitem, place, action)) for place in self.columns])

    def nested(self, values: Iterable[Any]) -> Any:
        """A value for each of `parts`, put together as in the space."""
        remaining = iter(values)
        return each_array(lambda _: next(remaining), self.nesting)

    def shaped(self, rows: np.ndarray) -> np.ndarray:
        """Flat rows in this part's own shape and type."""
        rows = rows.round() if np.dtype(self.dtype).kind in "biu" else rows
        return rows.astype(self.dtype).reshape(-1, *self.shape)

    @cached_property
    def counts(self) -> list[int]:
        """Of each discrete dimension's choices."""
        discrete = [part for part in self.parts.values() if part.discrete]
        return [int(high - low) + 1 for part in discrete for low, high in zip(part.low, part.high, strict=True)]

    @cached_property
    def branches(self) -> list[int]:
        """The number of outputs in each."""
        listed = self.counts and math.prod(self.counts) <= _MOST_COMBINATIONS
        return [math.prod(self.counts)] if listed else self.counts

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

    def entries(self, rows: np.ndarray) -> np.ndarray:
        """The entries of a mask that the choices in these flat rows need."""
        return (rows - self.low)[..., : len(self.counts)].astype(np.int64) + self.starts

    def from_columns(self, columns: np.ndarray) -> np.ndarray:
        entries = self.mask_entries[columns.astype(np.int64)].reshape(-1, len(self.counts))
        return entries - self.starts + np.array(self.low[: len(self.counts)], np.int64)

    def to_columns(self, rows: np.ndarray) -> np.ndarray:
        if len(self.branches) > 1:
            return self.entries(rows)
        return np.ravel_multi_index(tuple((self.entries(rows) - self.starts).T), self.counts)[:, None]


def each_space(change: Callable[[Any], Space[Any]], space: Any) -> Any:
    """Through Dicts and Tuples, in their own order."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, each_space(change, part)) for key, part in space.items()])
    return spaces.Tuple(each_space(change, p) for p in space) if isinstance(space, spaces.Tuple) else change(space)


def _walk(nesting: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    if isinstance(nesting, dict | tuple):
        for key, inner in nesting.items() if isinstance(nesting, dict) else enumerate(nesting):
            yield from _walk(inner, (*place, key))
    else:
        yield place, nesting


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
        self._bounds, space = bounds, env.action_space
        self.action_space = each_space(self._within, space)
        if self.action_space == space:
            raise BadInput(f"env.action_bounds replaces infinite bounds, but {space} has none. Drop it.")

    def _within(self, space: Any) -> Any:
        if not isinstance(space, spaces.Box) or max(-space.low.min(), space.high.max()) < _UNBOUNDED:
            return space
        try:
            low, high = (
                np.where(np.abs(own) < _UNBOUNDED, own, np.broadcast_to(given, space.shape)).astype(space.dtype)
                for own, given in zip((space.low, space.high), self._bounds, strict=True)
            )
            return spaces.Box(low, high, dtype=low.dtype.type)
        except ValueError as error:
            raise BadInput(f"env.action_bounds={self._bounds} does not fit {space}: {error}") from error


class Mask(spaces.MultiBinary):
    """1 for each legal choice, one dimension after another."""


def find_mask(env: gymnasium.Env, name: str) -> tuple[str, str] | None:
    """The convention and the name by which the environment offers its legal actions. It is reset to find out."""
    parts = _walk(each_array(lambda part: part, getattr(env, "action_space", None)))
    if name == "none" or not any(isinstance(part, _DISCRETE) for _, part in parts):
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
            given = each_array(lambda frames: frames[-1], given)
        # A last state needs no legal action, but its value must stay finite.
        mask = read_mask(np.zeros(sum(self._actions.counts)) if given is None and ended else given, self._actions)
        stuck = ~np.logical_or.reduceat(mask, self._actions.starts)
        if stuck.any() and not ended:
            raise EnvFault("the environment's action mask allows no action, yet the episode goes on")
        mask |= np.repeat(stuck, self._actions.counts)
        return {**(observation if self._is_dict else {"observation": observation}), self._key: mask}


def read_mask(given: Any, actions: Actions, batch: tuple[int, ...] = ()) -> np.ndarray:
    """From one array, one for each dimension, or one for each discrete part, nested as the actions are."""
    size = sum(actions.counts)
    try:
        mask = np.concatenate(_pieces(given, actions.nesting, batch), -1)
    except ValueError:
        mask = np.zeros(0)
    if mask.shape != (*batch, size) or not ((mask == 0) | (mask == 1)).all():
        raise EnvFault(f"an action mask must hold a 0 or 1 for each of the {size} choices, unlike {given!r}")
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
