"""The plain network, and the method through which others replace it."""

from __future__ import annotations

from collections.abc import Sequence

from torch import nn

from rl_runner.networks import declared
from rl_runner.nn.mlp import MLP
from rl_runner.part import Part


class Network(Part, declared.Network):
    """Builds each body that the algorithm asks for: the actor's, every critic's, and so on."""

    section = "network"

    def build(self, inputs: int, hidden: Sequence[int], outputs: int, activation: str, layer_norm: bool) -> nn.Module:
        """A new module from (rows, inputs) to (rows, outputs), with no activation at its end."""
        return MLP(inputs, hidden, outputs, activation=activation, layer_norm=layer_norm, fast=self._fast)
