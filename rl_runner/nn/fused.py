"""A whole MLP as one autograd node, with its backward pass written out.

Activations and their gradients are computed in place. Under `backward_into`, weight gradients are added
straight into `.grad`, and skipped for networks that are not being trained, such as the critic in an actor's
loss. Anywhere else the node returns ordinary gradients, and it can be differentiated twice.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from rl_runner.nn.activations import Activation

# The `.grad` buffers by parameter id. Not thread-local, since CUDA runs backward passes on its own thread.
_destinations: dict[int, Tensor] | None = None


def backward_into(loss: Tensor, parameters: tuple[Tensor, ...], grads_by_id: dict[int, Tensor]) -> None:
    """`loss.backward(inputs=parameters)`, given their `.grad` buffers."""
    global _destinations
    _destinations = grads_by_id
    try:
        torch.autograd.backward(loss, inputs=parameters)
    finally:
        _destinations = None


def run(x: Tensor, weights: list[Tensor], activation: Activation) -> Tensor:
    if torch.is_grad_enabled():
        return _Node.apply(activation, x, *weights)
    return _forward(x, weights, activation, [])


def _forward(x: Tensor, weights: Sequence[Tensor], activation: Activation, hidden: list[Tensor]) -> Tensor:
    for index in range(0, len(weights) - 2, 2):
        x = activation.in_place(linear(x, weights[index], weights[index + 1]))
        hidden.append(x)
    return linear(x, weights[-2], weights[-1])


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, activation: Activation, x: Tensor, *weights: Tensor) -> Tensor:
        hidden: list[Tensor] = []
        output = _forward(x, weights, activation, hidden)
        ctx.activation, ctx.ids = activation, [id(weight) for weight in weights]
        ctx.save_for_backward(*weights, x, *hidden)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved, ids = ctx.saved_tensors, ctx.ids
        weights, inputs = saved[: len(ids)], saved[len(ids) :]
        if _destinations is None or torch.is_grad_enabled():
            return None, *_ordinary_gradients(ctx, grad, inputs[0], weights)
        needs_input = ctx.needs_input_grad[1]
        for layer in reversed(range(len(inputs))):
            if (into := _destinations.get(ids[2 * layer])) is not None:
                into.addmm_(grad.t(), inputs[layer])
            if (into := _destinations.get(ids[2 * layer + 1])) is not None:
                into.add_(grad.sum(0))
            if layer:
                grad = ctx.activation.backward_in_place(grad.mm(weights[2 * layer]), inputs[layer])
        return None, grad.mm(weights[0]) if needs_input else None, *[None] * len(ids)


def _ordinary_gradients(ctx: Any, grad: Tensor, x: Tensor, weights: Sequence[Tensor]) -> list[Tensor | None]:
    """The gradients of the same layers under plain autograd."""
    twice, needed = torch.is_grad_enabled(), ctx.needs_input_grad[1:]
    with torch.enable_grad():
        # Aliases keep these derivatives partial where `x` itself depends on the weights.
        aliases = [tensor.view_as(tensor) for tensor in (x, *weights)]
        output = _forward(aliases[0], aliases[1:], ctx.activation, [])
    wanted = [alias for alias, is_needed in zip(aliases, needed, strict=True) if is_needed]
    gradients = iter(torch.autograd.grad(output, wanted, grad, create_graph=twice))
    return [next(gradients) if is_needed else None for is_needed in needed]
