"""SimbaV2 (Lee et al. 2025): networks whose features and weights stay on the unit sphere."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from rl_runner.algorithms.categorical_sac import CategoricalSAC
from rl_runner.nn.heads import GaussianActor
from rl_runner.nn.layers import BoundedLogStd, UnitLinear

_SHIFT = 3.0  # appended to the input, whose length would otherwise be lost


def unit(x: Tensor) -> Tensor:
    return normalize(x, dim=1, eps=1e-8)


class Scaled(nn.Module):
    """A linear layer of unit rows, then a learned scale for each."""

    def __init__(self, inputs: int, outputs: int, scale: float) -> None:
        super().__init__()
        self.linear, self.scale = UnitLinear(inputs, outputs), nn.Parameter(torch.full((outputs,), scale))

    def forward(self, x: Tensor) -> Tensor:
        return self.scale * self.linear(x)


class Block(nn.Module):
    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.up, self.down = Scaled(width, 4 * width, (2 / (4 * width)) ** 0.5), UnitLinear(4 * width, width)
        # The share starts at 1 / (blocks + 1). Learning it through this factor sets how fast it moves.
        self.share, self.factor = nn.Parameter(torch.full((width,), width**-0.5)), width**0.5 / (blocks + 1)

    def forward(self, x: Tensor) -> Tensor:
        y = unit(self.down(self.up(x).relu() + 1e-8))
        return unit(torch.addcmul(x, self.share * self.factor, y - x))


class Body(nn.Module):
    def __init__(self, inputs: int, hidden: Sequence[int], head_sizes: Sequence[int]) -> None:
        super().__init__()
        width = hidden[0]
        self.embed = Scaled(inputs + 1, width, (2 / width) ** 0.5)
        self.blocks = nn.Sequential(*(Block(width, len(hidden)) for _ in hidden))
        self.heads = nn.ModuleList(
            nn.Sequential(Scaled(width, width, 1.0), UnitLinear(width, size, bias=True)) for size in head_sizes
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.blocks(unit(self.embed(unit(pad(x, (0, 1), value=_SHIFT)))))
        return torch.cat([head(x) for head in self.heads], 1)


class SimbaV2(CategoricalSAC):
    def make_actor(self) -> GaussianActor:
        net = self.encoded(self.obs_dim, lambda width: Body(width, self.options.actor_hidden, [self.action_dim] * 2))
        return GaussianActor(nn.Sequential(net, BoundedLogStd())).to(self.device)

    def make_critic(self) -> nn.Module:
        sizes = self.options.critic_hidden, [self.options.atoms]
        return self.encoded(self.obs_dim + self.action_dim, lambda width: Body(width, *sizes)).to(self.device)
