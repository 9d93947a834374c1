"""The adapter between an environment's spaces and the flat vectors used inside.

Inside, observations are flat float32 vectors, continuous actions lie in [-1, 1] and discrete ones count
from 0. An adapter is plain data, so a saved policy can carry it and needs no environment.
"""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rl_runner.errors import BadInput

_IMAGE_SIZE = 4096


@dataclass(frozen=True)
class Leaf:
    """One array of a possibly nested observation, and its place in the flat vector."""

    path: list[str | int]
    shape: list[int]
    dtype: str
    offset: int
    low: list[float]
    high: list[float]
    one_hot: bool

    @cached_property
    def size(self) -> int:
        if self.one_hot:
            return sum(int(high - low) + 1 for low, high in zip(self.low, self.high, strict=True))
        return math.prod(self.shape)

    @cached_property
    def columns(self) -> slice:
        return slice(self.offset, self.offset + self.size)

    @cached_property
    def dims(self) -> tuple[int, ...]:
        return tuple(self.shape)

    def pick(self, observation: Any) -> Any:
        for key in self.path:
            observation = observation[key]
        return observation

    def encode(self, values: Any) -> np.ndarray:
        """A stack of this leaf's values as rows of `size` columns."""
        rows = np.asarray(values).reshape(-1, math.prod(self.shape))
        if not self.one_hot:
            return rows
        choices = [np.arange(low, high + 1) for low, high in zip(self.low, self.high, strict=True)]
        hot = np.hstack([rows[:, [i]] == choice for i, choice in enumerate(choices)])
        if hot.sum() != rows.size:
            raise ValueError(f"a discrete observation lies outside {self.low} to {self.high}")
        return hot

    def decode(self, rows: np.ndarray) -> np.ndarray:
        """The inverse of `encode`."""
        if self.one_hot:
            ends = np.cumsum(np.subtract(self.high, self.low) + 1).astype(int)
            rows = np.stack([part.argmax(1) for part in np.split(rows, ends[:-1], axis=1)], axis=1) + self.low
        return rows.reshape(-1, *self.shape).astype(self.dtype)


@dataclass(frozen=True)
class Actions:
    """A bounded Box, or the whole numbers from `low[0]` to `high[0]`."""

    discrete: bool
    shape: list[int]
    dtype: str
    low: list[float]
    high: list[float]


class Adapter:
    """Converts observations on their way in and actions on their way out."""

    def __init__(self, leaves: list[Leaf], actions: Actions, absorbing: bool = False) -> None:
        self.leaves, self.actions, self.absorbing = leaves, actions, absorbing
        self.discrete = actions.discrete
        # With absorbing states the last column is their indicator, 0 in every real observation.
        self.obs_dim = sum(leaf.size for leaf in leaves) + absorbing
        # The number of choices, or of continuous dimensions.
        self.action_dim = int(actions.high[0] - actions.low[0]) + 1 if self.discrete else len(actions.low)
        self._low, self._high = np.array(actions.low), np.array(actions.high)
        self.action_centre, self.action_radius = (self._high + self._low) / 2, (self._high - self._low) / 2
        already_flat = len(leaves) == 1 and not (leaves[0].path or leaves[0].one_hot or absorbing)
        self._flat_shape = (self.obs_dim,) if already_flat else None
        self._whole_actions = np.dtype(actions.dtype).kind in "iu"

    @classmethod
    def from_spaces(cls, observations: Space[Any], actions: Space[Any], absorbing: bool = False) -> Adapter:
        leaves: list[Leaf] = []
        _collect_leaves(observations, [], leaves)
        return cls(leaves, _describe_actions(actions), absorbing)

    @classmethod
    def of(cls, env: Any, env_id: str, absorbing: bool = False) -> Adapter:
        for name in ("observation_space", "action_space"):
            _require_space(getattr(env, name, None), name, env_id)
        return cls.from_spaces(env.observation_space, env.action_space, absorbing)

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Adapter:
        leaves = [Leaf(**leaf) for leaf in description["leaves"]]
        return cls(leaves, Actions(**description["actions"]), description["absorbing"])

    def describe(self) -> dict[str, Any]:
        leaves = [asdict(leaf) for leaf in self.leaves]
        return {"leaves": leaves, "actions": asdict(self.actions), "absorbing": self.absorbing}

    def observation(self, raw: Any) -> np.ndarray:
        """A new flat vector: environments may reuse their own array."""
        if type(raw) is np.ndarray and raw.shape == self._flat_shape:
            return raw.astype(np.float32)
        flat = np.zeros(self.obs_dim, np.float32)
        for leaf in self.leaves:
            value = leaf.pick(raw)
            if leaf.one_hot or getattr(value, "shape", None) != (leaf.size,):
                value = np.asarray(value)
                if value.shape != leaf.dims and not same_layout(value.shape, leaf.dims):
                    raise ValueError(f"an observation has shape {value.shape}, not {leaf.dims}")
                value = leaf.encode(value).reshape(leaf.size)
            flat[leaf.columns] = value
        return flat

    def observations(self, raw: Any) -> np.ndarray:
        """Rows from a stack of observations, nested like one of them with the stack inside each leaf."""
        parts = [leaf.encode(leaf.pick(raw)) for leaf in self.leaves]
        if self.absorbing:
            parts.append(np.zeros((len(parts[0]), 1), np.float32))
        return np.concatenate(parts, axis=1, dtype=np.float32, casting="unsafe")

    def observation_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.zeros(self.obs_dim), np.ones(self.obs_dim)
        for leaf in self.leaves:
            if not leaf.one_hot:
                low[leaf.columns], high[leaf.columns] = leaf.low, leaf.high
        return low, high

    def env_action(self, action: Any) -> Any:
        if self.discrete:
            return int(action) + int(self.actions.low[0])
        scaled = self.action_centre + self.action_radius * action
        scaled = np.minimum(np.maximum(scaled, self._low), self._high)
        if self._whole_actions:
            scaled = scaled.round()
        return scaled.astype(self.actions.dtype).reshape(self.actions.shape)

    def inner_actions(self, raw: np.ndarray) -> np.ndarray:
        """Float32 rows from a stack of the environment's actions, which must lie within its bounds."""
        rows = np.asarray(raw, np.float64).reshape(len(raw), -1)
        if self.discrete:
            return (rows - self._low).astype(np.float32)
        radius = np.where(self.action_radius > 0, self.action_radius, 1)
        return ((rows - self.action_centre) / radius).astype(np.float32)


