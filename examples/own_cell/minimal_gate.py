"""The minimal gated unit (Zhou et al. 2016): rlrun algo=ppo network.class=minimal_gate:MinimalGate network=gru"""

import torch
from torch import nn

from rl_runner import Recurrent


class Cell(nn.Module):
    def __init__(self, inputs, size):
        super().__init__()
        self.gate, self.candidate = nn.Linear(inputs + size, size), nn.Linear(inputs + size, size)

    def forward(self, x, state):
        forget = self.gate(torch.cat([x, state], 1)).sigmoid()
        return torch.lerp(state, self.candidate(torch.cat([x, forget * state], 1)).tanh(), forget)


class MinimalGate(Recurrent):
    def cell(self, inputs, size):
        return Cell(inputs, size)
