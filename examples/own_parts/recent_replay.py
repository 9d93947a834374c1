"""Replay that samples only its newest rows: a buffer of your own."""

import torch
from torch import Tensor

from rl_runner import ReplayBuffer


class RecentReplay(ReplayBuffer):
    def choose(self, count: int) -> Tensor:
        window = min(self.options.window, self.options.capacity, self.written)
        ages = torch.randint(window, (count,), generator=self.generator, device=self.device)
        return self.slot(self.written - 1 - ages)
