"""Averages what updates report, and stops the run at the first value that is not finite."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from rl_runner.errors import RunFailed
from rl_runner.state import Stateful

_GPU_BACKLOG = 2048


class Diverged(RunFailed):
    """Names its own step, since a GPU's values are read some updates late."""


class Meter(Stateful):
    def __init__(self) -> None:
        self.totals: dict[str, list[float]] = {}  # sum and count
        self._unread: list[tuple[int, str, Tensor]] = []

    def add(self, step: int, metrics: dict[str, Any]) -> None:
        for name, value in metrics.items():
            if not isinstance(value, Tensor):
                self._count(step, name, float(value))
            elif not value.is_cpu:
                self._unread.append((step, name, value.detach().float().mean()))
            elif value.dim():
                self._count(step, name, value.detach().sum().item() / value.numel())
            else:
                self._count(step, name, value.item())
        if len(self._unread) > _GPU_BACKLOG:
            self.settle()

    def settle(self) -> None:
        """Wait for the device's values."""
        unread, self._unread = self._unread, []
        values = torch.stack([value for _, _, value in unread]).tolist() if unread else []
        for (step, name, _), value in zip(unread, values, strict=True):
            self._count(step, name, value)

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
