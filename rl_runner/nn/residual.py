"""Blocks with skip connections. With layer norm this is SimBa's body (Lee et al. 2025)."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from rl_runner import rules
from rl_runner.nn.layers import Skip, Stack
from rl_runner.nn.network import Network


class Residual(Network):
    option_rules = {"expansion": rules.COUNT}

    def build(self, inputs: int, hidden: Sequence[int], outputs: int, activation: str, layer_norm: bool) -> nn.Module:
        mlp = super().build

        def norm(width: int) -> list[nn.Module]:
            return [nn.LayerNorm(width)] if layer_norm else []

        layers = []
        for index, (below, width) in enumerate(pairwise([inputs, *hidden])):
            if not index or below != width:
                layers.append(mlp(below, [], width, activation, False))
            layers.append(
                Skip(
                    *norm(width),
                    mlp(width, [width * self.options.expansion], width, activation, False),
                    fast=self._fast,
                )
            )
        return Stack(*layers, *norm(hidden[-1]), mlp(hidden[-1], [], outputs, activation, False), fast=self._fast)
