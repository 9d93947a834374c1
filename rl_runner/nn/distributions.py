"""Heads that hold a distribution of returns for each action. Called, they give the means."""

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner.nn.mlp import infer, shortcut_for, through_torch


class Quantiles(nn.Module):
    """If `dueling`, `net`'s first `size` outputs are the state's own."""

    def __init__(self, net: nn.Module, size: int, dueling: bool) -> None:
        super().__init__()
        self.net, self.size, self.dueling = net, size, dueling

    def each(self, obs: Tensor) -> Tensor:
        """(rows, actions, size)."""
        return self._by_action(self.net(obs))

    def _by_action(self, outputs: Tensor) -> Tensor:
        outputs = outputs.unflatten(1, (-1, self.size))
        if not self.dueling:
            return outputs
        value, advantage = outputs.split_with_sizes([1, outputs.shape[1] - 1], 1)
        return advantage + (value - advantage.mean(1, keepdim=True))

    def mean(self, each: Tensor) -> Tensor:
        return each.mean(2)

    def forward(self, obs: Tensor) -> Tensor:
        return self.mean(self.each(obs))

    @shortcut_for(forward)
    def infer(self, obs: np.ndarray) -> np.ndarray:
        if type(self) not in (Quantiles, Categorical) or not next(self.parameters()).is_cpu:
            return through_torch(self, obs)
        return self.mean(self._by_action(torch.from_numpy(infer(self.net, obs)[None]))).numpy()[0]


class Categorical(Quantiles):
    """`each` gives the logits of these atoms."""

    def __init__(self, net: nn.Module, atoms: Tensor, dueling: bool) -> None:
        super().__init__(net, len(atoms), dueling)
        self.atoms = nn.Buffer(atoms, persistent=False)

    def mean(self, each: Tensor) -> Tensor:
        return (each.softmax(2) * self.atoms).sum(2)
