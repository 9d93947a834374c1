"""The private names of torch that the fast paths use. If a release lacks one, all take the plain path instead."""

from pkgutil import resolve_name
from typing import Any

import torch

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_GLOBAL_HOOKS = [f"torch.nn.modules.module._global{name}" for name in _HOOKS]
_FOREACH = "add_ addcmul addcmul_ clamp_min copy_ div lerp_ mul_ sqrt sub_"
NAMES = (
    "torch.autograd.Variable._execution_engine.run_backward",
    "torch.utils._python_dispatch.TorchDispatchMode",
    "torch._C._AutoDispatchBelowADInplaceOrView",
    "torch._C._nn",
    "torch._C._VariableFunctions",
    "torch._C._dynamo.guards.GlobalStateGuard",
    "torch._C._dynamo.guards.dict_version",
    "torch._fused_adam_",
    "torch._fused_adamw_",
    "torch.Tensor._backward_hooks",
    "torch.Tensor._post_accumulate_grad_hooks",
    "torch.Tensor._version",
    "torch.default_generator._cdata",
    "torch.ops.aten.relu.default._op",
    "torch.ops.aten.relu.default._schema",
    "torch._C._are_functorch_transforms_active",
    *_GLOBAL_HOOKS,
    *(f"torch._foreach_{name}" for name in _FOREACH.split()),
)


def find(name: str, otherwise: Any = None) -> Any:
    try:
        return resolve_name(name)
    except (ImportError, AttributeError):
        return otherwise


def _missing() -> list[str]:
    tables = {"_parameters", "_buffers", "_modules", *_HOOKS} - vars(torch.nn.Module()).keys()
    return [name for name in NAMES if find(name) is None] + [f"torch.nn.Module.{name}" for name in sorted(tables)]


MISSING = _missing()
TorchDispatchMode: Any = find("torch.utils._python_dispatch.TorchDispatchMode", object)
hooks_on_all_modules = tuple(map(find, _GLOBAL_HOOKS))
dict_version = find("torch._C._dynamo.guards.dict_version")


def times_written(tensor: torch.Tensor) -> int:
    """In place, as autograd counts them."""
    return getattr(tensor, "_version", 1)


def complaint() -> str:
    return f"torch {torch.__version__} lacks {', '.join(MISSING)}"
