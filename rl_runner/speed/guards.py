"""The Python state that a recorded update read, and the check before each replay that it is still the same."""

from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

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
    def __init__(self, reads: Iterable[Read]) -> None:
        self.reads = list(reads)

    def changed(self) -> Read | None:
        """A read that would now give something else."""
        return next((r for r in self.reads if not _same(r.value, evaluate(r.expression, *r.objects))), None)

    def hold(self) -> bool:
        """True only if none has changed. Far quicker than `changed`, from the second call on."""
        try:
            return self._all_at_once()
        except Exception:  # something is gone, or does not compare
            return False

    @cached_property
    def _all_at_once(self) -> Callable[[], bool]:
        """One function of the form `x1['tau'] is x2 and len(x3) == x4 and ...`."""
        known: dict[str, Any] = {"same": _same}

        def named(value: Any) -> str:
            if value is None or type(value) is bool:
                return repr(value)
            known[name := f"x{id(value)}"] = value
            return name

        clauses = []
        for read in self.reads:
            fields = (repr(field) if type(field) is str else named(field) for field in read.objects)
            now, then = read.expression.format(*fields), named(read.value)
            if read.is_copy:
                clauses.append(f"{now} == {then}" if read.value else f"not {now}")
            elif isinstance(read.value, _VALUES) and type(read.value) is not bool:
                clauses.append(f"({now} is {then} or same({then}, {now}))")
            else:
                clauses.append(f"{now} is {then}")
        return eval(f"lambda: {' and '.join(clauses)}", known)


def _same(first: Any, second: Any) -> bool:
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    is_plain = type(first) in _VALUES or isinstance(first, np.number)
    return is_plain and repr(first) == repr(second)  # 0.0 is not -0.0
