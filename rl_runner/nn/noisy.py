"""Noisy networks with factorised Gaussian noise (Fortunato et al. 2018)."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from rl_runner.nn.mlp import MLP, infer, shortcut_for, stages_of, through_torch
from rl_runner.speed import fused
from rl_runner.speed.chain import KernelCache
from rl_runner.speed.stages import Stage, noisy_stages

_each_row_apart: list[None] = []


@contextmanager
def noise_for_each_row() -> Iterator[None]:
    """Or all environments would explore alike."""
    _each_row_apart.append(None)
    try:
        yield
    finally:
        _each_row_apart.pop()


class NoisyMLP(nn.Module):
    """An MLP whose weights get fresh noise at every call in training mode, and none in evaluation mode."""

    explores = True  # so it stays in training mode while acting

    def __init__(self, mean: MLP, sigma: float, normal: Callable[..., Tensor]) -> None:
        super().__init__()
        self.mean = mean
        self.scale: Any = copy.deepcopy(mean.layers)
        for layer in self.scale:
            for parameter in layer.parameters():
                nn.init.constant_(parameter, sigma / layer.get_parameter("weight").shape[1] ** 0.5)
        # Copies share a plain function, so a target network draws its own noise from the same stream.
        self._normal = lambda *shape: normal(*shape)
        self._sizes = tuple(sum(layer.get_parameter("weight").shape) for layer in self.scale)  # of each layer's noise
        self._cache = KernelCache()

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return self.mean(x)
        normal = self._normal(len(x), sum(self._sizes)) if _each_row_apart else self._normal(sum(self._sizes))
        output = fused.run(self._cache, self._stages(), x, normal) if fused.takes(x) and not _each_row_apart else None
        if output is not None:
            return output
        parts = zip(self.mean.layers, self.scale, normal.split(self._sizes, -1), strict=True)
        return self.mean.plain(x, [partial(self._layer, *part) for part in parts])

    def _stages(self) -> list[Stage] | None:
        return noisy_stages(stages_of(fused.child(self, "mean")), fused.child(self, "scale"))

    def _layer(self, mean: nn.Module, scale: nn.Linear, noise: Tensor, x: Tensor) -> Tensor:
        noise_in, noise_out = noise.abs().sqrt().copysign(noise).split([scale.in_features, scale.out_features], -1)
        # Equal to one layer of weight mean + scale * outer(noise_out, noise_in).
        return torch.addcmul(mean(x), linear(x * noise_in, scale.weight, scale.bias), noise_out)

    @shortcut_for(forward)
    def infer(self, x: Any) -> Any:
        if not self.training:
            return infer(self.mean, x)
        kernel = fused.kernel_for_rows(self._cache, self._stages(), x)
        return kernel.infer(x, self._normal(kernel.draws)) if kernel else through_torch(self, x)


def with_noise(module: nn.Module, sigma: float, normal: Callable[..., Tensor]) -> nn.Module:
    """The network with each of its MLPs and linear layers made noisy."""
    if type(module) is nn.Linear:
        layer, module = module, MLP(module.in_features, [], module.out_features, fast=False)
        module.layers[0] = layer
    if isinstance(module, MLP) and type(module).forward is MLP.forward:  # a NoisyMLP would pass over any other
        return NoisyMLP(module, sigma, normal)
    for name, child in list(module.named_children()):
        setattr(module, name, with_noise(child, sigma, normal))
    return module
