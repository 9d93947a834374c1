"""Observation scaling. Replay keeps raw observations; they are scaled on their way into a network."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_runner.envs.spaces import Adapter
from rl_runner.state import Stateful


class Normalizer(Stateful):
    """`clip((x - shift) * scale)`, where `observe` keeps shift and scale at the running mean and 1 / std."""

    def __init__(self, size: int, limit: float = 10.0, raw_columns: int = 0) -> None:
        self._limit, self._scaled = limit, slice(0, size - raw_columns)
        self.count = 0
        self.mean, self.squares = np.zeros(size), np.zeros(size)
        self.shift, self.scale = np.zeros(size, np.float32), np.ones(size, np.float32)
        self._tensors: tuple[Tensor, Tensor] | None = None

    @property
    def limit(self) -> float:
        return self._limit

    def observe(self, x: np.ndarray) -> None:
        """Count one observation, or rows of them (Chan et al.'s pairwise update)."""
        added, mean = (1, x) if x.ndim == 1 else (len(x), x.mean(0, dtype=np.float64))
        gap = mean - self.mean
        self.squares += gap * gap * (self.count * added / (self.count + added))
        if x.ndim > 1:
            self.squares += x.var(0, dtype=np.float64) * added
        self.count += added
        self.mean += gap * (added / self.count)
        if self.count > 1:
            self.shift[self._scaled] = self.mean[self._scaled]
            self.scale[self._scaled] = (self.squares[self._scaled] / self.count + 1e-8) ** -0.5
            self._tensors = None

    def array(self, x: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum((x - self.shift) * self.scale, -self._limit), self._limit)

    def tensor(self, x: Tensor) -> Tensor:
        if self._tensors is None:
            shift, scale = (torch.from_numpy(a).to(x.device, non_blocking=True) for a in (self.shift, self.scale))
            self._tensors = shift, scale
        return (x - self._tensors[0]).mul_(self._tensors[1]).clamp_(-self._limit, self._limit)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._tensors = None


class BoundsNormalizer(Normalizer):
    """Maps the observation space's own bounds to [-1, 1], once and for all."""

    def __init__(self, adapter: Adapter) -> None:
        super().__init__(adapter.obs_dim)
        low, high = (bound[: adapter.obs_dim - adapter.absorbing] for bound in adapter.observation_bounds())
        self.shift[: len(low)] = (high + low) / 2
        self.scale[: len(low)] = 2 / np.where(high > low, high - low, 2)

    def observe(self, x: np.ndarray) -> None:
        pass


def make_normalizer(mode: bool | str, adapter: Adapter) -> Normalizer | None:
    """For `env.normalize_obs`. The absorbing indicator is left as it is."""
    if mode == "bounds":
        return BoundsNormalizer(adapter)
    return Normalizer(adapter.obs_dim, raw_columns=adapter.absorbing) if mode else None
