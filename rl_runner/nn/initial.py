"""Other first weights than torch's own. A layer that a user has filled, say with pretrained ones, keeps those."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, nn

from rl_runner.speed.private import times_written

_RELU_GAIN = 2**0.5
_TRUNCATED_DEVIATION = 0.87962566103423978  # of a standard normal that is cut at 2


def orthogonal(module: Any, linear: float = _RELU_GAIN, last: float | None = None) -> Any:
    """Orthogonal weights and zero biases. The gains are those of the linear layers, and of the last one."""
    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    for layer in layers:
        gain = linear if isinstance(layer, nn.Linear) else _RELU_GAIN
        _fill(layer, partial(nn.init.orthogonal_, gain=last if layer is layers[-1] and last is not None else gain))
    return module


def initialised(module: nn.Module, fill_weight: Callable[[Tensor], object]) -> Any:
    """`module`, with new weights and zero biases in its linear layers."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            _fill(layer, fill_weight)
    return module


def _fill(layer: Any, fill_weight: Callable[[Tensor], object]) -> None:
    # torch fills each once. A write through `.data` is not counted, but it mostly comes with zero biases.
    is_torchs = all(times_written(tensor) == 1 and tensor.any() for tensor in layer.parameters())
    if is_torchs or hasattr(layer, "_filled_here"):
        layer._filled_here = True
        fill_weight(layer.weight)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)


def lecun_normal_(weight: Tensor) -> None:
    """Truncated normal with a variance of 1 / fan-in."""
    deviation = weight.shape[1] ** -0.5 / _TRUNCATED_DEVIATION
    nn.init.trunc_normal_(weight, 0, deviation, -2 * deviation, 2 * deviation)
