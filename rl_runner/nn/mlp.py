"""The multilayer perceptron behind every built-in network."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner.nn import fused
from rl_runner.nn.activations import ACTIVATIONS
from rl_runner.nn.native import Binder


class MLP(nn.Module):
    """Linear layers with an activation after each but the last.

    With `fast`, on the CPU, the whole stack is one autograd node (see `fused`); the values and gradients are the same.
    """

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        *,
        activation: str = "relu",
        layer_norm: bool = False,
        fast: bool = True,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([inputs, *hidden, outputs]))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in hidden if layer_norm)
        self.activation = activation
        self.fast = fast and not layer_norm
        self._binder = Binder()
        self._views: tuple[list[int], list[np.ndarray]] = ([], [])

    def _weights(self) -> list[Tensor]:
        """Weight, bias, weight, ...: read afresh, but past `nn.Module`'s slow attribute lookup."""
        stack: Any = self._modules["layers"]
        return [layer._parameters[name] for layer in stack._modules.values() for name in ("weight", "bias")]

    def forward(self, x: Tensor) -> Tensor:
        if self.fast:
            weights = self._weights()
            kernel = self._binder.kernel_for(x, weights, self.activation)
            if kernel is not None:
                return fused.run(kernel, x, weights)
        return self.plain(x)

    def plain(self, x: Tensor) -> Tensor:
        """The ordinary layers, which are the quicker way to a second derivative."""
        activation = ACTIVATIONS[self.activation]
        *hidden, last = self.layers
        for index, layer in enumerate(hidden):
            x = activation.plain(self.norms[index](layer(x)) if self.norms else layer(x))
        return last(x)

    def infer(self, x: np.ndarray) -> np.ndarray:
        weights = self._weights()
        if not (self.fast and weights[0].is_cpu):
            return through_torch(self, x)
        addresses = [weight.data_ptr() for weight in weights]
        if addresses != self._views[0]:
            self._views = addresses, [weight.detach().numpy() for weight in weights]
        views, activation = self._views[1], ACTIVATIONS[self.activation].numpy
        for index in range(0, len(views), 2):
            x = views[index].dot(activation(x) if index else x)
            x += views[index + 1]
        return x


def infer(module: nn.Module, x: np.ndarray) -> np.ndarray:
    """A module's output for one input, through NumPy where its class offers that: calls into torch cost more.

    An inherited `infer` is not used, since a subclass may have changed `forward`.
    """
    shortcut = type(module).__dict__.get("infer")
    return shortcut(module, x) if shortcut else through_torch(module, x)


@torch.no_grad()
def through_torch(module: nn.Module, x: np.ndarray) -> np.ndarray:
    device = next((parameter.device for parameter in module.parameters()), None)
    rows = torch.as_tensor(x[None])
    if device is not None:
        # Not waiting for the copy lets the layers be launched while the last update still runs.
        rows = rows.to(device, non_blocking=device.type == "cuda")
    return module(rows)[0].cpu().numpy()
