"""Noisy networks with factorised Gaussian noise (Fortunato et al. 2018)."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from rl_runner.nn.activations import ACTIVATIONS
from rl_runner.nn.mlp import MLP, infer, through_torch


class NoisyMLP(nn.Module):
    """An MLP whose weights get fresh noise at every call in training mode, and none in evaluation mode."""

    def __init__(self, mean: MLP, sigma: float, normal: Callable[..., Tensor]) -> None:
        super().__init__()
        self.mean = mean
        self.scale: Any = copy.deepcopy(mean.layers)
        for layer in self.scale:
            for parameter in layer.parameters():
                nn.init.constant_(parameter, sigma / layer.get_parameter("weight").shape[1] ** 0.5)
        # Copies share a plain function, so a target network draws its own noise from the same stream.
        self._normal = lambda size: normal(size)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return self.mean(x)
        for index, (mean, scale) in enumerate(zip(self.mean.layers, self.scale, strict=True)):
            if index:
                x = self.mean.norms[index - 1](x) if self.mean.norms else x
                x = ACTIVATIONS[self.mean.activation].plain(x)
            noise = self._normal(scale.in_features + scale.out_features)
            noise_in, noise_out = noise.abs().sqrt().copysign(noise).split([scale.in_features, scale.out_features])
            # Equal to one layer of weight mean + scale * outer(noise_out, noise_in).
            x = torch.addcmul(mean(x), linear(x * noise_in, scale.weight, scale.bias), noise_out)
        return x

    def infer(self, x: Any) -> Any:
        return through_torch(self, x) if self.training else infer(self.mean, x)
