"""Each activation for torch, and some for NumPy. The compiled forms are in speed/kernels/vectors.h."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_ZERO = np.zeros((), np.float32)

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "elu": functional.elu,
    "tanh": torch.tanh,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "mish": functional.mish,
}
IN_NUMPY: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda x: np.maximum(x, _ZERO),
    "elu": lambda x: np.maximum(x, np.expm1(np.minimum(x, _ZERO))),
    "tanh": np.tanh,
}
