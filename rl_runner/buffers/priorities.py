"""Prioritized replay (Schaul et al. 2016), which any buffer can sample by."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rl_runner.buffers.sum_tree import SumTree
from rl_runner.ground.state import Stateful
from rl_runner.speed.passes import live


class Priorities(Stateful):
    def __init__(self, options: Any, size: int, demo_rows: int, device: torch.device) -> None:
        self._options, self._demo_rows = options, demo_rows
        self.tree = SumTree(size, device)
        self.largest = torch.ones((), device=device)
        self.updates = 0

    def add(self, slots: Tensor) -> None:
        self.tree.set(slots, self.largest.expand(len(slots)))

    def importance_weights(self, slots: Tensor, step: Callable[[], int | Tensor]) -> Tensor | None:
        if not self._options.importance_weights:
            return None
        priorities = self.tree.weights.index_select(0, slots)
        # Scaled by the batch's largest weight, not the buffer's: one stale tiny priority would shrink them all.
        weights = priorities.min() / priorities
        first, steps = self._options.beta, self._options.beta_steps

        def raise_to_beta() -> None:
            progress = step() / steps
            progress = progress.clamp(max=1) if isinstance(progress, Tensor) else min(progress, 1)
            weights.pow_(first + (1 - first) * progress)

        live(raise_to_beta)
        return weights.unsqueeze(1)

    def update(self, slots: Tensor, errors: Tensor) -> None:
        """`errors` are absolute TD errors."""
        options = self._options
        eps = torch.where(slots < self._demo_rows, options.demo_eps, options.eps) if self._demo_rows else options.eps
        # A diverged run is stopped by its loss; until then the tree must stay finite.
        priorities = (errors + eps).clamp_(min=options.min_error).pow_(options.alpha).nan_to_num_(1.0, 1.0)
        self.tree.set(slots, priorities.clamp_(min=1e-30))
        self.largest.clamp_(min=priorities.max())

    def count_update(self) -> None:
        self.updates += 1
        if self._options.refresh_every and self.updates % self._options.refresh_every == 0:
            self.largest.copy_(self.tree.weights.max())
