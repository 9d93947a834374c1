"""Observation scaling. Replay keeps raw observations; they are scaled on their way into a network."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_runner.envs.spaces import Adapter
from rl_runner.state import Stateful

_NO_LIMIT = float(np.finfo(np.float32).max)


class Normalizer(Stateful):
    """`clip((x - shift) * scale)`, where `observe` keeps shift and scale at the running mean and 1 / std.

    Columns beyond its size, which hold masks and images, pass through.
    """

    def __init__(self, size: int, limit: float = 10.0, raw_columns: int = 0) -> None:
        self._limit, self._scaled = limit, slice(0, size - raw_columns)
        self._size, self._held = size, False
        self.count = 0
        self.mean, self.squares = np.zeros(size), np.zeros(size)
        self.shift, self.scale = np.zeros(size, np.float32), np.ones(size, np.float32)
        self._tensors: tuple[Tensor, ...] = ()
        self._sent = False

    @property
    def limit(self) -> float:
        return self._limit

    def observe(self, x: np.ndarray) -> None:
        """Count one observation, or rows of them (Chan et al.'s pairwise update)."""
        x = x[..., : self._size]
        added, mean = (1, x) if x.ndim == 1 else (len(x), x.mean(0, dtype=np.float64))
        gap = mean - self.mean
        self.squares += gap * gap * (self.count * added / (self.count + added))
        if x.ndim > 1:
            self.squares += x.var(0, dtype=np.float64) * added
        self.count += added
        self.mean += gap * (added / self.count)
        if not self._held:
            self.refresh()

    def hold(self) -> None:
        """From now on the scaling changes only at `refresh`."""
        self._held = True

    def refresh(self) -> None:
        if self.count > 1:
            self.shift[self._scaled] = self.mean[self._scaled]
            self.scale[self._scaled] = (self.squares[self._scaled] / self.count + 1e-8) ** -0.5
            self._sent = False

    def array(self, x: np.ndarray) -> np.ndarray:
        if x.shape[-1] > self._size:
            return np.concatenate([self.array(x[..., : self._size]), x[..., self._size :]], -1)
        return np.minimum(np.maximum((x - self.shift) * self.scale, -self._limit), self._limit)

    def send(self, device: torch.device) -> None:
        """Bring the device's shift and scale up to date. They stay at one address, where a CUDA graph reads them."""
        if self._sent:
            return
        arrays = self.shift, self.scale
        self._tensors = self._tensors or tuple(torch.empty(len(a), dtype=torch.float32, device=device) for a in arrays)
        for tensor, array in zip(self._tensors, arrays, strict=True):
            tensor.copy_(torch.from_numpy(array), non_blocking=tensor.is_cuda)
        self._sent = True

    def tensor(self, x: Tensor) -> Tensor:
        if x.shape[-1] > self._size:
            return torch.cat([self.tensor(x[..., : self._size]), x[..., self._size :]], -1)
        self.send(x.device)
        return (x - self._tensors[0]).mul_(self._tensors[1]).clamp_(-self._limit, self._limit)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._sent = False


class BoundsNormalizer(Normalizer):
    """Maps the observation space's own bounds to [-1, 1], once and for all."""

    def __init__(self, adapter: Adapter) -> None:
        super().__init__(_size(adapter))
        low, high = (bound[: adapter.vector_dim] for bound in adapter.observation_bounds())
        self.shift[: len(low)] = (high + low) / 2
        self.scale[: len(low)] = 2 / np.where(high > low, high - low, 2)

    def observe(self, x: np.ndarray) -> None:
        pass


class DatasetNormalizer(Normalizer):
    """By the first rows that it observes, which are a dataset's, as in TD3+BC."""

    def __init__(self, adapter: Adapter) -> None:
        super().__init__(_size(adapter), _NO_LIMIT)
        self._scaled = slice(adapter.vector_dim)

    def observe(self, x: np.ndarray) -> None:
        if not self.count:
            self.count, rows = len(x), x[:, self._scaled]
            self.shift[self._scaled] = rows.mean(0, dtype=np.float64)
            self.scale[self._scaled] = 1 / (rows.std(0, dtype=np.float64) + 1e-3)

    def refresh(self) -> None:
        pass


def _size(adapter: Adapter) -> int:
    return adapter.vector_dim if adapter.images or adapter.mask else adapter.obs_dim


def make_normalizer(mode: bool | str, adapter: Adapter) -> Normalizer | None:
    """For `env.normalize_obs`. The absorbing indicator is left as it is."""
    if mode == "bounds":
        return BoundsNormalizer(adapter)
    if mode == "dataset":
        return DatasetNormalizer(adapter)
    limit = _NO_LIMIT if mode == "unclipped" else 10.0
    return Normalizer(_size(adapter), limit, raw_columns=_size(adapter) - adapter.vector_dim) if mode else None
