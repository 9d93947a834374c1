"""Calls the compiled kernels. They take bare addresses, so every tensor is checked here first."""

from __future__ import annotations

import ctypes
import math
import sys
from collections.abc import Sequence
from ctypes import POINTER, c_double, c_long, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from rl_runner.speed.passes import live

_ACTIVATIONS = ("relu", "elu", "tanh")  # in the order of the kernels' enum
_RUNNABLE = {"AVX512": ("avx512", "avx2"), "AVX2": ("avx2",)}
_MATRIX = (c_void_p, c_long, c_long)  # an address and two strides
_FLOAT, _CPU = torch.float32, torch.device("cpu")


class _Net(ctypes.Structure):
    _fields_ = (("layers", c_long), ("activation", c_long), ("widths", POINTER(c_long)), ("weights", POINTER(c_void_p)))


class _Adam(ctypes.Structure):
    _fields_ = (
        ("tensors", c_long),
        ("sizes", POINTER(c_long)),
        ("weights", POINTER(c_void_p)),
        *((name, c_void_p) for name in ("gradient", "mean", "square", "steps")),
    )


@cache
def libraries() -> dict[str, ctypes.CDLL]:
    """The kernels that were compiled and that this CPU can run, the fastest first."""
    found = {}
    for name in _RUNNABLE.get(torch.backends.cpu.get_cpu_capability(), ()):
        try:
            library = found[name] = ctypes.CDLL(str(Path(__file__).with_name("kernels") / f"lib{name}.so"))
        except OSError:
            continue
        library.tape_size.argtypes, library.tape_size.restype = (c_void_p, c_long), c_long
        library.forward.argtypes = (c_void_p, c_long, *_MATRIX, c_void_p, c_void_p, c_long)
        library.backward.argtypes = (c_void_p, c_long, *_MATRIX, c_void_p, *_MATRIX, c_void_p, c_void_p, c_long)
        library.quantile_loss.argtypes = (*[c_long] * 4, c_void_p, c_void_p, c_long, c_void_p, c_void_p)
        library.adam_step.argtypes = (c_void_p, *[c_double] * 7)
    return found


def missing_kernels() -> str | None:
    """Advice, on a machine that could run the kernels but has none."""
    if sys.platform == "linux" and torch.backends.cpu.get_cpu_capability() in _RUNNABLE and not libraries():
        return "The CPU kernels are not compiled, so training is slower. Install a C compiler and reinstall rlrun."
    return None


class Kernel:
    """The passes of the MLP whose weights lie at these addresses."""

    def __init__(self, library: ctypes.CDLL, weights: Sequence[Tensor], activation: str) -> None:
        self._library = library
        self._weights = [weight.detach() for weight in weights]  # keeps the addresses valid
        widths = [weights[0].shape[1], *(len(bias) for bias in weights[1::2])]
        self.inputs, self.outputs = widths[0], widths[-1]
        self._addresses = c_void_p * len(weights)
        self._net = _Net(
            len(widths) - 1,
            _ACTIVATIONS.index(activation),
            (c_long * len(widths))(*widths),
            self._addresses(*(weight.data_ptr() for weight in weights)),
        )
        self._as_parameter_ = ctypes.addressof(self._net)  # what ctypes passes for this object

    def new_tape(self, x: Tensor) -> Tensor:
        return torch.empty(self._library.tape_size(self, x.shape[0]), dtype=_FLOAT, device=_CPU)

    def forward(self, x: Tensor, tape: Tensor) -> Tensor:
        """The output. What `backward` needs is written on `tape`."""
        samples = x.shape[0]
        output = torch.empty(samples, self.outputs, dtype=_FLOAT, device=_CPU)
        arguments = x.data_ptr(), *x.stride(), tape.data_ptr(), output.data_ptr()
        live(self._library.forward, self, samples, *arguments, torch.get_num_threads())
        return output

    def backward(
        self, x: Tensor, tape: Tensor, grad: Tensor, into: Sequence[Tensor | None], of_x: bool
    ) -> Tensor | None:
        """Add each weight's gradient to its dense tensor in `into`, if it has one. Uses up the tape."""
        if any(t is not None and t.shape != weight.shape for t, weight in zip(into, self._weights, strict=True)):
            raise RuntimeError("a weight changed its shape after its optimiser was made")
        samples = grad.shape[0]
        if x.shape != (samples, self.inputs) or x.dtype is not _FLOAT:
            raise RuntimeError("a network's input was replaced before its backward pass")
        x_grad = torch.empty(samples, self.inputs, dtype=_FLOAT, device=_CPU) if of_x else None
        given = x.data_ptr(), *x.stride(), tape.data_ptr(), grad.data_ptr(), *grad.stride()
        wanted = self._addresses(*map(_address, into)), _address(x_grad)
        live(self._library.backward, self, samples, *given, *wanted, torch.get_num_threads())
        return x_grad


