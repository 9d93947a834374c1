"""Arrays and tensors that are windows on others, and must be so again once they have been saved and loaded."""

from collections import defaultdict
from typing import Any

import numpy as np

View = tuple[str, int, list[int], list[int]]  # the name of what it looks at; an offset, a shape and strides, in entries


def views_among(values: dict[str, Any]) -> dict[str, View]:
    """Those that lie within another. Of two that are as large, the later is the view."""
    sharing = defaultdict(list)
    for name, value in values.items():
        if isinstance(value, np.ndarray):
            sharing[id(value if value.base is None else value.base)].append(name)
        elif type(value).__name__ == "Tensor":
            sharing[value.untyped_storage().data_ptr()].append(name)
    views = {}
    for names in sharing.values():
        largest = max(names, key=lambda name: values[name].nbytes)
        for name in names:
            if values[name] is not values[largest] and (place := _place_in(values[largest], values[name])):
                views[name] = largest, *place
    return views


def _place_in(whole: Any, part: Any) -> tuple[int, list[int], list[int]] | None:
    if isinstance(whole, np.ndarray):
        is_dense, start = whole.flags.c_contiguous, part.ctypes.data - whole.ctypes.data
        strides = [stride // part.itemsize for stride in part.strides]
    else:
        is_dense, start, strides = whole.is_contiguous(), part.data_ptr() - whole.data_ptr(), list(part.stride())
    reaches = [stride * (length - 1) * part.itemsize for stride, length in zip(strides, part.shape, strict=True)]
    lowest, highest = (start + sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
    fits = is_dense and part.dtype == whole.dtype and part.nbytes and 0 <= lowest <= highest < whole.nbytes
    return (start // part.itemsize, list(part.shape), strides) if fits else None


def view_of(whole: Any, offset: int, shape: list[int], strides: list[int]) -> Any:
    entries = whole.reshape(-1)[offset:]
    if isinstance(whole, np.ndarray):
        return np.lib.stride_tricks.as_strided(entries, shape, [stride * whole.itemsize for stride in strides])
    return entries.as_strided(shape, strides)
