"""Hands a tape's elementwise operations to kernels/elementwise.c. In torch, each costs far more than its sums."""

import ctypes
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_runner.speed import native

UNREDUCED, MEAN = 0, 1  # a loss's reductions
_LETTERS = {torch.float32: "f", torch.int64: "l", torch.bool: "b"}
_NUMBERS_THAT_FIT = {torch.float32: (float, int, bool), torch.int64: (int, bool), torch.bool: (bool,)}
_MOST_ELEMENTS = 32768  # beyond which torch shares the work between threads
_SHORT_ROW = 8

Step = tuple[str, Tensor, Sequence[Any]]  # a formula, its result and its inputs


class Program:
    """Operations that follow each other, as one call."""

    def __init__(self, words: list[int], tensors: list[Tensor]) -> None:
        self._code, self._tensors = array("l", words).tobytes(), tensors  # keeps the addresses valid
        self._apply_all = native.library().apply_all

    def __call__(self) -> None:
        self._apply_all(self._code, len(self._code))

    def extend(self, later: "Program") -> None:
        self._code += later._code
        self._tensors += later._tensors


def program_for(func: Any, args: Any, kwargs: dict[str, Any], outputs: list[Any]) -> Program | None:
    """Of an operation that has just given these outputs. None where torch must do the work."""
    result: Any = outputs[0] if len(outputs) == 1 and func.namespace == "aten" else None
    if not (native.library() and _is_plain(result) and result.numel() <= _MOST_ELEMENTS):
        return None
    words, tensors = list[int](), list[Tensor]()
    for name, output, inputs in _steps(func.overloadpacket.__name__.removesuffix("_"), args, kwargs, result):
        operands = [output, *(_as_tensor(value, inputs[0], output) for value in inputs)]
        if not all(_is_plain(operand) and not _overlaps(operand, output) for operand in operands):
            return None
        symbol = f"each_{name}_{''.join(_LETTERS[operand.dtype] for operand in operands)}"
        if not (hasattr(native.library(), symbol) and (layout := _layout(operands))):
            return None
        words += [ctypes.c_void_p.from_buffer(getattr(native.library(), symbol)).value or 0, len(operands), *layout]
        tensors += operands
    return Program(words, tensors) if words else None


def _steps(name: str, args: Any, kwargs: dict[str, Any], result: Tensor) -> list[Step]:
    if kwargs:
        return []
    if name in ("cat", "stack"):
        parts, dim = args[0], args[1] if args[1:] else 0
        if any(part.dim() != result.dim() - (name == "stack") for part in parts):
            return []
        places = result.unbind(dim) if name == "stack" else result.split([part.shape[dim] for part in parts], dim)
        return [("copy", place, [part]) for place, part in zip(places, parts, strict=True)]
    if name in ("copy", "fill", "zero"):
        name, args = "copy", args[1:2] or [False]
    elif name == "pow" and type(args[1]) in (int, float) and args[1] in (1, 2):
        name, args = "copy" if args[1] == 1 else "square", args[:1]
    elif name == "clamp" and (len(args) == 2 or args[1] is None):
        name, args = "maximum" if len(args) == 2 else "minimum", (args[0], args[-1])
    elif name in ("mse_loss", "huber_loss"):
        return [(name, result, args[:2])] if args[2:] == (UNREDUCED,) else []
    elif name in ("mse_loss_backward", "huber_loss_backward") and args[4:] in ((), (1,)):
        args = *args[:3], 1 / args[1].numel() if args[3] == MEAN else 1
    return [(name, result, args)]


def _is_plain(value: Any) -> bool:
    is_strided = type(value) is Tensor and value.is_cpu and value.layout is torch.strided and not value.is_neg()
    return is_strided and value.dtype in _LETTERS and bool(value.numel() and value.data_ptr())


def _overlaps(operand: Tensor, result: Tensor) -> bool:
    """Whether it may hold other elements of the result, so that their order counts."""
    return native.memory_of(operand) == native.memory_of(result) and native.view_of(operand) != native.view_of(result)


def _as_tensor(value: Any, first: Any, result: Tensor) -> Any:
    """A number takes the type of the first input, as in torch. A huge whole one would be rounded twice."""
    if type(value) is int and abs(value) > 2**53:
        return value
    dtype = first.dtype if isinstance(first, Tensor) else result.dtype
    return torch.tensor(value, dtype=dtype, device="cpu") if type(value) in _NUMBERS_THAT_FIT.get(dtype, ()) else value


def _layout(operands: list[Tensor]) -> list[int] | None:
    """As rows and columns, if they can be: the sizes of those, and then each `Operand` of the C code."""
    shape, axes = operands[0].shape, list[tuple[int, list[int]]]()
    if any(np.broadcast_shapes(operand.shape, shape) != shape for operand in operands):  # torch's imports SymPy
        return None
    for axis, size in enumerate(shape):
        strides = [operand.expand(shape).stride(axis) * operand.itemsize for operand in operands]
        if axes and axes[-1][1] == [size * stride for stride in strides]:
            size *= axes.pop()[0]
        axes += [(size, strides)] * (size > 1)
    if len(axes) > 2:
        return None
    axes = [(1, [operand.itemsize for operand in operands])] * (2 - len(axes)) + axes
    rows, columns = reversed(axes) if axes[1][0] < min(_SHORT_ROW, axes[0][0]) else axes
    each = zip(operands, rows[1], columns[1], strict=True)
    return [rows[0], columns[0], *(word for x, *strides in each for word in (x.data_ptr(), x.itemsize, *strides))]
