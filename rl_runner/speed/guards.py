"""The Python state that a recorded update read, and the check before each replay that it is still the same."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rl_runner.speed.private import dict_version

MISSING = object()
_VALUES = (int, float, str, bytes, tuple, np.number)  # an equal one is as good as the same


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
    return eval(f"lambda *objects: {expression.format(*(f'objects[{at}]' for at in range(3)))}")


class Guards:
    """Most reads are of dictionaries that nothing writes to. One look at a dictionary's version stands for those."""

    def __init__(self, reads: Iterable[Read]) -> None:
        self.reads = list(reads)
        self._quiet = list({id(read.objects[0]): read.objects[0] for read in self.reads}.values())
        self._versions: list[int] = []
        self._others_hold: Callable[[], bool] | None = None

    def changed(self) -> Read | None:
        """A read that would now give something else."""
        return next((r for r in self.reads if not _same(r.value, evaluate(r.expression, *r.objects))), None)

    def hold(self) -> bool:
        """True only if none has changed. Far quicker than `changed`, from the second call on."""
        if self._others_hold is None:
            return self._trust([owner for owner in self._quiet if _has_version(owner)])
        if (versions := list(map(dict_version, self._quiet))) != self._versions:
            both = zip(self._quiet, versions, self._versions, strict=True)
            return self._trust([owner for owner, now, then in both if now == then])
        try:
            return self._others_hold()
        except Exception:  # something is gone, or does not compare
            return False

    def _trust(self, quiet: list[Any]) -> bool:
        """If all reads hold now, those of these dictionaries will for as long as their versions do."""
        versions, covered = list(map(dict_version, quiet)), set(map(id, quiet))
        if self.changed():
            return False
        self._quiet, self._versions = quiet, versions
        self._others_hold = _all_at_once(read for read in self.reads if id(read.objects[0]) not in covered)
        return True


def _has_version(owner: Any) -> bool:
    """It misses an OrderedDict's `move_to_end`, and from Python 3.12 on an empty dict's `update`."""
    return bool(owner) if type(owner) is dict else type(owner) is OrderedDict and not owner


def _all_at_once(reads: Iterable[Read]) -> Callable[[], bool]:
    """One function of the form `x1['tau'] is x2 and len(x3) == x4 and ...`."""
    known: dict[str, Any] = {"same": _same}

    def named(value: Any) -> str:
        if value is None or type(value) is bool:
            return repr(value)
        known[name := f"x{id(value)}"] = value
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
    return eval(f"lambda: {' and '.join(clauses) or True}", known)


def _same(first: Any, second: Any) -> bool:
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    is_plain = type(first) in _VALUES or isinstance(first, np.number)
    return is_plain and repr(first) == repr(second)  # 0.0 is not -0.0
