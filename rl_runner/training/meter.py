"""Averages what updates report, and stops the run at the first value that is not finite."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from rl_runner.errors import RunFailed
from rl_runner.ground.state import Stateful

_GPU_BACKLOG = 512  # updates

Sums = tuple[dict[str, int], Tensor | None, dict[str, float]]  # each tensor's size, their sums, and Python's numbers


def sums_of(metrics: dict[str, Any], device: torch.device) -> Sums:
    """In a form that can be recorded, and read without waiting for the device."""
    tensors = {name: value.detach() for name, value in metrics.items() if isinstance(value, Tensor)}
    sums = [(value.float().sum() if value.dim() else value.float()).to(device) for value in tensors.values()]
    numbers = {name: float(value) for name, value in metrics.items() if name not in tensors}
    return {name: value.numel() for name, value in tensors.items()}, torch.stack(sums) if sums else None, numbers


class Diverged(RunFailed):
    """Names its own step, since a GPU's values are read some updates late."""


class Meter(Stateful):
    """Beside the means of any updates it gives `vitals`, which are read only then."""

    _saved = ("totals",)

    def __init__(self, vitals: Callable[[], dict[str, float]] = dict) -> None:
        self._vitals = vitals
        self.totals: dict[str, list[float]] = {}  # sum and count
        self._unread: list[tuple[int, dict[str, int], Tensor]] = []

    def add(self, step: int, sums: Sums) -> None:
        """The sums may be a recording's, which its next replay overwrites. Does not wait for a GPU."""
        sizes, values, numbers = sums
        if values is not None and values.is_cpu:
            self._count_sums(step, sizes, iter(values.tolist()))
        elif values is not None:
            self._unread.append((step, sizes, values.clone()))
            if len(self._unread) > _GPU_BACKLOG:
                self.settle()
        for name, number in numbers.items():
            self._count(step, name, number)

    def settle(self) -> None:
        """Wait for the device's values."""
        unread, self._unread = self._unread, []
        values = iter(torch.cat([values for _, _, values in unread]).tolist() if unread else [])
        for step, sizes, _ in unread:
            self._count_sums(step, sizes, values)

    def _count_sums(self, step: int, sizes: dict[str, int], values: Iterator[float]) -> None:
        for name, size in sizes.items():
            self._count(step, name, next(values) / size)

    def _count(self, step: int, name: str, value: float) -> None:
        if not math.isfinite(value):
            raise Diverged(f"At step {step}, {name} is {'NaN' if math.isnan(value) else 'infinite'}.")
        total = self.totals.get(name) or self.totals.setdefault(name, [0.0, 0])
        total[0] += value
        total[1] += 1

    def take_means(self) -> dict[str, float]:
        self.settle()
        totals, self.totals = self.totals, {}
        means = {name: total / count for name, (total, count) in totals.items()}
        vitals = self._vitals() if means else {}
        return means | {name: value for name, value in vitals.items() if name not in means and math.isfinite(value)}

    def state_dict(self) -> dict[str, Any]:
        self.settle()
        return super().state_dict()
