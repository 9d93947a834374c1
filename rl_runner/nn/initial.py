"""Other first weights than torch's own."""

from __future__ import annotations

from typing import Any

from torch import nn

_RELU_GAIN = 2**0.5


def orthogonal(module: Any, linear: float = _RELU_GAIN, last: float | None = None) -> Any:
    """Orthogonal weights and zero biases. The gains are those of the linear layers, and of the last one."""
    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    for layer in layers:
        gain = linear if isinstance(layer, nn.Linear) else _RELU_GAIN
        nn.init.orthogonal_(layer.weight, last if layer is layers[-1] and last is not None else gain)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
    return module
