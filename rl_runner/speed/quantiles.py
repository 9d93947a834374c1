"""The quantile loss as one autograd node on the CPU. It can be differentiated once, in its values."""

from typing import Any

import torch
from torch import Tensor

from rl_runner.speed import fused, native
from rl_runner.speed.passes import live


def fused_quantile_loss(values: Tensor, targets: Tensor, quantiles: int) -> Tensor | None:
    """None where torch must do the work."""
    fits = fused.takes(values) and fused.takes(targets)
    if not (fits and len(values) == len(targets) and not targets.requires_grad and native.libraries()):
        return None
    return _Node.apply(values.contiguous(), targets if targets.stride(1) == 1 else targets.contiguous(), quantiles)


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, targets: Tensor, quantiles: int) -> Tensor:
        loss, ctx.slopes = torch.empty(len(values), 1, dtype=values.dtype, device="cpu"), torch.empty_like(values)
        sizes = *values.shape, quantiles, targets.shape[1]
        memory = values.data_ptr(), targets.data_ptr(), targets.stride(0), loss.data_ptr(), ctx.slopes.data_ptr()
        live(native.library().quantile_loss, *sizes, *memory)
        return loss

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return grad * ctx.slopes, None, None
