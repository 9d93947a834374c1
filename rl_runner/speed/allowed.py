"""The allow-list. Python code is watched, whoever wrote it; compiled code and its objects must be listed here."""

import builtins
import operator
import sys
import types
import warnings
import weakref
from collections import OrderedDict, defaultdict, deque, namedtuple
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import torch

from rl_runner.speed import private

# Objects that never change.
SLOTS = (types.MemberDescriptorType, types.GetSetDescriptorType, type(vars(namedtuple("Row", "field"))["field"]))
CONSTANTS = {
    *(type(None), type(...), type(NotImplemented), object, bool, int, float, complex, str, bytes, range, slice),
    *(types.CodeType, types.UnionType, types.GenericAlias, *SLOTS),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format, torch.finfo, torch.iinfo, torch.Size),
    *(kind for code in "?bhilqBHILQefd" for kind in (np.dtype(code).type, type(np.dtype(code)))),
}
# Objects that only hold others, and objects all of whose state `reach` can read.
WRAPPERS = (types.MethodType, types.MappingProxyType, partial, property, staticmethod, classmethod, type(cache(abs)))
_READABLE = {
    *(tuple, frozenset, list, deque, set, dict, OrderedDict, defaultdict, weakref.ref, np.ndarray),
    *(type, types.ModuleType, types.FunctionType, types.SimpleNamespace, torch.Tensor.__base__),
    type(private.find("torch._C._VariableFunctions")),  # a table of operations
    torch.Generator,  # a replay draws from it as the update would
}
_KINDS = {*CONSTANTS, *WRAPPERS, *_READABLE}

# Functions that compute from their arguments alone, or like torch's do nothing that the tape does not see.
_MODULES = {"torch", "math", "itertools", "functools", "_functools", "_abc"}
_BUILTINS = (
    "abs all any callable divmod enumerate filter id isinstance issubclass iter len map max min next pow reversed "
    "round sorted sum super zip"
)
_OPERATORS = "add sub mul truediv floordiv mod pow neg and_ or_ not_ eq ne lt le gt ge getitem index matmul"
_NUMPY = "array asarray asanyarray arange dtype empty zeros"
_FUNCTIONS = {
    *(getattr(builtins, name) for name in _BUILTINS.split()),
    *(getattr(operator, name) for name in _OPERATORS.split()),
    *(getattr(np, name) for name in _NUMPY.split()),
    *(object.__new__, object.__init__, object.__setattr__, object.__eq__, object.__hash__),
    *(type.__new__, type.__init__, type.__call__, type.__setattr__, warnings.warn),
}
_ON_ARRAYS = (np.ufunc, type(np.mean))
# The kinds whose methods may be called. The others' can read any attribute, or a generator's state.
_WITH_METHODS = {*_KINDS, types.GeneratorType, np.ufunc} - {object, type, torch.Generator}

# Python that is not watched. None of it keeps state that decides a number.
_TRUSTED = (
    *("rl_runner.speed.", "rl_runner.parts.options.", "lazy_loader."),
    *("torch.autograd.graph.", "torch.autograd.profiler.", "torch.utils.hooks.", "torch.utils._pytree."),
)
_TRUSTED_FROM = {"torch.overrides": "contextlib", "rl_runner.speed.graphs": "torch.cuda"}  # by the caller
_WATCHED_ALL_THE_SAME = ("rl_runner.speed.stages", "rl_runner.speed.graphs")

# What may be asked of a tensor, apart from operations that give tensors.
TENSOR_FACTS = {
    *("shape", "size", "dim", "ndim", "ndimension", "numel", "nelement", "__len__", "__iter__", "stride", "layout"),
    *("dtype", "result_type", "element_size", "is_floating_point", "is_complex", "is_contiguous", "data_ptr"),
    *("device", "is_cpu", "is_cuda", "is_meta", "is_sparse", "is_nested", "is_quantized", "__hash__"),
    *("requires_grad", "is_leaf", "grad_fn", "retains_grad", "register_hook", "_backward_hooks"),
}

# What may be caught, since no operation raises it for some of a tensor's values and not for others.
ERRORS = ("AttributeError", "KeyError", "TypeError", "StopIteration", "ImportError")

_IMMUTABLE, _HEAP_TYPE = 1 << 8, 1 << 9
_ROUTINES = (
    *(types.BuiltinFunctionType, types.MethodDescriptorType, types.ClassMethodDescriptorType),
    *(types.WrapperDescriptorType, types.MethodWrapperType),
)


def is_allowed(value: Any) -> bool:
    if type(value) in _ROUTINES:
        if value in _FUNCTIONS:
            return True
        if module := getattr(value, "__module__", None):
            return module.partition(".")[0] in _MODULES
        owner = getattr(value, "__objclass__", None) or value.__self__
        return _has_safe_methods(owner if isinstance(owner, type) else type(owner))
    if issubclass(type(value), type):
        if issubclass(value, BaseException):
            return value.__name__ in ERRORS
        return all(base in _KINDS or _has_safe_methods(base) for base in _compiled_among(value.__mro__))
    return type(value) in _ON_ARRAYS or _KINDS.issuperset(_compiled_among(type(value).__mro__))


def _has_safe_methods(kind: type) -> bool:
    if kind in _WITH_METHODS or kind in _FUNCTIONS or issubclass(kind, BaseException | np.number):
        return True
    return kind.__module__.partition(".")[0] in {*_MODULES, "pybind11_builtins"} and kind is not torch.Generator


@lru_cache(1024)
def _compiled_among(kinds: tuple[type, ...]) -> list[type]:
    return [kind for kind in kinds if is_compiled(kind)]


@lru_cache(1024)
def is_compiled(kind: type) -> bool:
    made_in_python = kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE) == _HEAP_TYPE
    return not made_in_python or isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)


@cache
def is_trusted(module: str, caller: str) -> bool:
    if caller in _TRUSTED_FROM and module.startswith(_TRUSTED_FROM[caller]):
        return True
    return f"{module}.".startswith(_TRUSTED) and module not in _WATCHED_ALL_THE_SAME


@cache
def is_library(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    standard = module.partition(".")[0] in sys.stdlib_module_names and file.startswith(sys.base_prefix)
    return standard or f"{module}.".startswith(("torch.", "numpy.", "lazy_loader.", "rl_runner.speed.", "namedtuple_"))
