"""Optimisers' steps and targets' moves without torch.optim's overhead."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rl_runner.speed import fused, private
from rl_runner.speed.graphs import in_cuda_graph
from rl_runner.speed.native import StepKernel
from rl_runner.speed.passes import live

_PIECES = 24  # with the small tensors, about as many as one launch of torch's fused Adam takes


class Constants(NamedTuple):
    kind: str
    betas: tuple[float, float]
    eps: float
    weight_decay: float

    @property
    def alpha(self) -> float:
        """RMSprop's."""
        return self.betas[1] if self.kind == "centered_rmsprop" else 0.99


class FlatParameters:
    """Parameters whose gradients, and each of whose moments, lie in one block."""

    def __init__(self, parameters: tuple[Tensor, ...], moments: int, lr: float) -> None:
        self.parameters, self.lr, device = parameters, lr, parameters[0].device
        self._device_lr = torch.tensor(lr, device=device) if device.type == "cuda" else None  # a graph follows it
        self.steps = torch.zeros((), device=device)
        sizes = [parameter.numel() for parameter in parameters]
        blocks = [parameters[0].new_zeros(sum(sizes)) for _ in range(1 + moments)]
        self.grad = blocks[0]
        self._grads, *self.moments = (
            [piece.view_as(p) for piece, p in zip(block.split(sizes), parameters, strict=True)] for block in blocks
        )
        self._written = [*parameters, *blocks, self.steps]
        mean = blocks[1] if moments == 2 else None
        self._kernel = StepKernel(parameters, [self.grad, mean, blocks[-1], self.steps]) if moments else None
        self._grads_by_id = {id(p): grad for p, grad in zip(parameters, self._grads, strict=True)}

    def set_lr(self, lr: float) -> None:
        if lr != self.lr and self._device_lr is not None:
            self._device_lr.fill_(lr)
        self.lr = lr

    def fill_gradients(self, loss: Tensor, parameters: tuple[Tensor, ...]) -> None:
        for parameter, grad in zip(self.parameters, self._grads, strict=True):
            if parameter.grad is not grad:
                parameter.grad = grad
        self.grad.zero_()
        fused.backward_into(loss, parameters, self._grads_by_id)

    def step(self, constants: Constants, max_grad_norm: float | None) -> None:
        live(self._step, constants, max_grad_norm, writes=self._written)  # at the learning rate of that moment

    def _step(self, constants: Constants, max_grad_norm: float | None) -> None:
        kind, betas, eps, decay = constants
        l2, shrink = (0.0, decay) if kind == "adamw" else (decay, 0.0)
        by_rmsprop = kind.endswith("rmsprop")
        numbers = (constants.alpha, eps, l2) if by_rmsprop else (*betas, eps, l2, shrink)
        function = "rmsprop_step" if by_rmsprop else "adam_step"
        if self._kernel is None or not self._kernel.step(function, self.lr, max_grad_norm, *numbers):
            self.steps.add_(1)
            if max_grad_norm is not None:
                self.grad.mul_((max_grad_norm / (self.grad.norm() + 1e-6)).clamp_(max=1))
            lr = self.lr if self._device_lr is None else self._device_lr
            with torch.no_grad():
                (self._rmsprop if by_rmsprop else self._adam)(constants, lr)
        # The fused steps do not, and autograd needs it to refuse a backward pass through stale weights.
        torch.autograd.graph.increment_version(self.parameters)

    def _adam(self, constants: Constants, lr: Any) -> None:
        groups: list[Any] = [self.parameters, self._grads, *self.moments]
        if in_cuda_graph() and all(parameter.is_contiguous() for parameter in self.parameters):
            # A tensor of a hidden layer's size gets one block of GPU threads, and so does each piece of it.
            size = 2048 * -(-len(self.grad) // (2048 * _PIECES))
            groups = [[piece for tensor in group for piece in tensor.view(-1).split(size)] for group in groups]
        weights, grads, means, squares = groups
        (torch._fused_adamw_ if constants.kind == "adamw" else torch._fused_adam_)(
            weights,
            grads,
            means,
            squares,
            [],
            [self.steps] * len(weights),
            lr=lr,
            beta1=constants.betas[0],
            beta2=constants.betas[1],
            weight_decay=constants.weight_decay,
            eps=constants.eps,
            amsgrad=False,
            maximize=False,
        )

    def _rmsprop(self, constants: Constants, lr: Any) -> None:
        squares, share = self.moments[-1], 1 - constants.alpha
        if constants.weight_decay:
            torch._foreach_add_(self._grads, self.parameters, alpha=constants.weight_decay)
        torch._foreach_mul_(squares, constants.alpha)
        torch._foreach_addcmul_(squares, self._grads, self._grads, value=share)
        spreads: Any = squares
        for means in self.moments[:-1]:  # centred
            torch._foreach_lerp_(means, self._grads, share)
            spreads = torch._foreach_clamp_min(torch._foreach_addcmul(squares, means, means, value=-1), 0)
        roots = torch._foreach_sqrt(spreads)
        torch._foreach_add_(roots, constants.eps)
        steps = torch._foreach_div(self._grads, roots)
        torch._foreach_mul_(steps, lr)
        torch._foreach_sub_(self.parameters, steps)


@torch.no_grad()
def move_toward(tensors: Sequence[Tensor], goals: Sequence[Tensor], share: float | Tensor) -> None:
    if private.MISSING:
        for tensor, goal in zip(tensors, goals, strict=True):
            tensor.lerp_(goal, share)
    elif isinstance(share, Tensor):
        torch._foreach_lerp_(list(tensors), list(goals), [share] * len(tensors))
    elif share == 1:
        torch._foreach_copy_(list(tensors), list(goals))
    else:
        torch._foreach_lerp_(list(tensors), list(goals), share)