def same_layout(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Whether two shapes put values in the same columns: equal but for axes of length 1, or one flattened."""
    axes = [[length for length in shape if length != 1] for shape in (first, second)]
    return math.prod(first) == math.prod(second) and (axes[0] == axes[1] or min(map(len, axes)) == 1)


def _require_space(space: Any, name: str, env_id: str) -> None:
    if type(space).__module__.startswith("gym."):
        raise BadInput(
            f"The {name} of {env_id} is the old gym package's, not Gymnasium's. Write `import gymnasium as gym` "
            "and `from gymnasium import spaces`, and follow Gymnasium's reset() and step()."
        )
    if not isinstance(space, Space):
        found = f"has no {name}" if space is None else f"has {space!r} as its {name}, which is not a space"
        raise BadInput(
            f"{env_id} {found}. In __init__, set self.{name} to a gymnasium.spaces.Box, Discrete or the like."
        )


def _collect_leaves(space: Space[Any], path: list[str | int], leaves: list[Leaf]) -> None:
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces, key=str):
            _collect_leaves(space[key], [*path, key], leaves)
        return
    if isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            _collect_leaves(part, [*path, index], leaves)
        return
    low: Any
    high: Any
    if isinstance(space, spaces.Box):
        _refuse_image(space)
        low, high = space.low, space.high
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    elif isinstance(space, spaces.Discrete):
        low, high = space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    else:
        raise BadInput(
            f"{type(space).__name__} observations are not supported. Use Box, Discrete, MultiDiscrete, "
            "MultiBinary, Tuple or Dict, or convert them with env.wrappers."
        )
    offset = leaves[-1].columns.stop if leaves else 0
    one_hot = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    shape = [int(length) for length in space.shape or ()]
    leaves.append(Leaf(path, shape, str(space.dtype), offset, _floats(low), _floats(high), one_hot))


def _refuse_image(space: spaces.Box) -> None:
    pixels = space.dtype == np.uint8 and space.high.max() == 255
    if len(space.shape) >= 2 and (pixels or math.prod(space.shape) >= _IMAGE_SIZE):
        raise BadInput(
            f"Image observations are not supported (shape {space.shape}, {space.dtype}). "
            "Use the task's state observations, or reduce the image to a vector with env.wrappers."
        )


def _describe_actions(space: Space[Any]) -> Actions:
    if isinstance(space, spaces.Discrete):
        return Actions(True, [], "int64", _floats(space.start), _floats(space.start + space.n - 1))
    if not isinstance(space, spaces.Box):
        raise BadInput(
            f"{type(space).__name__} actions are not supported. Use Box or Discrete, or convert them with env.wrappers."
        )
    # Some environments spell "unbounded" as the largest float32.
    if max(np.abs(space.low).max(), np.abs(space.high).max()) >= np.finfo(np.float32).max:
        raise BadInput(
            f"The actions are unbounded ({space}). Give the action space finite bounds, "
            "in the environment or with env.wrappers."
        )
    return Actions(False, list(space.shape), str(space.dtype), _floats(space.low), _floats(space.high))


def _floats(values: Any) -> list[float]:
    return [float(value) for value in np.ravel(values)]
