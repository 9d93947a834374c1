"""The compiled passes of a chain of stages, and the checks that its tensors are what the kernels take them for."""

import ctypes
import math
from collections.abc import Iterator, Sequence
from ctypes import POINTER, c_double, c_long, c_void_p
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rl_runner.speed import native
from rl_runner.speed.native import address, is_dense
from rl_runner.speed.passes import live
from rl_runner.speed.precision import is_rounding, is_wide
from rl_runner.speed.stages import ACTIVATIONS, KINDS, Stage, patches_of

_FLOAT, _CPU = torch.float32, torch.device("cpu")
_SLOTS = 4  # for a stage's learned tensors
# How many of them it may have.
_LEARNED = {"linear": (1, 2), "noisy": (4,), "convolution": (1, 2), "layer_norm": (1, 2), "rms_norm": (1,)}
_MOST_BORROWED = 3 << 20  # floats; the allocator maps larger blocks afresh each time
_MOST_KERNELS = 8  # of one module, in its modes and precisions


class _Stage(ctypes.Structure):
    _fields_ = (
        *((name, c_long) for name in ("kind", "activation", "inputs", "outputs")),
        ("learned", c_void_p * _SLOTS),
        ("statistics", c_void_p * 3),
        *((name, c_double) for name in ("eps", "momentum", "dropout")),
        *((name, c_long) for name in ("warmup", "bfloat16")),
        ("geometry", c_long * 6),
    )


class _Net(ctypes.Structure):
    _fields_ = (("count", c_long), ("stages", POINTER(_Stage)))


class Notes(NamedTuple):
    """What a forward pass leaves for the backward one."""

    tape: Any  # a tensor, if there will be one
    seeds: Tensor | None


