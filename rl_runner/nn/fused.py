"""A whole MLP as one autograd node on the CPU, around the compiled kernels.

Under `backward_into`, weight gradients are added straight into `.grad`, and skipped for networks that are not
being trained, such as the critic in an actor's loss. Anywhere else the node returns ordinary gradients, and it
can be differentiated twice.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from rl_runner.nn.activations import ACTIVATIONS
from rl_runner.nn.native import Kernel

_ENGINE = torch.autograd.Variable._execution_engine
_AS_BACKWARD = {"allow_unreachable": True, "accumulate_grad": True}
_ONE = torch.ones((), dtype=torch.float32, device="cpu")

_destinations: dict[int, Tensor] | None = None  # the `.grad` buffers by parameter id


def backward_into(loss: Tensor, parameters: tuple[Tensor, ...], grads_by_id: dict[int, Tensor]) -> None:
    """`loss.backward(inputs=parameters)`, given their `.grad` buffers."""
    global _destinations
    _destinations = grads_by_id
    try:
        if loss.is_cpu and loss.dtype is _ONE.dtype and not loss.dim():
            # For small networks, the checks around this call cost as much as the kernels.
            _ENGINE.run_backward((loss,), (_ONE,), False, False, parameters, **_AS_BACKWARD)
        else:
            torch.autograd.backward(loss, inputs=parameters)
    finally:
        _destinations = None


def run(kernel: Kernel, x: Tensor, weights: list[Tensor]) -> Tensor:
    return _apply_node(kernel, x, *weights) if torch.is_grad_enabled() else kernel.forward(x, kernel.new_tape(x))


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernel: Kernel, x: Tensor, *weights: Tensor) -> Tensor:
        ctx.kernel, ctx.tape = kernel, kernel.new_tape(x)
        ctx.save_for_backward(x, *weights)
        return kernel.forward(x, ctx.tape)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, *weights = ctx.saved_tensors
        if _destinations is None or torch.is_grad_enabled():
            return None, *_ordinary_gradients(ctx, grad, x, weights)
        into = [_destinations.get(id(weight)) for weight in weights]
        x_grad = ctx.kernel.backward(x, ctx.tape, grad, into, of_x=ctx.needs_input_grad[1])
        del ctx.tape
        return None, x_grad, *[None] * len(weights)


_apply_node = super(torch.autograd.Function, _Node).apply  # past Function's slow preamble


def _ordinary_gradients(ctx: Any, grad: Tensor, x: Tensor, weights: Sequence[Tensor]) -> list[Tensor | None]:
    """The gradients of the same layers under plain autograd."""
    twice, needed = torch.is_grad_enabled(), ctx.needs_input_grad[1:]
    with torch.enable_grad():
        # Aliases keep these derivatives partial where `x` itself depends on the weights.
        aliases = [tensor.view_as(tensor) for tensor in (x, *weights)]
        output = linear(*aliases[:3])
        for index in range(3, len(aliases), 2):
            output = linear(ACTIVATIONS[ctx.kernel.activation].plain(output), aliases[index], aliases[index + 1])
    wanted = [alias for alias, is_needed in zip(aliases, needed, strict=True) if is_needed]
    gradients = iter(torch.autograd.grad(output, wanted, grad, create_graph=twice))
    return [next(gradients) if is_needed else None for is_needed in needed]
