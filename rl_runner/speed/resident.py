"""A GPU simulator's tensors as arrays, so that the code that is written for NumPy leaves them where they are."""

from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from torch import Tensor

from rl_runner.envs.simulator import on_host

_NAMES = ("add", "subtract", "multiply", "divide", "minimum", "maximum", "exp", "tanh")
_UFUNCS = {getattr(np, name): getattr(torch, name) for name in _NAMES}


def _in_torch(dtype: Any) -> torch.dtype:
    return torch.from_numpy(np.zeros(0, dtype)).dtype


def _read(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_read, value))
    return np.asarray(value) if isinstance(value, Resident) else value


class Resident(NDArrayOperatorsMixin):
    """Whatever is not spelled out here is done on a copy on the host, which is slower and as right."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.shape, self.ndim, self.size = tensor, tuple(tensor.shape), tensor.dim(), tensor.numel()

    def _beside(self, value: Any) -> Any:
        """An operand or an index, on this device."""
        if isinstance(value, tuple):
            return tuple(map(self._beside, value))
        if isinstance(value, np.ndarray | np.generic | list):
            return torch.from_numpy(np.array(value)).to(self.tensor.device)
        return value.tensor if isinstance(value, Resident) else value

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.tensor.cpu().numpy(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc in _UFUNCS and method == "__call__" and not options:
            return Resident(_UFUNCS[ufunc](*(self._beside(np.array(x) if np.isscalar(x) else x) for x in inputs)))
        if any(isinstance(out, Resident) for out in options.get("out", ())):
            return NotImplemented  # it would change only the copy
        return getattr(ufunc, method)(*_read(inputs), **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.array:  # this and the next with `like=`
            return Resident(self._beside(args[0])).astype(args[1])
        if function is np.empty:
            return Resident(self.tensor.new_empty(args[0], dtype=_in_torch(args[1])))
        if function in (np.concatenate, np.stack):
            axis, parts = args[1] if args[1:] else options.get("axis", 0), self._beside(tuple(args[0]))
            parts = [part.to(_in_torch(options["dtype"])) for part in parts] if "dtype" in options else parts
            return Resident(getattr(torch, function.__name__)(parts, axis))
        return function(*_read(args), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> "Resident":
        return Resident(self.tensor[self._beside(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        value = self._beside(value)
        self.tensor[self._beside(index)] = value.to(self.tensor.dtype) if isinstance(value, Tensor) else value

    @property
    def T(self) -> "Resident":
        return Resident(self.tensor.t())

    def reshape(self, *shape: Any) -> "Resident":
        return Resident(self.tensor.reshape(*shape))

    def copy(self) -> "Resident":
        return Resident(self.tensor.clone())

    def astype(self, dtype: Any) -> "Resident":
        return Resident(self.tensor.to(_in_torch(dtype), copy=True))

    def clip(self, low: float, high: float) -> "Resident":
        return Resident(self.tensor.clamp(low, high))

    def argmax(self, axis: int) -> "Resident":
        return Resident(self.tensor.argmax(axis))

    # These three are computed in float64, and only their results are read.

    def sum(self, dtype: Any) -> float:
        return self.tensor.sum(dtype=torch.float64).item()

    def mean(self, axis: int, dtype: Any) -> np.ndarray:
        return self.tensor.mean(axis, dtype=torch.float64).cpu().numpy()

    def var(self, axis: int, dtype: Any) -> np.ndarray:
        return self.tensor.double().var(axis, correction=0).cpu().numpy()


def as_tensor(array: Any) -> Tensor:
    return array.tensor if isinstance(array, Resident) else torch.as_tensor(array)


def kept_on(device: torch.device, array: Any) -> Any:
    """A copy of what a simulator gave: on this device if that is where it was, and else on the host."""
    array = array.tensor if isinstance(array, Resident) else array
    is_there = isinstance(array, Tensor) and array.device.type == device.type
    return Resident(array.detach().to(device, copy=True)) if is_there else on_host(array)
