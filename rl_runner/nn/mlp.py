"""The multilayer perceptron behind every built-in network."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from rl_runner.errors import BadInput
from rl_runner.nn.activations import ACTIVATIONS, IN_NUMPY
from rl_runner.speed import fused
from rl_runner.speed.chain import KernelCache
from rl_runner.speed.resident import Resident, as_tensor
from rl_runner.speed.stages import Stage, child, in_torch, is_bare, mlp_stages, stage_of

_MOST_ROWS_IN_NUMPY = 15  # beyond which the kernels repay the checks before them
_MOST_ROWS_WITHOUT_TORCH = 128  # beyond which its threads repay the calls into it
_L1_NORM = Stage("l1_norm", eps=1e-8)


def shortcut_for(forward: Callable[..., Any], takes_rows: bool = False) -> Callable[[Any], Any]:
    """Marks a method, such as `infer`, as standing in for this very `forward`, and for no override or patch of it."""

    def mark(shortcut: Any) -> Any:
        shortcut.stands_for, shortcut.takes_rows = forward, takes_rows
        return shortcut

    return mark


def shortcut_of(module: nn.Module, name: str = "infer") -> Any:
    """Its class's marked method, if that still does what a call of the module would."""
    shortcut = getattr(kind := type(module), name, None)
    return shortcut if getattr(shortcut, "stands_for", None) is kind.forward and is_bare(module) else None


class MLP(nn.Module):
    """Linear layers with an activation after each but the last.

    With `fast`, on the CPU, the whole stack is one autograd node (see `fused`); the values and gradients are the same.
    """

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        *,
        activation: str = "relu",
        layer_norm: bool = False,
        fast: bool = True,
    ) -> None:
        super().__init__()
        if activation not in ACTIVATIONS:
            raise BadInput(f"An MLP's activation must be one of {', '.join(ACTIVATIONS)}, not '{activation}'.")
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([inputs, *hidden, outputs]))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in hidden if layer_norm)
        self.activation, self.dropout = activation, 0.0
        self.fast = fast
        self._cache = KernelCache()

    @property
    def has_modes(self) -> bool:
        return bool(self.dropout)

    def forward(self, x: Tensor) -> Tensor:
        output = fused.run(self._cache, self.kernel_stages(), x) if fused.takes(x) else None
        return self.plain(x) if output is None else output

    @shortcut_for(forward)
    def kernel_stages(self) -> list[Stage] | None:
        return mlp_stages(self, self.activation, self.dropout * self.training) if self.fast else None

    def plain(self, x: Tensor, layers: Sequence[Callable[[Tensor], Tensor]] = ()) -> Tensor:
        """Through the ordinary layers, the quicker way to a second derivative, or through these in their place."""
        *hidden, last = layers or list(self.layers)
        norms = list(self.norms)
        for index, layer in enumerate(hidden):
            x = dropout(layer(x), self.dropout) if self.dropout and self.training else layer(x)
            x = ACTIVATIONS[self.activation](norms[index](x) if norms else x)
        return last(x)

    @shortcut_for(forward, takes_rows=True)
    def infer(self, x: np.ndarray, singly: bool = False) -> np.ndarray:
        """With `singly`, each row has the bits that it would have alone, which a product of matrices would not give."""
        is_simple = not (self.dropout or child(self, "norms"))
        by_kernel = not is_simple or (x.ndim > 1 and len(x) > _MOST_ROWS_IN_NUMPY and not singly)
        kernel = fused.kernel_for_rows(self._cache, self.kernel_stages(), x) if by_kernel else None
        weights = fused.weights_of(self) if is_simple and self.fast and not kernel else None
        if weights and weights[0].is_cpu and (activation := IN_NUMPY.get(self.activation)):
            for index, (weight, bias) in enumerate(self._cache.arrays(weights)):
                x = activation(x) if index else x
                x = ((weight.T @ x[:, :, None])[:, :, 0] if singly else x.dot(weight)) + bias
            return x
        compute = kernel.infer if kernel else partial(through_torch, self)
        return np.array([compute(row) for row in x]) if singly else compute(x)


def stages_of(module: nn.Module) -> list[Stage] | None:
    """What the kernels would do in place of calling it, if they can."""
    if shortcut := shortcut_of(module, "kernel_stages"):
        return shortcut(module)
    return [stage] if (stage := stage_of(module)) else None


def l1_normed(formula: Callable[[Tensor], Tensor], net: nn.Module, x: Tensor) -> Tensor:
    """`formula(net(x))`. One autograd node, as long as the formula divides each row by its mean absolute value."""
    stages = _with_l1_norm(formula, net) if fused.takes(x) else None
    output = fused.run(net._cache, stages, x) if stages else None  # type: ignore[arg-type]
    return formula(net(x)) if output is None else output


def infer_l1_normed(formula: Callable[[Tensor], Tensor], net: nn.Module, x: np.ndarray) -> np.ndarray:
    stages = _with_l1_norm(formula, net)
    kernel = stages and fused.kernel_for_rows(net._cache, stages, x)  # type: ignore[arg-type]
    if kernel:
        return kernel.infer(x)
    return as_rows(lambda rows: formula(torch.from_numpy(rows)).numpy(), outputs(net, x))


def _with_l1_norm(formula: Callable[[Tensor], Tensor], net: nn.Module) -> list[Stage] | None:
    stages = stages_of(net) if isinstance(net, MLP) else None
    return [*stages, _L1_NORM] if stages and fused.is_unedited(formula, _try_out) else None


def _try_out(formula: Callable[[Tensor], Tensor], rows: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    return [formula(rows)], [in_torch(_L1_NORM, rows, None)]


def infer(module: nn.Module, *inputs: np.ndarray) -> np.ndarray:
    """A module's output for one row, through NumPy where its class offers that: calls into torch cost more."""
    if shortcut := shortcut_of(module):
        return shortcut(module, *inputs)
    own = vars(type(module)).get("infer")  # an unmarked one is a user's, and holds for the class that defines it
    if own and not hasattr(own, "stands_for") and len(inputs) == 1 and is_bare(module):
        return type(module).infer(module, *inputs)  # type: ignore[attr-defined]
    return through_torch(module, *inputs)


def outputs(module: nn.Module, *inputs: np.ndarray) -> np.ndarray:
    """For one observation, or for rows of them in one pass."""
    is_few = type(first := inputs[0]) is np.ndarray and 0 < len(first) <= _MOST_ROWS_WITHOUT_TORCH
    if is_few and (shortcut := shortcut_of(module)) and shortcut.takes_rows:
        return shortcut(module, *inputs)
    return infer(module, *inputs) if first.ndim == 1 else _in_torch(module, *inputs)


def as_rows(function: Callable[..., Any], *inputs: np.ndarray) -> np.ndarray:
    """Applies a function of rows to rows, or to one vector or image."""
    return function(*inputs) if inputs[0].ndim == 2 else function(*(x[None] for x in inputs))[0, ...]


def through_torch(module: nn.Module, *inputs: np.ndarray) -> np.ndarray:
    return as_rows(partial(_in_torch, module), *inputs)


@torch.no_grad()
def _in_torch(module: nn.Module, *inputs: np.ndarray) -> Any:
    device = next((parameter.device for parameter in module.parameters()), None)
    rows = [as_tensor(x) for x in inputs]
    if device is not None:
        # Not waiting for the copy lets the layers be launched while the last update still runs.
        rows = [row.to(device, non_blocking=device.type == "cuda") for row in rows]
    output = module(*rows)
    return Resident(output) if isinstance(inputs[0], Resident) else output.cpu().numpy()
