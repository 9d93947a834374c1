"""The Python state that a recorded update read, and the check before each replay that it is still the same."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from itertools import compress
from operator import eq
from typing import Any, NamedTuple

import numpy as np

from rl_runner.speed.private import dict_version

MISSING = object()
_VALUES = (int, float, str, bytes, tuple, np.number)  # an equal one is as good as the same
_compiled = lru_cache(64)(compile)  # a sweep's runs, and an update that is recorded anew, have the same text


class Read(NamedTuple):
    """An expression such as `len({0})` or `{0}[{1}]`, with these objects in its fields, gave `value`."""

    expression: str
    objects: tuple[Any, ...]
    value: Any
    is_copy: bool  # the expression makes a new object each time
    name: str
    place: str


def evaluate(expression: str, *objects: Any) -> Any:
    try:
        return _function(expression)(*objects)
    except Exception:
        return MISSING


@cache
def _function(expression: str) -> Callable[..., Any]:
    return eval(f"lambda a, b=None, c=None: {expression.format(*'abc')}")


def first_changed(reads: Iterable[Read]) -> Read | None:
    """A read that would now give something else."""
    for read in reads:
        now = evaluate(read.expression, *read.objects)
        if now is not read.value and not _same(read.value, now):
            return read
    return None


class Guards:
    """Most reads are of dictionaries that nothing writes to. One look at a dictionary's version stands for those."""

    def __init__(self, reads: Iterable[Read]) -> None:
        """They must hold now."""
        self.reads = list(reads)
        owners = {id(read.objects[0]): read.objects[0] for read in self.reads}
        self._quiet = [owner for owner in owners.values() if _has_version(owner)]
        self._versions = list(map(dict_version, self._quiet))
        self._others_hold: Callable[[], bool] | None = None

    def hold(self) -> bool:
        """True only if none has changed."""
        if (versions := list(map(dict_version, self._quiet))) != self._versions:
            kept = list(map(eq, versions, self._versions))
            self._quiet, self._versions = list(compress(self._quiet, kept)), list(compress(versions, kept))
            self._others_hold = None
        if self._others_hold is None:
            quiet = set(map(id, self._quiet))
            self._others_hold = _all_at_once(read for read in self.reads if id(read.objects[0]) not in quiet)
        try:
            return self._others_hold()
        except Exception:  # something is gone, or does not compare
            return False


def _has_version(owner: Any) -> bool:
    """It misses an OrderedDict's `move_to_end`, and from Python 3.12 on an empty dict's `update`."""
    return bool(owner) if type(owner) is dict else type(owner) is OrderedDict and not owner


def _all_at_once(reads: Iterable[Read]) -> Callable[[], bool]:
    """One function of the form `x1['tau'] is x2 and len(x3) == x4 and ...`."""
    known: dict[str, Any] = {"same": _same}

    def named(value: Any) -> str:
        if value is None or type(value) is bool:
            return repr(value)
        known[name := f"x{len(known)}"] = value
        return name

    clauses = []
    for read in reads:
        fields = (repr(field) if type(field) is str else named(field) for field in read.objects)
        now, then = read.expression.format(*fields), named(read.value)
        if read.is_copy:
            clauses.append(f"{now} == {then}" if read.value else f"not {now}")
        elif isinstance(read.value, _VALUES) and type(read.value) is not bool:
            clauses.append(f"({now} is {then} or same({then}, {now}))")
        else:
            clauses.append(f"{now} is {then}")
    return eval(_compiled(f"lambda: {' and '.join(clauses) or True}", "<guards>", "eval"), known)


def _same(first: Any, second: Any) -> bool:
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    is_plain = type(first) in _VALUES or isinstance(first, np.number)
    return is_plain and repr(first) == repr(second)  # 0.0 is not -0.0
