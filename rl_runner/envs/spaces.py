"""The adapter between an environment's spaces and the flat vectors used inside.

Inside, observations are flat float32 vectors, continuous actions lie in [-1, 1] and discrete ones count
from 0. An action mask and then images come last in the vector. An adapter is plain data, so a saved policy
can carry it and needs no environment.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rl_runner.envs.action_adapter import ActionAdapter
from rl_runner.envs.actions import Actions, bounds_of, floats
from rl_runner.envs.images import MOST_CHANNELS, Image, is_image
from rl_runner.envs.masks import Mask
from rl_runner.errors import BadInput

_ROLES = ("", "mask", "image")  # in the order of their columns


@dataclass
class Leaf:
    """One array of a possibly nested observation, and its place in the flat vector."""

    path: list[str | int]
    shape: list[int]
    dtype: str
    offset: int
    low: list[float]  # an image has one of each for all its pixels
    high: list[float]
    one_hot: bool
    role: str = ""
    frames: int = 1
    channels_first: bool = False

    def __post_init__(self) -> None:
        self.name, self.dims = "/".join(map(str, self.path)) or "observation", tuple(self.shape)
        ranges = zip(self.low, self.high, strict=True) if self.one_hot else ()
        self.counts = [int(high - low) + 1 for low, high in ranges]  # of each entry's values, if `one_hot`
        self.size = sum(self.counts) or math.prod(self.shape)
        self.columns = slice(self.offset, self.offset + self.size)
        self.in_bytes = self.role == "image" and self.dtype in ("uint8", "bool")
        self.pixel_scale = np.float32(1 / 255 if self.in_bytes and self.high[0] == 255 else 1)

    @property
    def planes(self) -> tuple[int, int, int]:
        """An image's shape in the flat vector: the channels of all its frames, height and width."""
        frame = self.shape[self.frames > 1 :]
        height, width = frame[-2:] if self.channels_first else frame[:2]
        return self.size // (height * width), height, width

    def newest(self, stack: int) -> slice:
        """The columns of a vector's last frame, if it is a stack of this many."""
        frames = stack if self.dims[:1] == (stack,) and self.dims[1:] else 1
        return slice(self.columns.stop - self.size // frames, self.columns.stop)

    def pick(self, observation: Any) -> Any:
        for key in self.path:
            observation = observation[key]
        return observation

    def checked(self, stack: Any) -> Any:
        """A stack of values as an array, if each has this leaf's layout."""
        stack = stack if hasattr(stack, "__array_function__") else np.asarray(stack)
        if stack.shape[1:] != self.dims and not same_layout(stack.shape[1:], self.dims):
            raise ValueError(f"an observation has shape {stack.shape[1:]}, not {self.dims}")
        return stack

    def encode(self, values: np.ndarray) -> np.ndarray:
        """A stack of this leaf's values as rows of `size` columns."""
        rows = values.reshape(-1, math.prod(self.shape))
        if self.role == "image":
            return self._encode_images(rows)
        if not self.one_hot:
            return rows
        hot = np.hstack([rows[:, [i]] == self.low[i] + np.arange(count) for i, count in enumerate(self.counts)])
        if hot.sum() != rows.size:
            raise ValueError(f"a discrete observation lies outside {self.low} to {self.high}")
        return hot

    def _encode_images(self, rows: np.ndarray) -> np.ndarray:
        if self.in_bytes and rows.dtype.char not in "B?" and not np.array_equal(rows, rows.clip(0, 255).round()):
            raise ValueError(f"an image of {self.dtype} holds other values than whole numbers from 0 to 255")
        if not self.channels_first:
            pixels = math.prod(self.planes[1:])
            rows = rows.reshape(len(rows) * self.frames, pixels, -1).swapaxes(1, 2).reshape(len(rows), -1)
        return np.multiply(rows, self.pixel_scale, dtype=np.float32)

    def decode(self, rows: np.ndarray) -> np.ndarray:
        """The inverse of `encode`."""
        if self.one_hot:
            rows = np.stack([part.argmax(1) for part in np.split(rows, np.cumsum(self.counts)[:-1], 1)], 1) + self.low
        return rows.reshape(-1, *self.shape).astype(self.dtype)


class Adapter(ActionAdapter):
    """Converts observations on their way in and actions on their way out. A flat `obs` may be rows of them."""

    def __init__(self, leaves: list[Leaf], actions: Actions, absorbing: bool = False) -> None:
        super().__init__(actions)
        self.leaves, self.absorbing = leaves, absorbing
        # With absorbing states the last column is their indicator, 0 in every real observation.
        self.obs_dim = sum(leaf.size for leaf in leaves) + absorbing
        self.images = [leaf for leaf in leaves if leaf.role == "image"]
        self.mask = next((leaf for leaf in leaves if leaf.role == "mask"), None)
        self.vector_dim = sum(leaf.size for leaf in leaves if not leaf.role)  # the columns before those of both
        already_flat = len(leaves) == 1 and not (leaves[0].path or leaves[0].one_hot or leaves[0].role or absorbing)
        self.flat_shape = (self.obs_dim,) if already_flat else None

    @classmethod
    def from_spaces(cls, observations: Space[Any], actions: Space[Any], absorbing: bool = False) -> Adapter:
        leaves: list[Leaf] = []
        for leaf in sorted(_leaves(observations, []), key=lambda leaf: _ROLES.index(leaf.role)):
            leaves.append(replace(leaf, offset=leaves[-1].columns.stop if leaves else 0))
        return cls(leaves, Actions.of(actions), absorbing)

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

    @property
    def layout(self) -> str:
        """In words, all that a network's shape depends on."""
        parts = []
        for leaf in self.leaves:
            kind = f"of {' x '.join(map(str, leaf.counts))} values" if leaf.one_hot else f"of shape {leaf.dims}"
            kind += f" ({leaf.role})" * bool(leaf.role)
            parts.append(f"'{leaf.name}' {kind}" if leaf.path else kind)
        return f"observations {', '.join(parts)} and {self.action_layout}"

    def entry_name(self, column: int) -> str:
        leaf = next(leaf for leaf in self.leaves if column < leaf.columns.stop)
        shape = leaf.planes if leaf.role == "image" else leaf.dims
        return f"{leaf.name}{[int(index) for index in np.unravel_index(column - leaf.offset, shape)]}"

    def seen_by(self, keys: Sequence[str] | None) -> tuple[Adapter, list[int]]:
        """The adapter of only these keys of a Dict observation, with any mask, and its columns among this one's."""
        leaves, columns = list[Leaf](), list[int]()
        for leaf in self.leaves:
            if keys is None or leaf.role == "mask" or any(f"{leaf.name}/".startswith(f"{key}/") for key in keys):
                leaves.append(replace(leaf, offset=len(columns)))
                columns += range(leaf.offset, leaf.columns.stop)
        return Adapter(leaves, self.actions, self.absorbing), columns + [self.obs_dim - 1] * self.absorbing

    def observation(self, raw: Any) -> np.ndarray:
        """A new flat vector: environments may reuse their own array."""
        if type(raw) is np.ndarray and raw.shape == self.flat_shape:
            return raw.astype(np.float32)
        flat = np.zeros(self.obs_dim, np.float32)
        for leaf in self.leaves:
            value = leaf.pick(raw)
            is_ready = not (leaf.one_hot or leaf.role == "image") and getattr(value, "shape", None) == (leaf.size,)
            flat[leaf.columns] = value if is_ready else leaf.encode(leaf.checked(np.asarray(value)[None]))
        return flat

    def observations(self, raw: Any) -> np.ndarray:
        """Rows from a stack of observations, nested like one of them with the stack inside each leaf."""
        parts = [leaf.encode(leaf.checked(leaf.pick(raw))) for leaf in self.leaves]
        if self.absorbing:
            parts.append(np.zeros((len(parts[0]), 1), np.float32))
        return np.concatenate(parts, axis=1, dtype=np.float32, casting="unsafe")

    def legal(self, obs: np.ndarray) -> np.ndarray:
        """For each of the outputs that are choices, whether the mask allows it."""
        if self.mask is None:
            return np.ones((*obs.shape[:-1], self.choice_dim), bool)
        return np.asarray(obs[..., self.mask.columns][..., self.actions.mask_entries].all(-1))

    def random_action(self, rng: np.random.Generator, obs: np.ndarray) -> Any:
        """Uniform among the legal ones."""
        if self.discrete:
            return self._random_choice(rng, obs)
        numbers = rng.uniform(-1, 1, (*obs.shape[:-1], len(self._low)))
        return self.mixed_action(self._random_choice(rng, obs), numbers) if self.mixed else numbers

    def _random_choice(self, rng: np.random.Generator, obs: np.ndarray) -> Any:
        rows = obs.shape[:-1]
        if self.mask is None and not self.branched:
            return rng.integers(self.choice_dim, size=rows or None)
        return self.best_action(np.where(self.legal(obs), rng.random((*rows, self.choice_dim)), -1))

    def observation_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.zeros(self.obs_dim), np.ones(self.obs_dim)
        for leaf in self.leaves:
            if not (leaf.one_hot or leaf.role):
                low[leaf.columns], high[leaf.columns] = leaf.low, leaf.high
        return low, high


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


def _leaves(space: Space[Any], path: list[str | int]) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces, key=str):
            yield from _leaves(space[key], [*path, key])
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from _leaves(part, [*path, index])
    elif (bounds := bounds_of(space)) is None:
        place = f" (at '{'/'.join(map(str, path))}', which FilterObservation can drop)" if path else ""
        raise BadInput(
            f"{type(space).__name__} observations are not supported{place}. Use Box, Discrete, MultiDiscrete, "
            "MultiBinary, Tuple or Dict, or convert them with env.wrappers."
        )
    else:
        shape, (low, high) = [int(length) for length in space.shape or ()], bounds
        if is_image(space):
            yield Leaf(path, shape, str(space.dtype), 0, floats(low.min()), floats(high.max()), False, *_image(space))
        else:
            one_hot, role = isinstance(space, spaces.Discrete | spaces.MultiDiscrete), "mask" * isinstance(space, Mask)
            yield Leaf(path, shape, str(space.dtype), 0, floats(low), floats(high), one_hot, role)


def _image(space: Any) -> tuple[str, int, bool]:
    told, shape = isinstance(space, Image), space.shape
    frames = space.frames if told else shape[0] if len(shape) == 4 else 1
    if len(shape) - (frames > 1) > 3:
        raise BadInput(f"An image of shape {shape} has too many axes. Reshape it with env.wrappers.")
    if not told and len(shape) > 2 and shape[-1] > MOST_CHANNELS >= shape[-3]:
        raise BadInput(
            f"An image of shape {shape} may have its channels first. Say so with env.channels=first, or last."
        )
    return "image", frames, told and space.channels_first
