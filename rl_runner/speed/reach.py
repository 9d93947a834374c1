"""From the lines that an update ran to all the Python state that they can have read or written.

Each function reaches the objects that it had at hand, their items, and the attributes that its lines name. That is
more than it really read, which can cost speed but never a number.
"""

from __future__ import annotations

import types
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner.speed.guards import MISSING, Read, bytes_of, cell_content, items_of, layout_of, size_of
from rl_runner.speed.watch import Visit, is_trusted

_MOST_ITEMS = 10_000  # more would take longer to check than an update takes
_HEAP_TYPE = 1 << 9
_CONSTANTS = (
    *(type(None), type(...), type(NotImplemented), int, float, complex, str, bytes, range, slice, types.CodeType),
    *(np.generic, np.dtype, np.finfo, torch.dtype, torch.device, torch.layout, torch.memory_format, torch.finfo),
    *(type(Read.key), types.MemberDescriptorType, types.GetSetDescriptorType, types.UnionType, types.GenericAlias),
)
_CONTAINERS = (dict, list, set, deque)
_WITHOUT_ATTRIBUTES = (Tensor, types.BuiltinFunctionType)
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
# Compiled code that computes from its arguments alone.
_PURE_MODULES = {"builtins", "math", "operator", "itertools", "functools", "collections", "types", "abc", "typing"}
_IMPURE = {
    *("print", "input", "open", "breakpoint", "eval", "exec", "globals", "vars", "dir", "id", "__import__"),
    *("attrgetter", "methodcaller", "load", "save", "loadtxt", "fromfile", "seed", "manual_seed", "get_rng_state"),
}
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def _is_constant(kind: type) -> bool:
    return kind is object or issubclass(kind, _CONSTANTS)


def _is_compiled(kind: type) -> bool:
    return not kind.__flags__ & _HEAP_TYPE or isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)


def _is_pure(code: Any) -> bool:
    """For a compiled function or class, or one of torch's or NumPy's."""
    home = getattr(code, "__objclass__", None) or getattr(code, "__self__", None)
    module = str(getattr(code, "__module__", None) or getattr(home, "__module__", None) or type(code).__module__)
    module = getattr(code, "__globals__", {}).get("__name__", module)  # a decorator borrows its function's module
    known = is_trusted(module) or module.lstrip("_") in _PURE_MODULES
    return known and not module.startswith("numpy.random") and getattr(code, "__name__", "") not in _IMPURE


def _own_attributes(instance: Any) -> dict[str, Any]:
    """Past any `__getattribute__`."""
    return object.__getattribute__(instance, "__dict__") if type(instance).__dictoffset__ else {}


