"""Sampling in proportion to stored weights, a whole batch at a time, in O(log N)."""

from typing import Any

import torch
from torch import Tensor

from rl_runner.speed import trees

# Few, wide levels: a call into torch costs more than summing 32 numbers.
_FAN_OUT = 32


class SumTree:
    """Sums are recomputed from their children and never adjusted, so they cannot drift."""

    def __init__(self, size: int, device: torch.device) -> None:
        self._levels: list[Tensor] = []
        self.weights = torch.zeros(0, device=device)
        self.resize(size, size)

    def resize(self, size: int, eventual_size: int) -> None:
        """Makes room for `size` weights. The depth decides the draws, so it is that of the eventual size."""
        levels: list[Tensor] = []
        while not levels or eventual_size > 1:
            size, eventual_size = -(-size // _FAN_OUT), -(-eventual_size // _FAN_OUT)
            dtype = torch.float64 if levels else torch.float32
            levels.append(torch.zeros(size, _FAN_OUT, dtype=dtype, device=self.weights.device))
        for level, old in zip(levels, self._levels, strict=False):
            level[: len(old)] = old
        self._levels, self.weights = levels, levels[0].view(-1)

    def set(self, slots: Tensor, weights: Tensor) -> None:
        """A slot named twice gets the larger weight."""
        if trees.set_weights(self._levels, slots, weights):
            return
        self.weights.scatter_reduce_(0, slots, weights, "amax", include_self=False)
        for below, above in zip(self._levels, self._levels[1:], strict=False):
            slots = slots // _FAN_OUT
            above.view(-1).index_copy_(0, slots, below.index_select(0, slots).sum(1, dtype=torch.float64))

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        device = self.weights.device
        draws = torch.rand(len(self._levels), count, 1, generator=generator, dtype=torch.float64, device=device)
        # Strictly below each node's total, even after rounding, so that a child without weight is never found.
        draws *= 1 - 1e-15
        if (nodes := trees.descend(self._levels, draws)) is not None:
            return nodes
        nodes = torch.zeros(count, dtype=torch.long, device=device)
        for level, draw in zip(reversed(self._levels), draws, strict=True):
            totals = level.index_select(0, nodes).cumsum(1, dtype=torch.float64)
            child = torch.searchsorted(totals, draw * totals[:, -1:], right=True)
            nodes = child.view(-1).add_(nodes, alpha=_FAN_OUT)
        return nodes

    def state_dict(self) -> dict[str, Any]:
        used = [int(level.any(1).sum()) for level in self._levels]  # slots fill from the front
        return {"levels": [level[:rows].clone() for level, rows in zip(self._levels, used, strict=True)]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for level, saved in zip(self._levels, state["levels"], strict=True):
            level.zero_()[: len(saved)] = saved