def _address(tensor: Tensor | None) -> int | None:
    return None if tensor is None else tensor.data_ptr()


class KernelCache:
    """Keeps one MLP's kernel and arrays up to date with its weights."""

    def __init__(self) -> None:
        self._key: Any = None
        self._kernel: Kernel | None = None
        self._views: tuple[list[int], list[Any]] = ([], [])

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return KernelCache, ()  # a copy's weights lie elsewhere

    def array_layers(self, weights: Sequence[Tensor]) -> list[Any]:
        """Each linear layer as a function of one NumPy vector, on views of the weights."""
        addresses = [weight.data_ptr() for weight in weights]
        if addresses != self._views[0]:
            views = [weight.detach().numpy() for weight in weights]
            pairs = zip(views[::2], views[1::2], strict=True)
            self._views = addresses, [lambda x, w=weight, b=bias: w.dot(x) + b for weight, bias in pairs]
        return self._views[1]

    def kernel_for(self, x: Tensor, weights: Sequence[Tensor], activation: str) -> Kernel | None:
        """None where torch must do the work, or say what is wrong with the call."""
        # A tracer cannot see into the kernels.
        if type(x) not in (Tensor, Parameter) or torch.compiler.is_compiling() or torch.jit.is_tracing():
            return None
        if not (x.is_cpu and x.dtype is _FLOAT and x.dim() == 2):
            return None
        key = activation, [(weight.data_ptr(), weight.shape, weight.is_contiguous()) for weight in weights]
        if key != self._key:
            library = next(iter(libraries().values()), None)
            fits = activation in _ACTIVATIONS and _form_an_mlp(weights)
            self._kernel = Kernel(library, weights, activation) if library and fits else None
            self._key = key
        return self._kernel if self._kernel is not None and x.shape[1] == self._kernel.inputs else None


def _form_an_mlp(weights: Sequence[Tensor]) -> bool:
    inputs = weights[0].shape[-1]
    for weight, bias in zip(weights[::2], weights[1::2], strict=True):
        if weight.shape != (bias.numel(), inputs) or bias.dim() != 1 or not weight.numel():
            return False
        inputs = len(bias)
    return all(map(_is_dense, weights))


def _is_dense(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype is _FLOAT and tensor.is_contiguous()


class AdamKernel:
    """Clips and steps in one call. `state` is the flat gradient, the two flat moments and the count of steps."""

    def __init__(self, parameters: Sequence[Tensor], state: Sequence[Tensor]) -> None:
        self._parameters, self._state = parameters, state
        self._weights = [parameter.detach() for parameter in parameters]  # keeps the addresses valid
        self._addresses = [weight.data_ptr() for weight in self._weights]
        usable = all(map(_is_dense, [*parameters, *state]))
        self._library = next(iter(libraries().values()), None) if usable else None
        self._adam = _Adam(
            len(parameters),
            (c_long * len(parameters))(*(parameter.numel() for parameter in parameters)),
            (c_void_p * len(parameters))(*self._addresses),
            *(tensor.data_ptr() for tensor in state),
        )

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return AdamKernel, (self._parameters, self._state)

    def step(self, lr: float, max_grad_norm: float | None, *constants: float) -> bool:
        """`constants` are as in adam.c. False, with nothing done, where torch must do the work."""
        if self._library is None or self._addresses != [parameter.data_ptr() for parameter in self._parameters]:
            return False
        max_norm = math.inf if max_grad_norm is None else max_grad_norm
        self._library.adam_step(ctypes.addressof(self._adam), lr, max_norm, *constants)
        return True
