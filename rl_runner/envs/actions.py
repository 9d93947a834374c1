"""An action space as plain data, and the wrapper that gives it bounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass
from functools import cached_property, reduce
from operator import getitem
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces

from rl_runner.envs.simulator import each_array
from rl_runner.errors import BadInput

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


def has_choices(space: Any) -> bool:
    return any(isinstance(part, _DISCRETE) for _, part in _walk(each_array(lambda part: part, space)))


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
