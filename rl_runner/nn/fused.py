"""A whole MLP as one autograd node on the CPU, with its backward pass written out.

Under `backward_into`, weight gradients are added straight into `.grad`, and skipped for networks that are not
being trained, such as the critic in an actor's loss. Anywhere else the node returns ordinary gradients, and it
can be differentiated twice.

The first write to memory that is not in the cache costs a third as much as a layer's matrix product. So
activations live in a few buffers, of which the one used last is used next, and all else happens in place.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from rl_runner.nn.activations import Activation

_SMALL = 16_384  # activations up to this size stay in the cache anyway; there, fewer calls are what counts
_SPARE_SHAPES = 32

_destinations: dict[int, Tensor] | None = None  # the `.grad` buffers by parameter id
_spare: defaultdict[tuple[int, ...], list[Tensor]] = defaultdict(list)


def backward_into(loss: Tensor, parameters: tuple[Tensor, ...], grads_by_id: dict[int, Tensor]) -> None:
    """`loss.backward(inputs=parameters)`, given their `.grad` buffers."""
    global _destinations
    _destinations = grads_by_id
    try:
        torch.autograd.backward(loss, inputs=parameters)
    finally:
        _destinations = None


def run(x: Tensor, weights: list[Tensor], activation: Activation) -> Tensor:
    """`x` must be a float32 matrix on the CPU."""
    if torch.is_grad_enabled():
        return _Node.apply(activation, x, *weights)
    output, hidden = _forward(x, weights, activation)
    for buffer in hidden:
        _recycle(buffer)
    return output


def _buffer(*shape: int) -> Tensor:
    spare = _spare[shape]
    return spare.pop() if spare else torch.empty(shape, dtype=torch.float32, device="cpu")


def _recycle(buffer: Tensor) -> None:
    if buffer.numel() > _SMALL and not buffer.is_inference():
        if len(_spare) > _SPARE_SHAPES:
            _spare.clear()
        _spare[buffer.shape].append(buffer)


def _forward(x: Tensor, weights: Sequence[Tensor], activation: Activation) -> tuple[Tensor, list[Tensor]]:
    rows, hidden = x.shape[0], []
    for index in range(0, len(weights) - 2, 2):
        weight, bias = weights[index], weights[index + 1]
        width = weight.shape[0]
        if rows * width > _SMALL:
            x = torch.mm(x, weight.t(), out=_buffer(rows, width)).add_(bias)
        else:
            x = linear(x, weight, bias)
        hidden.append(activation.in_place(x))
    return linear(x, weights[-2], weights[-1]), hidden


def _input_gradient(grad: Tensor, weight: Tensor, like: Tensor) -> Tensor:
    return torch.mm(grad, weight, out=_buffer(*like.shape)) if like.numel() > _SMALL else grad.mm(weight)


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, activation: Activation, x: Tensor, *weights: Tensor) -> Tensor:
        output, ctx.hidden = _forward(x, weights, activation)
        ctx.activation = activation
        ctx.save_for_backward(x, *weights)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, *weights = ctx.saved_tensors
        if _destinations is None or torch.is_grad_enabled():
            return None, *_ordinary_gradients(ctx, grad, x, weights)
        inputs, ours = [x, *ctx.hidden], False
        del ctx.hidden
        for layer in reversed(range(len(inputs))):
            weight, below = weights[2 * layer], inputs[layer]
            if (into := _destinations.get(id(weight))) is not None:
                into.addmm_(grad.t(), below)
            if (into := _destinations.get(id(weights[2 * layer + 1]))) is not None:
                into.add_(grad.sum(0))
            above = grad
            if not layer:
                grad = grad.mm(weight) if ctx.needs_input_grad[1] else None  # type: ignore[assignment]
            elif weight.shape[0] == 1:  # an outer product, which needs no buffer of its own
                grad = ctx.activation.backward(weight, below).mul_(grad)
            else:
                product = _input_gradient(grad, weight, below)
                grad = ctx.activation.backward(product, below)
                _recycle(product)
            if ours:
                _recycle(above)
            ours = True
        return None, grad, *[None] * len(weights)


def _ordinary_gradients(ctx: Any, grad: Tensor, x: Tensor, weights: Sequence[Tensor]) -> list[Tensor | None]:
    """The gradients of the same layers under plain autograd."""
    twice, needed = torch.is_grad_enabled(), ctx.needs_input_grad[1:]
    with torch.enable_grad():
        # Aliases keep these derivatives partial where `x` itself depends on the weights.
        aliases = [tensor.view_as(tensor) for tensor in (x, *weights)]
        output = linear(*aliases[:3])
        for index in range(3, len(aliases), 2):
            output = linear(ctx.activation.plain(output), aliases[index], aliases[index + 1])
    wanted = [alias for alias, is_needed in zip(aliases, needed, strict=True) if is_needed]
    gradients = iter(torch.autograd.grad(output, wanted, grad, create_graph=twice))
    return [next(gradients) if is_needed else None for is_needed in needed]
