"""Observation scaling. Replay keeps raw observations; they are scaled on their way into a network."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_runner.config.tree import Config
from rl_runner.envs.goals import goal_leaves
from rl_runner.envs.spaces import Adapter
from rl_runner.ground.state import Stateful

_NO_LIMIT = float(np.finfo(np.float32).max)
_GOAL_REACH = 3.0  # the most that HER's new goals come to once they are scaled, as a root mean square


def _unless_constant(scale: Any, mean: Any, variance: Any) -> Any:
    """An input that has varied by no more than float32 rounds has no deviation to go by, and noise must not grow."""
    constant = variance <= (2e-7 * mean) ** 2
    return np.where(constant, 1 / np.maximum(abs(mean), 1), scale) if constant.any() else scale


class Normalizer(Stateful):
    """`clip((x - shift) * scale)`, where `observe` keeps shift and scale at the running mean and 1 / std.

    Columns beyond its size pass through.
    """

    def __init__(self, size: int, limit: float = 10.0) -> None:
        self._limit, self._scaled = limit, slice(size)
        self._limits = np.full(size, limit, np.float32)
        self._size, self._held_from = size, math.inf
        self.count = 0
        self.mean, self.squares = np.zeros(size), np.zeros(size)
        self.shift, self.scale = np.zeros(size, np.float32), np.ones(size, np.float32)
        self._tensors: tuple[Tensor, ...] = ()
        self._sent = False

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
        if self.count < self._held_from:
            self.refresh()

    def refresh(self) -> None:
        if self.count > 1:
            mean, variance = self.mean[self._scaled], self.squares[self._scaled] / self.count
            self.shift[self._scaled] = mean
            self.scale[self._scaled] = _unless_constant((variance + 1e-8) ** -0.5, mean, variance)
            self._sent = False

    def take_columns(self, whole: "Normalizer", columns: list[int]) -> None:
        """Those that `whole` lets pass, such as an absorbing indicator behind an image, stay as they are."""
        own, self.count = [column for column in columns[: self._size] if column < whole._size], whole.count
        for name in ("mean", "squares", "shift", "scale"):
            getattr(self, name)[: len(own)] = getattr(whole, name)[own]

    def array(self, x: np.ndarray) -> np.ndarray:
        if x.shape[:-1] == (1,):  # broadcasting would take as long as the rest
            return self.array(x[0])[None]
        if x.shape[-1] > self._size:
            return np.concatenate([self.array(x[..., : self._size]), x[..., self._size :]], -1)
        return np.minimum(np.maximum((x - self.shift) * self.scale, -self._limits), self._limits)

    def send(self, device: torch.device) -> None:
        """Bring the device's shift and scale up to date. They stay at one address, where a CUDA graph reads them."""
        if self._sent:
            return
        arrays = self.shift, self.scale, -self._limits, self._limits
        self._tensors = self._tensors or tuple(torch.empty(len(a), dtype=torch.float32, device=device) for a in arrays)
        for tensor, array in zip(self._tensors, arrays, strict=True):
            tensor.copy_(torch.from_numpy(array), non_blocking=tensor.is_cuda)
        self._sent = True

    def tensor(self, x: Tensor) -> Tensor:
        if x.shape[-1] > self._size:
            return torch.cat([self.tensor(x[..., : self._size]), x[..., self._size :]], -1)
        self.send(x.device)
        return (x - self._tensors[0]).mul_(self._tensors[1]).clamp_(*self._tensors[2:])

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._sent = False


class InputNormalizer(Normalizer):
    """For `env.normalize_obs` and `env.standardize`. Masks and the absorbing indicator are left as they are."""

    def __init__(self, adapter: Adapter, mode: bool | str | None, fields: Sequence[str], relabelled: bool) -> None:
        self._fields = [leaf for leaf in adapter.leaves if leaf.name in fields]
        size = adapter.vector_dim if adapter.images or adapter.mask else adapter.obs_dim
        size = max([size, *(leaf.columns.stop for leaf in self._fields)])
        super().__init__(size, _NO_LIMIT if mode in ("dataset", "unclipped") else 10.0)
        self._mode, self._vectors = mode, slice(adapter.vector_dim)
        self._scaled = self._vectors if mode in (True, "unclipped") else slice(0)
        self._goals = goal_leaves(adapter) if relabelled and (mode or "desired_goal" in fields) else None
        if mode == "bounds":
            low, high = (bound[self._vectors] for bound in adapter.observation_bounds())
            self.shift[self._vectors] = (high + low) / 2
            self.scale[self._vectors] = 2 / np.where(high > low, high - low, 2)
            self._cover_achieved_goals((high + low) / 2, (high - low) ** 2 / 12)
        if self._fields or not mode:  # what is not scaled is not clipped either
            self._limits = np.full(size, _NO_LIMIT, np.float32)
            for columns in (*(leaf.columns for leaf in self._fields), *[self._vectors] * bool(mode)):
                self._limits[columns] = self._limit

    def observe(self, x: np.ndarray) -> None:
        if self._mode == "dataset" and not self.count:  # the first rows are the dataset's, as in TD3+BC
            mean = self.shift[self._vectors] = x[:, self._vectors].mean(0, dtype=np.float64)
            deviation = x[:, self._vectors].std(0, dtype=np.float64)
            self.scale[self._vectors] = _unless_constant(1 / (deviation + 1e-3), mean, deviation**2)
            self._cover_achieved_goals(mean, deviation**2)
            self.count = 0 if self._fields else len(x)
        if self._fields or self._mode in (True, "unclipped"):
            super().observe(x)

    def hold(self, first_rows: int) -> None:
        """The scaling will change only at `refresh`; but fields at no usable scale follow the first rows, during which
        a new policy hardly heeds its inputs.
        """
        self._held_from = first_rows if self._fields else 0

    def refresh(self) -> None:
        super().refresh()
        for leaf in self._fields if self.count else ():
            mean, variance = self.mean[leaf.columns], self.squares[leaf.columns] / self.count
            if leaf.role == "image":  # one scale for all pixels, as convolutions need
                mean, variance = mean.mean(), variance.mean() + mean.var()
            self.shift[leaf.columns] = mean
            self.scale[leaf.columns] = _unless_constant((variance + 1e-30) ** -0.5, mean, variance)
            self._sent = False
        self._cover_achieved_goals(self.mean, self.squares / max(self.count, 1))

    def _cover_achieved_goals(self, mean: np.ndarray, variance: np.ndarray) -> None:
        """HER puts them in place of the desired ones, which may vary far less."""
        if self._goals:
            achieved, desired = (leaf.columns for leaf in self._goals)
            reach = (variance[achieved] + (mean[achieved] - self.shift[desired]) ** 2) ** 0.5
            self.scale[desired] /= np.maximum(self.scale[desired] * reach / _GOAL_REACH, 1)


def make_normalizer(env: Config, adapter: Adapter, relabelled: bool = False) -> InputNormalizer | None:
    """`env` is that section of the config."""
    mode, fields = env["normalize_obs"], env["standardize"] or ()
    return InputNormalizer(adapter, mode, fields, relabelled) if mode or fields else None
