"""From the lines that an update ran to all the Python state that they can have read or written.

A function comes by an object only through a variable, a global, an import, an attribute, an item or a call. Each of
these is followed here, and where it is unclear which object a line means, all that it had at hand count. Whatever
turns up must be allowed, and each function that ran must turn up.
"""

import gc
import sys
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from importlib.util import resolve_name
from itertools import chain
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner.speed.allowed import CONSTANTS, SLOTS, WRAPPERS, is_allowed, is_compiled, is_library, is_trusted
from rl_runner.speed.guards import MISSING, Read, evaluate
from rl_runner.speed.lookups import ANY, ANY_AT_HAND, Lookup, lookups_of
from rl_runner.speed.watch import Objects, Visit

_MOST_ITEMS = 10_000  # more would take longer to check than an update takes
_MOST_READS = 200_000  # names that are computed can lead through whole libraries, for minutes
_GETATTR = "getattr({0}, {1}, {2})"
_CELL = "{0}.__closure__[{1}].cell_contents"
_TENSORS = (Tensor, nn.Parameter)
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
_TENSOR_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")


class Reach:
    """Objects that the update made itself are in here too. `lasting` tells them from state."""

    def __init__(self, work: Callable[..., Any], visits: Collection[Visit]) -> None:
        self.reads: dict[Any, Read] = {}
        self._unknowable: dict[int, str] = {}  # why, for each object that is not allowed
        self._refused: dict[int, tuple[Any, str]] = {}
        self._opened: dict[int, tuple[Any, list[Any]]] = {}
        self._names: dict[int, tuple[str, str]] = {}  # by which objects were looked up, and where
        self._classes: dict[type, list[dict[str, Any]]] = {}
        self._work, self._visits = work, visits
        self._ran = {id(visit.code): visit for visit in visits}
        self._name, self._place = "", "it"
        self._take([work], {})
        for visit in visits:
            self._follow(visit)
        found = {id(value.__code__) for value, _ in self._opened.values() if type(value) is FunctionType}
        found |= {id(inner) for visit in visits for inner in visit.code.co_consts if isinstance(inner, CodeType)}
        for visit in visits:
            if id(visit.code) not in found:
                self._unknowable[id(visit.code)] = f"{visit.place(None)} is called from compiled code"
        for at, (value, place) in self._refused.items():
            name, place = self._names.get(at, (f"a {type(value).__name__}", place))
            self._unknowable[at] = f"{place} uses {name}, which a replay cannot repeat"
        for key, read in self.reads.items():
            if not read.name:
                name, place = self._names.get(id(read.objects[0]), ("an object", read.place))
                self.reads[key] = read._replace(name=name, place=place)

    def lasting(self, again: Collection[Visit]) -> tuple[list[Read], list[str]]:
        """The reads of state, and what is wrong with any of it.

        State is the code, its classes and globals, what the next update had at hand too, and all that those hold.
        """
        held = defaultdict(list, {at: list(inner) for at, (_, inner) in self._opened.items()})
        for read in self.reads.values():
            held[id(read.objects[0])].append(read.value)
        waiting = [self._work, sys.modules, *self._classes, *chain(*self._classes.values())]
        for visit in again:
            waiting += visit.code, visit.globals, visit.builtins, *visit.at_hand.values()
        state = set()
        while waiting:
            state.add(at := id(waiting.pop()))
            waiting += held.pop(at, ())
        reads = [read for read in self.reads.values() if id(read.objects[0]) in state]
        return reads, [why for at, why in self._unknowable.items() if at in state]

    def strays(self, again: Collection[Visit]) -> list[str]:
        """The lines that only one of the two updates ran."""
        ran, next_ran = (
            {(id(one.code), line): one for one in run for line in one.lines} for run in (self._visits, again)
        )
        return [(ran.get(key) or next_ran[key]).place(key[1]) for key in ran.keys() ^ next_ran.keys()]

    def _follow(self, visit: Visit) -> None:
        at_hand: Objects = {}
        self._name, self._place = "", visit.place(None)
        self._take(visit.at_hand.values(), at_hand)
        latest: list[Any] = []
        for lookup in lookups_of(visit.code, id(visit.code)):
            if lookup.kind == "variable":
                latest = list(visit.variables[lookup.name].values())
            elif lookup.kind == "handler":
                if not visit.is_library:
                    self._unknowable[id(visit.code)] = (
                        f"{visit.place(lookup.line)} catches what a tensor's value may raise"
                    )
            elif lookup.line in visit.lines:
                self._name, self._place = lookup.name, visit.place(lookup.line)
                found = self._look_up(lookup, visit, latest if lookup.chained else list(at_hand.values()))
                self._take(found, at_hand)
                latest = found + [*visit.returned.values()] * (lookup.kind == "attribute")  # by a property

    def _look_up(self, lookup: Lookup, visit: Visit, owners: list[Any]) -> list[Any]:
        if lookup.kind == "global":
            value = self._entry(visit.globals, lookup.name)
            return [self._entry(visit.builtins, lookup.name) if value is MISSING else value]
        if lookup.kind == "import":
            return [self._entry(sys.modules, resolve_name(lookup.name, visit.globals.get("__package__")))]
        if lookup.kind == "comparison":  # a namespace compares all its attributes, in compiled code
            return [self._own_attributes(owner) for owner in owners if type(owner) is SimpleNamespace]
        optional, found = lookup.optional or visit.raised, []
        names = [text for text in owners if isinstance(text, str)] if lookup.name == ANY_AT_HAND else [lookup.name]
        for owner in owners:
            for name in self._all_names(owner) if lookup.name == ANY else names:
                found += self._attribute(owner, name, optional)
        return found

    def _all_names(self, owner: Any) -> list[str]:
        spaces = self._namespaces(owner if isinstance(owner, type) else type(owner))
        if type(owner).__dictoffset__ and not isinstance(owner, type):
            own = self._own_attributes(owner)
            spaces = [own, *spaces, *(own[table] for table in _MODULE_TABLES if isinstance(owner, nn.Module))]
        for space in spaces:
            self._copy(space, "tuple({0})")
        return [name for space in spaces for name in space if not name.startswith("__")]

    def _own_attributes(self, owner: Any) -> dict[str, Any]:
        hooked = type(type(owner).__getattribute__) is FunctionType
        return self._read("{1}({0}, '__dict__')" if hooked else "{0}.__dict__", owner, object.__getattribute__)

    def _take(self, values: Iterable[Any], at_hand: Objects) -> None:
        waiting = list(values)
        while waiting:
            if (at := id(value := waiting.pop())) in at_hand:
                continue
            at_hand[at] = value
            if type(value) not in CONSTANTS:
                if at not in self._opened:
                    self._opened[at] = value, []  # in case it holds itself
                    self._opened[at] = value, self._open(value)
                waiting += self._opened[at][1]
                if self._name and at not in self._names:
                    self._names[at] = self._name, self._place

    def _open(self, value: Any) -> list[Any]:
        """Reads the state that an object has apart from its attributes, and returns the objects in it."""
        kind: type = type(value)
        if not is_allowed(value):
            return self._refuse(value)
        self._namespaces(kind)
        if not (compiled := is_compiled(kind)) and kind not in _TENSORS:
            self._read("type({0})", value)
        if issubclass(kind, type):
            self._namespaces(value)
        elif issubclass(kind, Tensor):
            return self._open_tensor(value)
        elif issubclass(kind, np.ndarray):
            if value.size > _MOST_ITEMS or value.dtype.hasobject:
                return self._refuse(value)
            self._copy(value, "{0}.tobytes()", "{0}.shape")
        elif issubclass(kind, dict | list | deque | set | tuple | frozenset):
            return self._open_container(value) if len(value) <= _MOST_ITEMS else self._refuse(value)
        elif kind is FunctionType:
            return self._open_function(value)
        elif issubclass(kind, WRAPPERS):
            return [inner for inner in gc.get_referents(value) if inner is not kind]
        elif issubclass(kind, weakref.ref):
            return [value()]
        elif compiled and not getattr(value, "__module__", None):
            return [getattr(value, "__self__", None)]
        return []

    def _open_function(self, function: FunctionType) -> list[Any]:
        code = self._read("{0}.__code__", function)
        if id(code) not in self._ran:
            return []
        defaults = [name for name in ("__defaults__", "__kwdefaults__") if getattr(function, name)]
        place = self._ran[id(code)].place(None)
        inner = [self._read(_CELL, function, at, name=name, place=place) for at, name in enumerate(code.co_freevars)]
        for name, value in zip(code.co_freevars, inner, strict=True):
            self._names.setdefault(id(value), (name, place))
        return inner + [self._read("{0}." + name, function) for name in defaults]

    def _open_tensor(self, tensor: Tensor) -> list[Any]:
        if not tensor.is_leaf or tensor.layout is not torch.strided:
            return self._refuse(tensor)
        self._copy(tensor, "{0}.data_ptr()", "{0}.stride()", "{0}.shape")
        if not self._read("{0}.requires_grad", tensor):
            return []
        self._read("{0}.grad", tensor, name="a parameter's grad")
        return [self._read("{0}." + name, tensor) for name in _TENSOR_HOOKS]

    def _open_container(self, container: Any) -> list[Any]:
        if isinstance(container, tuple | frozenset):
            return list(container)
        if isinstance(container, list | deque):
            self._copy(container, "len({0})")
            return [self._read("{0}[{1}]", container, at) for at in range(len(container))]
        self._copy(container, "tuple({0})" if container else "len({0})")
        return [*container, *(self._entry(container, key) for key in container if isinstance(container, dict))]

    def _attribute(self, owner: Any, name: str, optional: bool) -> list[Any]:
        """Each value that it may stand for, those that `super()` would find included."""
        kind = type(owner)
        if kind in CONSTANTS:
            return []
        spaces = self._namespaces(kind)
        if issubclass(kind, type):
            spaces = spaces + self._namespaces(owner)
        elif kind.__dictoffset__ and not (kind in _TENSORS and hasattr(kind, name)):
            own = object.__getattribute__(owner, "__dict__")
            spaces = [own, *spaces]
            is_missing = not any(name in space for space in spaces)
            if is_missing and not optional and not any("__getattr__" in space for space in spaces):
                return []  # so the line meant another object
            self._own_attributes(owner)
            tables = [self._entry(own, table) for table in _MODULE_TABLES if is_missing and issubclass(kind, nn.Module)]
            for space in (own, *tables):
                if name not in space:
                    self._entry(space, name, name)
            spaces += tables
            if is_missing and "__getattr__" in own:  # a Python module's, which may be trusted to import lazily
                is_lazy = is_trusted(own["__getattr__"].__module__, "")
                return [self._read(_GETATTR, owner, name, MISSING) if is_lazy else self._entry(own, "__getattr__")]
        found = [self._entry(space, name, name) for space in spaces if name in space]
        if any(type(value) in SLOTS for value in found) and not issubclass(kind, Tensor | np.ndarray):
            found.append(self._read(_GETATTR, owner, name, MISSING))
        return found

    def _namespaces(self, kind: type) -> list[dict[str, Any]]:
        """Those of a class and its bases. Reads the methods that are called without being named, such as `__call__`."""
        if kind not in self._classes:
            # The dictionaries themselves, which are quicker to check than their proxies.
            self._classes[kind] = [gc.get_referents(vars(base))[0] for base in kind.__mro__]
            for base, space in zip(kind.__mro__, self._classes[kind], strict=True):
                if not is_compiled(base):
                    self._read("{0}.__mro__", kind)
                    self._copy(space, "len({0})" if is_library(base.__module__) else "tuple({0})")
                    self._take([self._entry(space, name, name) for name in space if self._may_run(name, space)], {})
        return self._classes[kind]

    def _may_run(self, name: str, space: dict[str, Any]) -> bool:
        method = space[name].__func__ if type(space[name]) in (staticmethod, classmethod) else space[name]
        if type(method) is FunctionType:
            return id(method.__code__) in self._ran
        return name.startswith("__") and callable(method) and not isinstance(method, type)

    def _entry(self, space: dict[Any, Any], key: Any, name: str = "") -> Any:
        if key not in space:
            self._read("({1} in {0})", space, key, name=name)
            return MISSING
        return self._read("{0}[{1}]" if type(space) is dict else "dict.get({0}, {1})", space, key, name=name)

    def _copy(self, owner: Any, *expressions: str) -> None:
        for expression in expressions:
            self._read(expression, owner, is_copy=True)

    def _read(self, expression: str, *objects: Any, is_copy: bool = False, name: str = "", place: str = "") -> Any:
        if (key := (expression, id(objects[0]), objects[1:])) not in self.reads:
            if len(self.reads) == _MOST_READS:
                raise OverflowError(f"{self._place} leads to too many objects")
            value = evaluate(expression, *objects)
            self.reads[key] = Read(expression, objects, value, is_copy, name or self._name, place or self._place)
        return self.reads[key].value

    def _refuse(self, value: Any) -> list[Any]:
        self._refused[id(value)] = value, self._place
        return []
