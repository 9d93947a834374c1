"""Watches one ordinary update: which lines ran, with which objects at hand, and whether a tensor's value was read."""

from __future__ import annotations

import builtins
import dis
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from types import CodeType, FrameType
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from rl_runner.speed.private import tree_leaves

# Code that depends on nothing but its arguments and the objects of its own classes, so it need not be followed.
_TRUSTED = ("torch.", "numpy.", "rl_runner.speed.", "rl_runner.options.")
_READ_A_VALUE = {"item", "tolist", "numpy", "equal", "allclose", "is_nonzero"} | {
    f"__{name}__" for name in ("bool", "int", "float", "index", "contains", "array", "dlpack", "repr", "format")
}
_MOST_CALLS = 20_000
_BUILD_FROM_LISTS = {"tensor", "as_tensor", "asarray", "new_tensor"}
_BY_NAME = {name: getattr(builtins, name) for name in ("getattr", "hasattr", "setattr", "delattr")}


@cache
def is_trusted(module: object) -> bool:
    return f"{module}.".startswith(_TRUSTED)


@cache
def _is_standard(module: object) -> bool:
    file = getattr(sys.modules.get(str(module)), "__file__", None) or ""
    return str(module).partition(".")[0] in sys.stdlib_module_names and file.startswith(sys.base_prefix)


def current_place() -> str:
    """The innermost line being run that is not a library's."""
    frame = sys._getframe(1)
    while frame.f_back and (is_trusted(module := frame.f_globals.get("__name__")) or _is_standard(module)):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}, line {frame.f_lineno}"


@cache
def _names_by_line(code: CodeType) -> dict[int | None, list[tuple[bool, str]]]:
    """Each global (true) and attribute (false) that a line may touch."""
    names: dict[int | None, list[tuple[bool, str]]] = {}
    for instruction in dis.get_instructions(code):
        if instruction.opcode in dis.hasname and instruction.positions:
            is_global = instruction.opname.endswith(("GLOBAL", "NAME"))
            names.setdefault(instruction.positions.lineno, []).append((is_global, instruction.argval))
    return names


@dataclass
class Visit:
    """One call of a function."""

    code: CodeType
    namespace: dict[str, Any]
    caller: str | None  # the place to blame, for the standard library's code
    objects: dict[int, Any] = field(default_factory=dict)  # its variables' values, and what its calls returned
    lines: dict[int, None] = field(default_factory=dict)
    computed_names: dict[str, int] = field(default_factory=dict)

    def place(self, line: int) -> str:
        return self.caller or f"{self.code.co_filename}, line {line}"

    def names(self, of_globals: bool) -> dict[str, int]:
        """Each with a line that uses it."""
        by_line = _names_by_line(self.code)
        found = {name: n for n in self.lines for is_global, name in by_line.get(n, ()) if is_global == of_globals}
        # Its own name counts, since calls such as `forward` and `__init__` are made without spelling it.
        return found if of_globals else {self.code.co_name: self.code.co_firstlineno, **found, **self.computed_names}


class Watch(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.visits: dict[FrameType, Visit] = {}
        self.refusal: str | None = None
        self.follows_python = self.follows_tensors = True
        self._importing = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        before, collecting = sys.gettrace(), gc.isenabled()
        gc.disable()  # or other objects' finalisers would pass for a part of the update
        vars(builtins).update({name: self._noting_names(function) for name, function in _BY_NAME.items()})
        try:
            with self:
                sys.settrace(self._on_call)
                yield
        finally:
            if sys.gettrace() == self._on_call:
                sys.settrace(before)
            else:
                self.refusal = self.refusal or "a debugger is stepping through it"
            vars(builtins).update(_BY_NAME)
            if collecting:
                gc.enable()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = _BY_NAME["getattr"](func, "__name__", "")
        reads = name in _READ_A_VALUE
        if name in _BUILD_FROM_LISTS:
            listed = [arg for arg in args if isinstance(arg, list | tuple)]
            reads = any(isinstance(leaf, Tensor) for leaf in tree_leaves(listed))
        if reads and self.follows_tensors and not self.refusal:
            self.refusal = f"{current_place()} reads a tensor's value"
        return func(*args, **(kwargs or {}))

    def _noting_names(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Bytecode does not show which attribute `getattr` and its kin are given."""

        def noting(owner: Any, name: str, *rest: Any) -> Any:
            self._note_name(sys._getframe(1), name)
            return function(owner, name, *rest)

        return noting

    def _note_name(self, frame: FrameType, name: str) -> None:
        if visit := self.visits.get(frame):
            visit.computed_names[name] = frame.f_lineno

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        if len(self.visits) > _MOST_CALLS:
            self.refusal = self.refusal or f"it makes over {_MOST_CALLS:,} calls in Python"
        if self.refusal or self._importing or not self.follows_python:
            return None
        module, from_followed = frame.f_globals.get("__name__"), frame.f_back in self.visits
        if module == "importlib._bootstrap":  # torch imports some libraries at their first use
            self._importing = True
            return self._until_imported
        standard = _is_standard(module)
        if is_trusted(module) or (standard and not from_followed):
            frame.f_trace_lines = False
            return self._on_event if from_followed else None
        if frame not in self.visits:
            self.visits[frame] = Visit(frame.f_code, frame.f_globals, current_place() if standard else None)
        return self._on_event(frame, event, None)

    def _until_imported(self, frame: FrameType, event: str, _: Any) -> Any:
        self._importing = event != "return"
        return self._until_imported

    def _on_event(self, frame: FrameType, event: str, value: Any) -> Any:
        if visit := self.visits.get(frame):
            visit.lines[frame.f_lineno] = None
            visit.objects.update((id(local), local) for local in frame.f_locals.values())
        if event == "return" and frame.f_back in self.visits:
            self.visits[frame.f_back].objects[id(value)] = value
        elif event == "exception" and isinstance(value[1], AttributeError) and value[1].name:
            self._note_name(frame, value[1].name)
        return self._on_event
