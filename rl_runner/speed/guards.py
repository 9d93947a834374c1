"""The Python state that a recorded update read, and a quick check that it is still the same."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain, repeat
from operator import attrgetter, call, is_, itemgetter
from types import CellType, CodeType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

MISSING = object()

_tensor_flags = attrgetter("requires_grad", "_backward_hooks")
_PLAIN = (type(None), bool, int, float, str, torch.device, CodeType)
_GETTERS: dict[Any, Any] = {dict.get: itemgetter, getattr: attrgetter}


def items_of(container: Any, _key: None = None, _default: Any = None) -> tuple[Any, ...]:
    return (*container, *container.values()) if isinstance(container, dict) else tuple(container)


def size_of(table: Any, _key: None = None, _default: Any = None) -> int:
    return len(table)


def layout_of(tensor: Tensor, _key: None = None, _default: Any = None) -> tuple[Any, ...]:
    return tensor.data_ptr(), *_tensor_flags(tensor)


def bytes_of(array: np.ndarray, _key: None = None, _default: Any = None) -> bytes:
    return array.tobytes()


def cell_content(cell: CellType, _key: None = None, default: Any = MISSING) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return default


class Read(NamedTuple):
    """`reader(owner, key, MISSING)` gave `value`."""

    reader: Callable[..., Any]
    owner: Any
    key: Any
    value: Any
    name: str
    place: str

    def again(self) -> Read:
        return self._replace(value=self.reader(self.owner, self.key, MISSING))


def _same(first: Any, second: Any) -> bool:
    if first is second or type(first) is not type(second):
        return first is second
    if type(first) in (tuple, list):
        return type(first) is tuple and len(first) == len(second) and all(map(_same, first, second))
    return isinstance(first, int | float | str | bytes | np.generic) and repr(first) == repr(second)  # 0.0 is not -0.0


@cache  # shared, so that fewer objects have to be fetched from memory
def _getter(reader: Callable[..., Any], *keys: str) -> Callable[[Any], Any]:
    return _GETTERS[reader](*keys)


class Guards:
    def __init__(self, reads: Iterable[Read]) -> None:
        self.reads = list(reads)
        self._arrange()

    def changed(self) -> Read | None:
        """A read that would now give something else."""
        if self._are_identical():
            return None
        now = [read.again() for read in self.reads]
        for old, new in zip(self.reads, now, strict=True):
            if not _same(old.value, new.value):
                return old
        self.reads = now  # equal numbers in new objects
        self._arrange()
        return None

    def _arrange(self) -> None:
        """Into columns that `map` can check without running any Python: this comes before every replay."""
        by_reader: dict[Any, list[Read]] = {}
        by_owner: dict[tuple[Any, int], list[Read]] = {}
        for read in self.reads:
            # Where equal is as good as identical, one getter and one comparison serve all of an owner's values.
            kind: Any = type(read.value)
            if (
                read.reader in _GETTERS
                and read.value is not MISSING
                and (kind in _PLAIN or kind.__eq__ is object.__eq__)
            ):
                by_owner.setdefault((read.reader, id(read.owner)), []).append(read)
            else:
                by_reader.setdefault(read.reader, []).append(read)
        groups = list(by_owner.values())
        self._getters = [_getter(reads[0].reader, *(read.key for read in reads)) for reads in groups]
        self._owners = [reads[0].owner for reads in groups]
        self._values = [tuple(read.value for read in reads) if reads[1:] else reads[0].value for reads in groups]
        containers, tensors = by_reader.pop(items_of, []), by_reader.pop(layout_of, [])
        self._arrays = by_reader.pop(bytes_of, [])
        self._empty = [read.owner for read in containers if not read.value]
        self._full = [read.owner for read in containers if read.value]
        self._sized = self._full + [read.owner for read in by_reader.get(size_of, [])]
        self._lengths = [*map(len, self._full), *(read.value for read in by_reader.pop(size_of, []))]
        self._views = [view for c in self._full for view in ((c, c.values()) if isinstance(c, dict) else (c,))]
        self._items = [item for read in containers for item in read.value]
        self._tensors = [read.owner for read in tensors]
        self._addresses, self._flags = [read.value[0] for read in tensors], [read.value[1:] for read in tensors]
        self._lookups = [(reader, *list(zip(*reads, strict=True))[1:4]) for reader, reads in by_reader.items()]

    def _are_identical(self) -> bool:
        try:
            if list(map(call, self._getters, self._owners)) != self._values:
                return False
        except Exception:  # one is gone, or has become something that does not compare
            return False
        for reader, owners, keys, values in self._lookups:
            if not all(map(is_, map(reader, owners, keys, repeat(MISSING)), values)):
                return False
        return (
            not any(self._empty)
            and list(map(len, self._sized)) == self._lengths
            and all(map(is_, chain.from_iterable(self._views), self._items))
            and list(map(Tensor.data_ptr, self._tensors)) == self._addresses
            and list(map(_tensor_flags, self._tensors)) == self._flags
            and all(read.owner.tobytes() == read.value for read in self._arrays)
        )