class Kernel:
    """The passes of the stages whose tensors lie at these addresses."""

    def __init__(self, library: ctypes.CDLL, stages: Sequence[Stage], widths: list[int], rounded: list[bool]) -> None:
        self._library, self.stages, self._widths = library, stages, widths
        self.inputs, self.outputs = widths[0], widths[-1]
        self._weights = [weight.detach() for stage in stages for weight in stage.learned]  # keeps the addresses valid
        self._statistics = [tensor.detach() for stage in stages for tensor in stage.statistics]
        self._slots = [_SLOTS * at + slot for at, stage in enumerate(stages) for slot in range(len(stage.learned))]
        self._drops = any(stage.dropout for stage in stages)
        self.takes_any_strides = all(stage.kind == "linear" for stage in stages) and not any(rounded)
        self.fewest_samples = 2 * any(stage.kind in ("batch_norm", "renorm") for stage in stages)
        self.takes_one_row = not (self._drops or self.fewest_samples)
        self.draws = sum(sum(widths[at : at + 2]) for at, stage in enumerate(stages) if stage.kind == "noisy")
        described = (_Stage * len(stages))()
        for at, stage in enumerate(stages):
            tensors = tuple(map(address, stage.learned)), tuple(map(address, stage.statistics))
            numbers = stage.eps, stage.momentum, stage.dropout, int(stage.warmup), rounded[at], stage.geometry
            names = KINDS.index(stage.kind), ACTIVATIONS.index(stage.activation)
            described[at] = _Stage(*names, widths[at], widths[at + 1], *tensors, *numbers)
        self._net = _Net(len(stages), described)
        self._as_parameter_ = ctypes.addressof(self._net)  # what ctypes passes for this object
        self._row: Any = ctypes.c_float * self.outputs

    def forward(self, x: Tensor, normal: Tensor | None, for_backward: bool = True) -> tuple[Tensor, Notes]:
        """`normal` has the noisy stages' draws."""
        samples, count = x.shape[0], len(self.stages)
        floats = partial(self._library.tape_before, self)
        borrows = not for_backward and floats(self._library.rows_together(self, samples), count) <= _MOST_BORROWED
        tape = None if borrows else torch.empty(floats(samples, count), dtype=_FLOAT, device=_CPU)
        seeds = torch.randint(2**31, (2 * count,), dtype=torch.int32, device=_CPU) if self._drops else None
        output = torch.empty(samples, self.outputs, dtype=_FLOAT, device=_CPU)
        arguments = x.data_ptr(), *x.stride(), address(tape), address(seeds), address(normal), output.data_ptr()
        live(self._library.forward, self, samples, *arguments, torch.get_num_threads(), writes=self._statistics)
        return output, Notes(tape, seeds)

    def takes_draws(self, normal: Tensor | None) -> bool:
        return not self.draws or (normal is not None and is_dense(normal) and normal.numel() == self.draws)

    def infer(self, x: np.ndarray, normal: Tensor | None = None) -> np.ndarray:
        """For one row or several, without calling torch."""
        if not self.takes_draws(normal):
            raise RuntimeError(f"the noisy layers need {self.draws} draws in float32 on the CPU")
        output = (self._row * (rows := x.size // self.inputs))()
        self._library.forward(self, rows, x.tobytes(), self.inputs, 1, None, None, address(normal), output, 1)
        return np.ndarray((*x.shape[:-1], self.outputs), np.float32, output)

    def backward(
        self, x: Tensor, notes: Notes, grad: Tensor, into: Sequence[Tensor | None], of_x: bool
    ) -> Tensor | None:
        """Add each weight's gradient to its dense tensor in `into`, if it has one. Uses up the tape."""
        if any(t is not None and t.shape != weight.shape for t, weight in zip(into, self._weights, strict=True)):
            raise RuntimeError("a weight changed its shape after its optimiser was made")
        samples = grad.shape[0]
        if x.shape != (samples, self.inputs) or x.dtype is not _FLOAT or self.laid_out(x) is not x:
            raise RuntimeError("a network's input was replaced before its backward pass")
        grad, gradients = self.laid_out(grad), (c_void_p * (_SLOTS * len(self.stages)))()
        for slot, tensor in zip(self._slots, into, strict=True):
            gradients[slot] = address(tensor)
        x_grad = torch.empty(samples, self.inputs, dtype=_FLOAT, device=_CPU) if of_x else None
        given = x.data_ptr(), *x.stride(), *map(address, notes), grad.data_ptr(), *grad.stride()
        live(self._library.backward, self, samples, *given, gradients, address(x_grad), torch.get_num_threads())
        return x_grad

    def laid_out(self, rows: Tensor) -> Tensor:
        return rows if self.takes_any_strides or rows.stride(1) == 1 else rows.contiguous()

    def noted(self, notes: Notes, samples: int) -> Iterator[Any]:
        """For each stage, what `stages.in_torch` needs."""
        for at, stage in enumerate(self.stages):
            inputs, outputs = self._widths[at : at + 2]
            own = notes.tape[self._library.tape_before(self, samples, at) :]
            if stage.dropout:
                factors = torch.ones(samples, outputs, dtype=_FLOAT, device=_CPU)
                live(self._library.drop_as, self, at, address(notes.seeds), factors.data_ptr(), samples)
                yield factors
            elif stage.statistics:
                yield own.as_strided((4, inputs), ((-(-inputs // 16) | 1) * 16, 1)).clone()  # rows as in norms.h
            else:
                yield own[: inputs + outputs].clone().split([inputs, outputs]) if stage.kind == "noisy" else None


class KernelCache:
    """Keeps one module's kernels and arrays up to date with its weights."""

    def __init__(self) -> None:
        self._kernels: dict[Any, Kernel | None] = {}
        self._views: tuple[list[int], list[Any]] = ([], [])

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return KernelCache, ()  # a copy's weights lie elsewhere

    def arrays(self, weights: Sequence[Tensor]) -> list[Any]:
        """NumPy's views of each linear layer's weight, transposed, and bias."""
        addresses = [weight.data_ptr() for weight in weights]
        if addresses != self._views[0]:
            views = [weight.detach().numpy().T for weight in weights]
            self._views = addresses, list(zip(views[::2], views[1::2], strict=True))
        return self._views[1]

    def kernel_for(self, stages: Sequence[Stage], inputs: int) -> Kernel | None:
        """None where torch must do the work, or say what is wrong with the call."""
        described: list[Any] = [inputs, is_rounding()]
        for stage in stages:
            described += stage.kind, stage.activation, stage[4:]
            described += [(t.data_ptr(), t.shape, t.is_contiguous()) for t in stage.learned + stage.statistics]
        if (key := tuple(described)) not in self._kernels:
            if len(self._kernels) == _MOST_KERNELS:
                del self._kernels[next(iter(self._kernels))]
            self._kernels[key] = _new_kernel(stages, inputs)
        return self._kernels[key]


def _new_kernel(stages: Sequence[Stage], inputs: int) -> Kernel | None:
    library, widths = native.library(), [inputs]
    for stage in stages:
        widths.append(_outputs_of(stage, widths[-1]))
    if library is None or not all(widths) or (stages[-1].kind == "add" and widths[-1] != inputs):
        return None
    rounded = [is_rounding() and bool(stage.learned) and is_wide(stage.learned[0]) for stage in stages]
    return None if any(rounded) and not library.has_quick_bfloat16() else Kernel(library, stages, widths, rounded)


def _outputs_of(stage: Stage, inputs: int) -> int:
    """0 if its tensors do not fit."""
    learned, statistics = stage.learned, stage.statistics
    if len(learned) not in _LEARNED.get(stage.kind, (2,) if statistics else (0,)) or not 0 <= stage.dropout < 1:
        return 0
    weight: tuple[int, ...] = (inputs,)
    if stage.kind in ("linear", "noisy", "convolution") and learned[0].dim():
        weight = len(learned[0]), inputs
    outputs = weight[0]
    if stage.geometry:
        channels, height, width, size, _, padding = stage.geometry
        weight = outputs, channels, size, size
        outputs *= math.prod(patches_of(stage)) * (inputs == channels * height * width and padding >= 0)
    shapes = [weight, weight[:1]] * 2
    fit = all(is_dense(t) and t.shape == shape for t, shape in zip(learned + statistics[:2], shapes, strict=False))
    return outputs * (fit and all(t.is_cpu and t.dtype is torch.int64 and t.numel() == 1 for t in statistics[2:]))
