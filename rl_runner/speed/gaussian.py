"""Sampling a squashed Gaussian as one autograd node on the CPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rl_runner.speed import fused, native
from rl_runner.speed.passes import live

Formula = Callable[[Tensor, Tensor, tuple[float, float]], tuple[Tensor, Tensor]]


def fused_sample(formula: Formula, output: Tensor, noise: Tensor, limits: tuple[float, float]) -> tuple[Tensor, Tensor]:
    """`formula(output, noise, limits)`, by the kernel where that gives the same."""
    fits = fused.takes(output) and fused.takes(noise) and output.shape == (len(noise), 2 * noise.shape[1])
    if fits and not noise.requires_grad and native.library() and fused.is_unedited(formula, _try_out):
        return _Node.apply(output.contiguous(), noise.contiguous(), limits, formula)
    return formula(output, noise, limits)


def _try_out(formula: Formula, rows: Tensor) -> tuple[Any, Any]:
    noise, limits = (rows.detach()[:, :2] + 1).cos(), (-20.0, 2.0)
    return formula(rows, noise, limits), _Node.apply(rows, noise, limits, formula)


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, output: Tensor, noise: Tensor, limits: Any, formula: Formula) -> tuple[Tensor, Tensor]:
        action, ctx.lever = torch.empty_like(noise), torch.empty_like(noise)
        log_prob = torch.empty(len(noise), 1, dtype=noise.dtype, device="cpu")
        memory = map(Tensor.data_ptr, (output, noise, action, log_prob, ctx.lever))
        live(native.library().sample_forward, *noise.shape, *limits, *memory)
        ctx.limits, ctx.formula = limits, formula
        ctx.save_for_backward(output, noise, action)
        return action, log_prob

    @staticmethod
    def backward(ctx: Any, of_action: Tensor, of_log_prob: Tensor) -> tuple[Tensor, None, None, None]:
        output, noise, action = ctx.saved_tensors
        if torch.is_grad_enabled():  # a second derivative will be asked for
            again = ctx.formula(output, noise, ctx.limits)
            return torch.autograd.grad(again, output, (of_action, of_log_prob), create_graph=True)[0], None, None, None
        of_output = torch.empty_like(output)
        kept = map(Tensor.data_ptr, (output, action, ctx.lever))
        given = of_action.data_ptr(), *of_action.stride(), of_log_prob.data_ptr(), of_log_prob.stride(0)
        live(native.library().sample_backward, *noise.shape, *ctx.limits, *kept, *given, of_output.data_ptr())
        return of_output, None, None, None
