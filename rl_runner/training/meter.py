"""Averages what updates report, and stops the run at the first value that is not finite."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from rl_runner.errors import RunFailed
from rl_runner.state import Stateful

_GPU_BACKLOG = 512  # updates

Means = tuple[tuple[str, ...], Tensor]  # names, and a value for each on the device


def means_of(metrics: dict[str, Tensor]) -> Means:
    means = [value.detach().float().mean() if value.dim() else value.detach().float() for value in metrics.values()]
    return tuple(metrics), torch.stack(means)


class Diverged(RunFailed):
    """Names its own step, since a GPU's values are read some updates late."""


class Meter(Stateful):
    def __init__(self) -> None:
        self.totals: dict[str, list[float]] = {}  # sum and count
        self._unread: list[tuple[int, tuple[str, ...], Tensor]] = []

    def add(self, step: int, metrics: dict[str, Any]) -> None:
        on_device = {}
        for name, value in metrics.items():
            if not isinstance(value, Tensor):
                self._count(step, name, float(value))
            elif not value.is_cpu:
                on_device[name] = value
            elif value.dim():
                self._count(step, name, value.detach().sum().item() / value.numel())
            else:
                self._count(step, name, value.item())
        if on_device:
            self.add_later(step, means_of(on_device))

    def add_later(self, step: int, means: Means) -> None:
        """Without waiting for the device."""
        names, values = means
        self._unread.append((step, names, values.clone()))  # a graph's next replay overwrites its own
        if len(self._unread) > _GPU_BACKLOG:
            self.settle()

    def settle(self) -> None:
        """Wait for the device's values."""
        unread, self._unread = self._unread, []
        values = iter(torch.cat([values for _, _, values in unread]).tolist() if unread else [])
        for step, names, _ in unread:
            for name in names:
                self._count(step, name, next(values))

    def _count(self, step: int, name: str, value: float) -> None:
        if not math.isfinite(value):
            raise Diverged(f"At step {step}, {name} is {'NaN' if math.isnan(value) else 'infinite'}.")
        total = self.totals.get(name) or self.totals.setdefault(name, [0.0, 0])
        total[0] += value
        total[1] += 1

    def take_means(self) -> dict[str, float]:
        self.settle()
        totals, self.totals = self.totals, {}
        return {name: total / count for name, (total, count) in totals.items()}

    def state_dict(self) -> dict[str, Any]:
        self.settle()
        return super().state_dict()
