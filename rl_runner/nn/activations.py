"""Each activation in the four forms that the plain, fused and NumPy paths need."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


class Activation(NamedTuple):
    plain: Callable[[Tensor], Tensor]
    in_place: Callable[[Tensor], Tensor]
    backward: Callable[[Tensor, Tensor], Tensor]  # of a gradient and the output, which the result overwrites
    numpy: Callable[[np.ndarray], np.ndarray]


_relu_backward = torch.ops.aten.threshold_backward.grad_input
_elu_backward = torch.ops.aten.elu_backward.grad_input
_tanh_backward = torch.ops.aten.tanh_backward.grad_input
_ZERO = np.zeros((), np.float32)

ACTIVATIONS = {
    "relu": Activation(
        torch.relu,
        torch.relu_,
        lambda grad, output: _relu_backward(grad, output, 0, grad_input=output),
        lambda x: np.maximum(x, _ZERO),
    ),
    "elu": Activation(
        functional.elu,
        functional.elu_,
        lambda grad, output: _elu_backward(grad, 1, 1, 1, True, output, grad_input=output),
        lambda x: np.maximum(x, np.expm1(np.minimum(x, _ZERO))),
    ),
    "tanh": Activation(
        torch.tanh,
        torch.tanh_,
        lambda grad, output: _tanh_backward(grad, output, grad_input=output),
        np.tanh,
    ),
}
