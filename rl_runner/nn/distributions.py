"""Heads that hold a distribution of returns for each action. Called, they give the means."""

from __future__ import annotations

from torch import Tensor, nn


class Quantiles(nn.Module):
    """If `dueling`, `net`'s first `size` outputs are the state's own."""

    def __init__(self, net: nn.Module, size: int, dueling: bool) -> None:
        super().__init__()
        self.net, self.size, self.dueling = net, size, dueling

    def each(self, obs: Tensor) -> Tensor:
        """(rows, actions, size)."""
        outputs = self.net(obs).unflatten(1, (-1, self.size))
        if not self.dueling:
            return outputs
        value, advantage = outputs.split_with_sizes([1, outputs.shape[1] - 1], 1)
        return advantage + (value - advantage.mean(1, keepdim=True))

    def mean(self, each: Tensor) -> Tensor:
        return each.mean(2)

    def forward(self, obs: Tensor) -> Tensor:
        return self.mean(self.each(obs))


class Categorical(Quantiles):
    """`each` gives the logits of these atoms."""

    def __init__(self, net: nn.Module, atoms: Tensor, dueling: bool) -> None:
        super().__init__(net, len(atoms), dueling)
        self.atoms = nn.Buffer(atoms, persistent=False)

    def mean(self, each: Tensor) -> Tensor:
        return (each.softmax(2) * self.atoms).sum(2)
