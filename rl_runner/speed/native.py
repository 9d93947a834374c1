"""Loads the compiled kernels. They take bare addresses, so a caller checks every tensor first."""

import ctypes
import math
import platform
import sys
from collections.abc import Sequence
from ctypes import POINTER, c_double, c_long, c_void_p
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rl_runner.speed import private

_RUNNABLE = {"AVX512": ("avx512", "avx2"), "AVX2": ("avx2",)}
_MATRIX = (c_void_p, c_long, c_long)  # an address and two strides
_SIGNATURES = {
    "tape_before": (c_void_p, c_long, c_long),
    "rows_together": (c_void_p, c_long),
    "has_quick_bfloat16": (),
    "drop_as": (c_void_p, c_long, c_void_p, c_void_p, c_long),
    "forward": (c_void_p, c_long, *_MATRIX, *[c_void_p] * 4, c_long),
    "backward": (c_void_p, c_long, *_MATRIX, c_void_p, c_void_p, *_MATRIX, c_void_p, c_void_p, c_long),
    "quantile_loss": (*[c_long] * 4, c_void_p, c_void_p, c_long, c_void_p, c_void_p),
    "sample_forward": (c_long, c_long, c_double, c_double, *[c_void_p] * 5),
    "sample_backward": (c_long, c_long, c_double, c_double, *[c_void_p] * 3, *_MATRIX, c_void_p, c_long, c_void_p),
    "tree_set": (c_long, c_long, c_void_p, c_long, c_long, c_void_p, c_void_p, c_long),
    "tree_descend": (c_long, c_long, c_void_p, c_long, c_void_p, c_void_p),
    "apply_all": (c_void_p, c_long),
    "adam_step": (c_void_p, *[c_double] * 7),
    "rmsprop_step": (c_void_p, *[c_double] * 5),
}


class _Adam(ctypes.Structure):
    _fields_ = (
        ("tensors", c_long),
        ("sizes", POINTER(c_long)),
        ("weights", POINTER(c_void_p)),
        *((name, c_void_p) for name in ("gradient", "mean", "square", "steps", "unclipped_norm")),
    )


def __getattr__(name: str) -> Any:
    if name == "KernelCache":  # where an MLP that a release pickled looks for it
        return import_module("rl_runner.speed.chain").KernelCache
    raise AttributeError(name)


def _runnable() -> tuple[str, ...]:
    if sys.platform not in ("linux", "darwin"):
        return ()
    if platform.machine() in ("aarch64", "arm64"):
        return ("neon",)
    return _RUNNABLE.get(torch.backends.cpu.get_cpu_capability(), ()) if sys.platform == "linux" else ()


@cache
def libraries() -> dict[str, ctypes.CDLL]:
    """The kernels that were compiled and that this CPU can run, the fastest first."""
    found = {}
    for name in () if private.MISSING else _runnable():
        try:
            library = ctypes.CDLL(str(Path(__file__).with_name("kernels") / f"lib{name}.so"))
            for function, arguments in _SIGNATURES.items():
                getattr(library, function).argtypes, getattr(library, function).restype = arguments, c_long
        except (OSError, AttributeError):  # none was built, or from older sources
            continue
        found[name] = library
    return found


def library() -> Any:
    return next(iter(libraries().values()), None)


def missing_kernels() -> str | None:
    """Advice, on a machine that could take the fast path but does not."""
    if private.MISSING:
        return f"Training takes the plain path, which is slower: {private.complaint()}. Try a newer rlrun."
    if _runnable() and not libraries():
        return "The CPU kernels are not compiled, so training is slower. Install a C compiler and reinstall rlrun."
    return None


def address(tensor: Tensor | None) -> int | None:
    return None if tensor is None else tensor.data_ptr()


def memory_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def view_of(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


def is_dense(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype is torch.float32 and tensor.is_contiguous()


class StepKernel:
    """Clips and steps in one call. `state` is the flat gradient, the two moments, the steps and the norm."""

    def __init__(self, parameters: Sequence[Tensor], state: Sequence[Tensor | None]) -> None:
        self._parameters, self._state, self._sizes = parameters, state, list(map(Tensor.numel, parameters))
        self._bind()

    def _bind(self) -> None:
        parameters, state = self._parameters, self._state
        self._weights = [parameter.detach() for parameter in parameters]  # keeps the addresses valid
        self._addresses = [weight.data_ptr() for weight in self._weights]
        usable = all(tensor is None or is_dense(tensor) for tensor in (*parameters, *state))
        self._library = library() if usable and self._sizes == list(map(Tensor.numel, parameters)) else None
        self._adam = _Adam(
            len(parameters),
            (c_long * len(parameters))(*self._sizes),
            (c_void_p * len(parameters))(*self._addresses),
            *map(address, state),
        )

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return StepKernel, (self._parameters, self._state)

    def step(self, function: str, lr: float, max_grad_norm: float | None, *constants: float) -> bool:
        """`function` and `constants` are as in adam.c. False, with nothing done, where torch must do the work."""
        if self._addresses != list(map(Tensor.data_ptr, self._parameters)):
            self._bind()  # torch would round otherwise than a resumed run, whose optimiser is new
        if self._library is None:
            return False
        max_norm = math.inf if max_grad_norm is None else max_grad_norm
        getattr(self._library, function)(ctypes.addressof(self._adam), lr, max_norm, *constants)
        return True
