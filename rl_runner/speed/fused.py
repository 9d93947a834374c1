"""A chain of layers, such as a whole MLP, as one autograd node on the CPU, around the compiled kernels.

Under `backward_into`, weight gradients are added straight into `.grad`, and skipped for networks that are not
being trained, such as the critic in an actor's loss. Anywhere else the node returns ordinary gradients, and it
can be differentiated twice.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner.speed import private
from rl_runner.speed.chain import Kernel, KernelCache
from rl_runner.speed.passes import unwatched
from rl_runner.speed.stages import Stage, child, in_torch, is_bare, learned_of

_ENGINE = private.find("torch.autograd.Variable._execution_engine")
_AS_BACKWARD = {"allow_unreachable": True, "accumulate_grad": True}
_ONE = torch.ones((), dtype=torch.float32, device="cpu")

_destinations: dict[int, Tensor] | None = None  # the `.grad` buffers by parameter id
_verdicts: dict[Any, bool] = {}


def backward_into(loss: Tensor, parameters: tuple[Tensor, ...], grads_by_id: dict[int, Tensor]) -> None:
    """`loss.backward(inputs=parameters)`, given their `.grad` buffers."""
    global _destinations
    _destinations = grads_by_id
    try:
        if loss.is_cpu and loss.dtype is _ONE.dtype and not loss.dim() and not private.MISSING:
            # For small networks, the checks around this call cost as much as the kernels.
            _ENGINE.run_backward((loss,), (_ONE,), False, False, parameters, **_AS_BACKWARD)
        else:
            torch.autograd.backward(loss, inputs=parameters)
    finally:
        _destinations = None


def weights_of(mlp: nn.Module) -> list[Tensor] | None:
    """Weight, bias, weight, ... of its `layers`, read afresh. None if a layer does more than multiply and add."""
    if private.MISSING:
        return None
    weights: list[Tensor] = []
    for layer in child(mlp, "layers")._modules.values():
        learned = learned_of(layer) if type(layer) is nn.Linear and is_bare(layer) else None
        if learned is None or len(learned) != 2:
            return None
        weights += learned
    return weights


def takes(x: Any) -> bool:
    """Whether the kernels can be given these rows."""
    # Neither a tracer, nor torch.func, nor autocast can see into them.
    if private.MISSING or torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    is_changed = torch._C._are_functorch_transforms_active() or torch.is_autocast_enabled("cpu")
    return not is_changed and type(x) in (Tensor, nn.Parameter) and x.is_cpu and x.dtype is _ONE.dtype and x.dim() == 2


def is_unedited(formula: Callable[..., Any], try_out: Callable[[Any, Tensor], tuple[Any, Any]]) -> bool:
    """Whether a kernel may stand in for a function: it is rlrun's, and no edit of it shows in values or gradients.

    `try_out(formula, rows)` gives the function's results and the kernel's.
    """
    if not getattr(formula, "__globals__", {}).get("__name__", "").startswith("rl_runner."):
        return False
    if formula.__code__ not in _verdicts:
        _verdicts[formula.__code__] = unwatched(_agree, partial(try_out, formula))
    return _verdicts[formula.__code__]


@torch.inference_mode(False)
@torch.enable_grad()
def _agree(try_out: Callable[[Tensor], tuple[Any, Any]]) -> bool:
    # Rows and columns of very different sizes, which reach the formulas' bounds.
    table = [[2e-9, -1e-9, 1e-9, 0], [0.1, -2, -30, 8], [0.2, 1, 4, 9], [-0.1, 0.5, 0.3, 12], [0, -1, 20, 11]]
    rows = torch.tensor(table, dtype=torch.float32, device="cpu", requires_grad=True)
    both = [list(results) for results in try_out(rows)]
    for results in both:
        if (loss := torch.stack([result.sin().sum() for result in results]).sum()).requires_grad:
            results += torch.autograd.grad(loss, rows)
    return len(both[0]) == len(both[1]) and all(
        a.shape == b.shape and torch.allclose(a, b, rtol=1e-4, atol=1e-4) for a, b in zip(*both, strict=True)
    )


def run(cache: KernelCache, stages: Sequence[Stage] | None, x: Tensor, normal: Tensor | None = None) -> Tensor | None:
    """None, with nothing done, where torch must do the work. The kernels must take `x`."""
    kernel = cache.kernel_for(stages, x.shape[1]) if stages else None
    if kernel is None or stages is None or x.shape[0] < kernel.fewest_samples or not kernel.takes_draws(normal):
        return None
    if torch.is_grad_enabled():
        return _apply_node((kernel, normal), kernel.laid_out(x), *[t for stage in stages for t in stage.learned])
    return kernel.forward(kernel.laid_out(x), normal, for_backward=False)[0]


def kernel_for_rows(cache: KernelCache, stages: Sequence[Stage] | None, x: Any) -> Kernel | None:
    """The kernel whose `infer` can be given this NumPy vector, or these rows."""
    fits = type(x) is np.ndarray and x.ndim in (1, 2) and x.dtype == np.float32
    kernel = cache.kernel_for(stages, x.shape[-1]) if stages and fits else None
    return kernel if kernel and kernel.takes_one_row else None


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, given: tuple[Kernel, Tensor | None], x: Tensor, *weights: Tensor) -> Tensor:
        ctx.kernel, normal = given
        ctx.save_for_backward(x, *weights)
        output, ctx.notes = ctx.kernel.forward(x, normal)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, *weights = ctx.saved_tensors
        if _destinations is None or torch.is_grad_enabled():
            return None, *_ordinary_gradients(ctx, grad, x, weights)
        needed = ctx.needs_input_grad[2:]
        into = [_destinations.get(id(w)) if is_needed else None for w, is_needed in zip(weights, needed, strict=True)]
        x_grad = ctx.kernel.backward(x, ctx.notes, grad, into, of_x=ctx.needs_input_grad[1])
        del ctx.notes
        return None, x_grad, *[None] * len(weights)


_apply_node = super(torch.autograd.Function, _Node).apply  # past Function's slow preamble


def _ordinary_gradients(ctx: Any, grad: Tensor, x: Tensor, weights: Sequence[Tensor]) -> list[Tensor | None]:
    """The gradients of the same layers under plain autograd."""
    twice, needed = torch.is_grad_enabled(), ctx.needs_input_grad[1:]
    with torch.enable_grad():
        # Aliases keep these derivatives partial where `x` itself depends on the weights.
        aliases = [tensor.view_as(tensor) for tensor in (x, *weights)]
        output, learned = aliases[0], iter(aliases[1:])
        for stage, noted in zip(ctx.kernel.stages, ctx.kernel.noted(ctx.notes, len(x)), strict=True):
            output = in_torch(stage._replace(learned=tuple(islice(learned, len(stage.learned)))), output, noted)
            output = output + aliases[0] if stage.kind == "add" else output
    wanted = [alias for alias, is_needed in zip(aliases, needed, strict=True) if is_needed]
    gradients = iter(torch.autograd.grad(output, wanted, grad, create_graph=twice))
    return [next(gradients) if is_needed else None for is_needed in needed]
