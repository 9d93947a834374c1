"""Optimisers' steps and targets' moves without torch.optim's overhead."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rl_runner.speed import fused, private
from rl_runner.speed.graphs import in_cuda_graph
from rl_runner.speed.native import StepKernel
from rl_runner.speed.passes import branch, live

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
    """Parameters whose gradients, and each of whose moments, lie in one block.

    As in torch, a frozen one has no gradient, and keeps its value, its moments and its count of steps.
    """

    def __init__(self, parameters: tuple[Tensor, ...], moments: int, lr: float) -> None:
        self.parameters, self.lr, device = parameters, lr, parameters[0].device
        self._device_lr = torch.tensor(lr, device=device) if device.type == "cuda" else None  # a graph follows it
        self.steps, self.unclipped_norm = torch.zeros((), device=device), parameters[0].new_zeros(())
        self.missed: Tensor | None = None  # the steps that each has sat out, once any has been frozen
        sizes = [parameter.numel() for parameter in parameters]
        blocks = [parameters[0].new_zeros(sum(sizes)) for _ in range(1 + moments)]
        self.grad = blocks[0]
        self._grads, *self.moments = (
            [piece.view_as(p) for piece, p in zip(block.split(sizes), parameters, strict=True)] for block in blocks
        )
        self._written = [*parameters, *blocks, self.steps, self.unclipped_norm]
        state = [self.grad, blocks[1] if moments == 2 else None, blocks[-1], self.steps, self.unclipped_norm]
        self._kernel = StepKernel(parameters, state) if moments else None

    def set_lr(self, lr: float) -> None:
        if lr != self.lr and self._device_lr is not None:
            self._device_lr.fill_(lr)
        self.lr = lr

    def fill_gradients(self, loss: Tensor, parameters: tuple[Tensor, ...]) -> None:
        trained = {}
        for index, (parameter, grad) in enumerate(zip(parameters, self._grads, strict=True)):
            if parameter.requires_grad:
                trained[id(parameter)] = grad
                if parameter.grad is not grad:
                    parameter.grad = grad
            else:
                if self.missed is None:
                    self.missed = self.steps.new_zeros(len(parameters))
                self.missed[index].add_(1)
                parameter.grad = None
        self.grad.zero_()
        if len(trained) < len(parameters):
            parameters = tuple(parameter for parameter in parameters if parameter.requires_grad)
        if parameters:
            fused.backward_into(loss, parameters, trained)

    def note_norm(self) -> Tensor:
        return torch.linalg.vector_norm(self.grad, out=self.unclipped_norm)

    def steps_of(self, index: int) -> Tensor:
        """Those that one parameter has taken."""
        return self.steps if self.missed is None else self.steps - self.missed[index]

    def step(self, constants: Constants, max_grad_norm: float | None) -> None:
        trained = [i for i, p in enumerate(self.parameters) if p.grad is not None] if branch(self._is_uneven) else None
        live(self._step, constants, max_grad_norm, trained, writes=self._written)  # at the rate of that moment

    def _is_uneven(self) -> bool:
        return self.missed is not None

    def _step(self, constants: Constants, max_grad_norm: float | None, trained: list[int] | None) -> None:
        kind, betas, eps, decay = constants
        l2, shrink = (0.0, decay) if kind == "adamw" else (decay, 0.0)
        by_rmsprop = kind.endswith("rmsprop")
        numbers = (constants.alpha, eps, l2) if by_rmsprop else (*betas, eps, l2, shrink)
        function = "rmsprop_step" if by_rmsprop else "adam_step"
        kernel = self._kernel if trained is None else None  # which moves all, and counts their steps as one
        if kernel is None or not kernel.step(function, self.lr, max_grad_norm, *numbers):
            self.steps.add_(1)
            if max_grad_norm is not None:
                self.grad.mul_((max_grad_norm / (self.note_norm() + 1e-6)).clamp_(max=1))
            if indices := range(len(self.parameters)) if trained is None else trained:
                lr = self.lr if self._device_lr is None else self._device_lr
                with torch.no_grad():
                    (self._rmsprop if by_rmsprop else self._adam)(constants, lr, indices)
        # The fused steps do not, and autograd needs it to refuse a backward pass through stale weights.
        torch.autograd.graph.increment_version(self.parameters)

    def _columns(self, indices: Sequence[int]) -> list[list[Tensor]]:
        """These parameters, their gradients, and each of their moments."""
        return [[group[index] for index in indices] for group in (self.parameters, self._grads, *self.moments)]

    def _adam(self, constants: Constants, lr: Any, indices: Sequence[int]) -> None:
        groups, steps = self._columns(indices), [self.steps_of(index) for index in indices]
        # torch's fused step ignores strides, such as those of a convolution whose channels come last.
        copies = {weight: weight.contiguous() for weight in groups[0] if not weight.is_contiguous()}
        groups[0] = [copies.get(weight, weight) for weight in groups[0]]
        if in_cuda_graph() and self.missed is None:
            # A tensor of a hidden layer's size gets one block of GPU threads, and so does each piece of it.
            size = 2048 * -(-len(self.grad) // (2048 * _PIECES))
            groups = [[piece for tensor in group for piece in tensor.view(-1).split(size)] for group in groups]
            steps = [self.steps] * len(groups[0])
        step: Any = torch._fused_adamw_ if constants.kind == "adamw" else torch._fused_adam_
        step(
            *groups,
            [],
            steps,
            lr=lr,
            beta1=constants.betas[0],
            beta2=constants.betas[1],
            weight_decay=constants.weight_decay,
            eps=constants.eps,
            amsgrad=False,
            maximize=False,
        )
        for weight, stepped in copies.items():
            weight.copy_(stepped)

    def _rmsprop(self, constants: Constants, lr: Any, indices: Sequence[int]) -> None:
        weights, grads, *centres, squares = self._columns(indices)
        share = 1 - constants.alpha
        if constants.weight_decay:
            torch._foreach_add_(grads, weights, alpha=constants.weight_decay)
        torch._foreach_mul_(squares, constants.alpha)
        torch._foreach_addcmul_(squares, grads, grads, value=share)
        spreads: Any = squares
        for means in centres:
            torch._foreach_lerp_(means, grads, share)
            spreads = torch._foreach_clamp_min(torch._foreach_addcmul(squares, means, means, value=-1), 0)
        roots = torch._foreach_sqrt(spreads)
        torch._foreach_add_(roots, constants.eps)
        steps = torch._foreach_div(grads, roots)
        torch._foreach_mul_(steps, lr)
        torch._foreach_sub_(weights, steps)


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
