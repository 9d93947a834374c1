"""`device.precision=bfloat16`: wide layers multiply in bfloat16. Weights, sums and all else stay float32."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_NARROWEST = 64  # narrower layers gain nothing, and they are the ones that read observations and give values

_rounding = ContextVar("rounding", default=False)
is_rounding = _rounding.get


def is_wide(weight: Tensor) -> bool:
    return weight.dim() == 2 and min(weight.shape) >= _NARROWEST


def at_precision(precision: str, work: Callable[..., Any], *args: Any) -> Any:
    if precision == "float32":
        return work(*args)
    token = _rounding.set(True)
    try:
        with _RoundedProducts():
            return work(*args)
    finally:
        _rounding.reset(token)


class _RoundedProducts(TorchFunctionMode):
    """For layers outside the kernels. Unlike autocast, it gives float32 back, so that no loss is rounded."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_product = func in (functional.linear, functional.conv2d) and len(args) > 1 and not kwargs
        if not (is_product and args[0].dtype is torch.float32 and (func is functional.conv2d or is_wide(args[1]))):
            return func(*args, **(kwargs or {}))
        x, weight, bias = args[0], args[1], args[2] if args[2:] else None
        product = func(x.bfloat16(), weight.bfloat16(), None, *args[3:]).float()
        return product if bias is None else product + (bias if func is functional.linear else bias[:, None, None])