class Reach:
    """Objects that the update made itself are in here too. Only those that two updates share are state."""

    def __init__(self, work: Callable[..., Any], visits: Iterable[Visit]) -> None:
        self.reads: dict[tuple[Any, int, Any], Read] = {}
        # Objects whose state cannot be checked, and where each is used.
        self.unknowable: dict[int, tuple[Any, str]] = {}
        self._functions: dict[types.CodeType, dict[Any, None]] = {}
        self._whole: dict[int, Any] = {}
        self._class_names: dict[int, set[str]] = {}
        self._visits = list(visits)
        self.path = {(visit.code, line) for visit in self._visits for line in visit.lines}
        self._asked = {name for visit in self._visits for name in visit.computed_names}
        self._uses_grads = any({"grad", "backward", "zero_grad"} & v.names(False).keys() for v in self._visits)
        self._inside(work, "", "")
        for visit in self._visits:
            self._follow(visit)
        self._follow_closures()
        for hooks in _HOOKS:
            self._read(items_of, getattr(nn.modules.module, f"_global{hooks}"), None, "torch's global hooks", "it")

    def _read(self, reader: Callable[..., Any], owner: Any, key: Any, name: str, place: str) -> Any:
        identity = reader, id(owner), key
        if identity not in self.reads or (name and not self.reads[identity].name):  # a name makes a better reason
            self.reads[identity] = Read(reader, owner, key, reader(owner, key, MISSING), name, place)
        return self.reads[identity].value

    def _refuse(self, value: Any, name: str, place: str) -> None:
        if name or id(value) not in self.unknowable:
            what = name or f"a {type(value).__name__}"
            self.unknowable[id(value)] = value, f"{place} uses {what}, which a replay cannot repeat"

    def _follow(self, visit: Visit) -> None:
        attributes, start = visit.names(of_globals=False), visit.place(visit.code.co_firstlineno)
        waiting = [(value, "", start) for value in visit.objects.values()]
        for name, line in visit.names(of_globals=True).items():
            value = self._read(dict.get, visit.namespace, name, name, visit.place(line))
            if value is MISSING and name in _IMPURE:
                self._refuse(name, name, visit.place(line))
            waiting.append((value, name, visit.place(line)))
        seen: dict[int, Any] = {}
        while waiting:
            value, name, place = waiting.pop()
            if id(value) in seen or _is_constant(type(value)):
                continue
            seen[id(value)] = value
            if len(seen) > _MOST_ITEMS:
                self._refuse(visit.code, "too many objects to check", start)
                return
            waiting += ((inner, name, place) for inner in self._inside(value, name, place))
            for attribute in () if isinstance(value, _WITHOUT_ATTRIBUTES) else self._offered(value, attributes):
                place = visit.place(attributes[attribute])
                waiting += ((inner, attribute, place) for inner in self._attribute(value, attribute, place))

    def _offered(self, value: Any, names: Iterable[str]) -> list[str]:
        """Those names under which `_attribute` may find or note anything. Most are some other object's."""
        kind, own = (value, {}) if isinstance(value, type) else (type(value), _own_attributes(value))
        if id(kind) not in self._class_names:
            self._class_names[id(kind)] = self._asked.union(["__dict__"], *map(vars, kind.__mro__))
        of_class = self._class_names[id(kind)]
        if isinstance(value, nn.Module):
            of_class = of_class.union(*(own[table] for table in _MODULE_TABLES))
        return [name for name in names if name in of_class or name in own]

    def _inside(self, value: Any, name: str, place: str) -> Iterable[Any]:
        """Notes the state that an object has apart from its attributes, and returns the objects in it."""
        kind = type(value)
        if kind in (dict, OrderedDict) and not value:  # most are modules' empty tables
            self._read(items_of, value, None, name, place)
        elif isinstance(value, Tensor):
            self._read(layout_of, value, None, name, place)
            if self._uses_grads and value.is_leaf and value.requires_grad:
                self._read(getattr, value, "grad", "a parameter's grad", place)
        elif isinstance(value, (*_CONTAINERS, tuple, frozenset, np.ndarray)):
            if (value.size if isinstance(value, np.ndarray) else len(value)) > _MOST_ITEMS:
                self._refuse(value, f"{name or 'a collection'}, too large to check", place)
            elif isinstance(value, np.ndarray):
                self._read(bytes_of, value, None, name, place)
            else:
                return self._read(items_of, value, None, name, place) if isinstance(value, _CONTAINERS) else value
        elif kind in _WRAPPERS:
            return [getattr(value, part) for part in _WRAPPERS[kind]]
        elif kind is types.FunctionType and not is_trusted(value.__globals__.get("__name__")):
            self._functions.setdefault(value.__code__, {})[value] = None
        elif isinstance(value, type) and not _is_compiled(value):
            if issubclass(value, torch.autograd.Function):
                return [
                    *self._class_attribute(value, "forward", place),
                    *self._class_attribute(value, "backward", place),
                ]
        elif isinstance(value, type | types.FunctionType) or (callable(value) and _is_compiled(kind)):
            if not _is_pure(value):
                self._refuse(value, name, place)
            return getattr(value, "__self__", None), getattr(value, "__wrapped__", None)
        elif any(base.__module__.startswith("torch.") for base in kind.__mro__) and not _is_compiled(kind):
            self._torch_object(value, place)
        elif not isinstance(value, types.ModuleType | torch.Generator):
            hidden = (
                base for base in kind.__mro__ if _is_compiled(base) and base not in (object, types.SimpleNamespace)
            )
            if any(hidden):
                self._refuse(value, name, place)
        return ()

    def _torch_object(self, value: Any, place: str) -> None:
        """torch's code is not followed, so everything that it may read counts."""
        if id(value) in self._whole:
            return
        self._whole[id(value)] = value
        kind, attributes = type(value), _own_attributes(value)
        names = list(attributes)
        if isinstance(value, nn.Module):
            self._class_attribute(kind, "forward", place)
            is_layer = any(base.__module__.startswith("torch.") for base in kind.__mro__[:-2])
            names = [name for name in names if is_layer and not name.startswith("_") and not name.endswith("_features")]
            names += ["training", *_MODULE_TABLES, *_HOOKS]
        waiting = []
        for name in names:
            label = f"{kind.__name__}.{name}"
            is_table = name in _MODULE_TABLES or name in _HOOKS
            waiting.append(
                (attributes[name] if is_table else self._read(dict.get, attributes, name, label, place), label)
            )
        while waiting:
            inner, label = waiting.pop()
            if not _is_constant(type(inner)) and (items_of, id(inner), None) not in self.reads:
                waiting += ((item, label) for item in self._inside(inner, label, place))

    def _attribute(self, value: Any, name: str, place: str) -> Iterable[Any]:
        kind = type(value)
        if isinstance(value, torch.Generator) and name in ("manual_seed", "seed", "get_state", "set_state"):
            self._refuse(value, f"a generator's {name}", place)
        if isinstance(value, type):
            return self._class_attribute(value, name, place)
        if kind.__module__.startswith("rl_runner.speed."):
            return ()
        attributes = _own_attributes(value)
        if name == "__dict__":
            return [attributes] if kind.__dictoffset__ else ()
        if isinstance(value, nn.Module):
            for table in _MODULE_TABLES:
                if name in attributes[table]:
                    return [attributes[table][name]]
        inherited = () if name in attributes else self._class_attribute(kind, name, place)
        if any(isinstance(found, types.MemberDescriptorType) for found in inherited):
            return [self._read(getattr, value, name, name, place)]
        # An absent attribute is state only if the update asked for it and got by without.
        if name in attributes:
            return [self._read(dict.get, attributes, name, name, place)]
        if kind.__dictoffset__ and (inherited or name in self._asked):
            self._read(size_of, attributes, None, "an object's attributes", place)
        return inherited

    def _class_attribute(self, kind: type, name: str, place: str) -> list[Any]:
        owners = [base for base in kind.__mro__ if name in vars(base)]
        if not owners and name in self._asked and not _is_compiled(kind):
            self._read(getattr, kind, name, name, place)
        if not owners or (_is_compiled(owners[0]) and owners[0].__module__ == "builtins"):
            return []
        if isinstance(slot := vars(owners[0])[name], types.MemberDescriptorType):
            return [slot]
        # Where one overrides another, `super()` may find either, or one that is patched in between.
        for base in kind.__mro__[: kind.__mro__.index(owners[-1]) + 1] if owners[1:] else [kind]:
            if not _is_compiled(base) and not is_trusted(base.__module__):
                if getattr(base, name, None) is getattr(base, name, None):
                    self._read(getattr, base, name, name, place)
                else:
                    self._read(_class_entry, base, name, name, place)
        return [vars(base)[name] for base in owners]

    def _follow_closures(self) -> None:
        ran = {visit.code: visit for visit in self._visits}
        made_here = {inner for code in ran for inner in code.co_consts if isinstance(inner, types.CodeType)}
        for code, visit in ran.items():
            place = visit.place(code.co_firstlineno)
            for function in self._functions.get(code, ()):
                self._read(getattr, function, "__code__", code.co_name, place)
                for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
                    if name != "__class__":
                        self._read(cell_content, cell, None, name, place)
            if set(code.co_freevars) - {"__class__"} and code not in self._functions and code not in made_here:
                self._refuse(code, "a closure", place)


def _class_entry(kind: type, name: str, default: Any) -> Any:
    """Without binding it, which makes a new object each time."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), default)
