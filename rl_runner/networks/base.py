"""The plain network, and the method through which others replace it."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import nn

from rl_runner.networks import declared
from rl_runner.nn.encoders import Convolutions, Encoder, WidthWithImages
from rl_runner.nn.mlp import MLP
from rl_runner.nn.modes import inference
from rl_runner.part import Part


class Network(Part, declared.Network):
    """Builds each body that the algorithm asks for: the actor's, every critic's, and so on."""

    section = "network"

    def build(self, inputs: int, hidden: Sequence[int], outputs: int, activation: str, layer_norm: bool) -> nn.Module:
        """A new module from (rows, inputs) to (rows, outputs), with no activation at its end."""
        return MLP(inputs, hidden, outputs, activation=activation, layer_norm=layer_norm, fast=self._fast)

    def encoder(self, shape: tuple[int, int, int]) -> nn.Module:
        """A new module from images of (rows, channels, height, width) to (rows, features)."""
        layers = declared.convolutions(self._setup.config["network"], shape)
        return Convolutions(shape[0], layers, self.options.padding, self._fast) if layers else nn.Flatten()

    def encoder_for(self, inputs: WidthWithImages) -> tuple[nn.Module, int]:
        """For all the images among these columns, and its width."""
        images, _ = self._setup.adapter.images, (self.options.convolutions, getattr(self.options, "class"))  # as read
        encoders = [self.encoder(leaf.planes) for leaf in images]
        encoder = Encoder(images, encoders, inputs.start + images[0].offset, int(inputs)).to(self.device)
        with torch.no_grad(), inference(encoder):
            return encoder, encoder(torch.zeros(1, inputs, device=self.device)).shape[1]
