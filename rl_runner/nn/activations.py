"""Each activation for torch and for NumPy. The compiled forms are in speed/kernels/vectors.h."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


class Activation(NamedTuple):
    plain: Callable[[Tensor], Tensor]
    numpy: Callable[[np.ndarray], np.ndarray] | None = None


_ZERO = np.zeros((), np.float32)

ACTIVATIONS = {
    "relu": Activation(torch.relu, lambda x: np.maximum(x, _ZERO)),
    "elu": Activation(functional.elu, lambda x: np.maximum(x, np.expm1(np.minimum(x, _ZERO)))),
    "tanh": Activation(torch.tanh, np.tanh),
    "silu": Activation(functional.silu),
    "gelu": Activation(functional.gelu),
    "mish": Activation(functional.mish),
}
