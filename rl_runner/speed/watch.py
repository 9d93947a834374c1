"""Watches one ordinary update: which lines ran, with which objects at hand, and whether a tensor's value was read."""

import gc
import sys
from collections import defaultdict, deque
from collections.abc import Callable
from types import FrameType, GeneratorType
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rl_runner.speed.allowed import TENSOR_FACTS, is_library, is_trusted

_PASS_CALLS_ON = ("torch.overrides", "rl_runner.speed.precision", "rl_runner.speed.recording", __name__)
_MODULE_LOOKUP = nn.Module.__getattr__.__code__  # `reach` does the same, without reading all other attributes
# Operations that give tensors, and yet take values out of some arguments where the tape cannot see it.
_READ_THEIR_ARGUMENT = ("tensor_split", "_pack_padded_sequence", "_pad_packed_sequence")
_BUILD_FROM_LISTS = ("tensor", "as_tensor", "asarray", "new_tensor", "new")

Objects = dict[int, Any]  # by identity


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def current_place() -> str:
    """The innermost line being run that is not a library's."""
    frame = sys._getframe(1)
    while frame.f_back and is_library(_module_of(frame)):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}, line {frame.f_lineno}"


def leaves(tree: Any) -> list[Any]:
    if not isinstance(tree, tuple | list | dict):
        return [tree]
    return [leaf for branch in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(branch)]


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, Tensor)]


class Visit:
    """All the calls of one function."""

    def __init__(self, frame: FrameType) -> None:
        self.code, self.globals, self.builtins = frame.f_code, frame.f_globals, frame.f_builtins
        self.is_library = is_library(_module_of(frame))
        self._caller = current_place() if self.is_library else None
        self.lines: set[int | None] = {None}
        self.raised = False
        self.variables: dict[str, Objects] = defaultdict(dict)  # each value that each one had
        self.returned: Objects = {}  # by the functions that it called
        self.at_hand: Objects = {}

    def place(self, line: int | None) -> str:
        return self._caller or f"{self.code.co_filename}, line {line or self.code.co_firstlineno}"

    def note(self, value: Any, among: Objects) -> None:
        """With its items, which may have been taken out by the end of the update."""
        among[id(value)], waiting = value, [value]
        while waiting:
            if id(item := waiting.pop()) not in self.at_hand:
                self.at_hand[id(item)], kind = item, type(item)
                if kind in (tuple, list, dict, set, deque) or (hasattr(kind, "__next__") and kind is not GeneratorType):
                    waiting += gc.get_referents(item)


class Watch(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.visits: dict[tuple[int, int], Visit] = {}
        self.refusal: str | None = None
        self.follows_python = self.follows_tensors = True
        self._followed: dict[FrameType | None, Visit] = {}
        self._trusted: set[FrameType | None] = set()
        # Torch switches a mode off inside its calls, and yet may run the user's code there, as in a backward pass.
        self._is_on, self._called_back = True, set[FrameType]()

    def run(self, work: Callable[[], Any]) -> Any:
        before, collecting = sys.gettrace(), gc.isenabled()
        gc.disable()  # or other objects' finalisers would pass for a part of the update
        # A GPU's backward pass would otherwise call hooks from a thread of its own.
        with torch.autograd.set_multithreading_enabled(False), self:
            sys.settrace(self._on_call)
            try:
                return work()
            finally:
                self.follows_python = False
                if sys.gettrace() == self._on_call:
                    sys.settrace(before)
                else:
                    self.refusal = self.refusal or "a debugger is stepping through it"
                if collecting:
                    gc.enable()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._is_on = False
        try:
            result = func(*args, **(kwargs or {}))
        finally:
            self._is_on = True
        if self.follows_tensors and not self.refusal and _reads_a_value(func, args, kwargs, result):
            self.refusal = f"{current_place()} reads a tensor's value"
        return result

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        if self.refusal or not self.follows_python:
            return None
        module, caller = _module_of(frame), frame.f_back or frame
        passes_on = module in _PASS_CALLS_ON or frame.f_code is _MODULE_LOOKUP
        if (caller in self._trusted and is_library(module)) or (
            is_trusted(module, _module_of(caller)) and not passes_on
        ):
            self._trusted.add(frame)
        if passes_on or frame in self._trusted:
            frame.f_trace_lines = False
            return self._on_event if caller in self._followed else None  # for what it returns
        key = id(frame.f_code), id(frame.f_globals)
        self._followed[frame] = self.visits[key] = self.visits.get(key) or Visit(frame)
        if not (self._is_on or is_library(module)):
            self._is_on = True
            self._called_back.add(frame)
            self.__enter__()
        return self._on_event(frame, event, None)

    def _on_event(self, frame: FrameType, event: str, value: Any) -> Any:
        if visit := self._followed.get(frame):
            visit.lines.add(frame.f_lineno)
            visit.raised |= event == "exception"
            for name, local in frame.f_locals.items():
                if id(local) not in visit.variables[name]:
                    visit.note(local, visit.variables[name])
        if event == "return" and (caller := self._followed.get(frame.f_back)):
            caller.note(value, caller.returned)
        if event == "return" and frame in self._called_back:
            self._is_on = False
            self._called_back.remove(frame)
            self.__exit__(None, None, None)
        return self._on_event


def _reads_a_value(func: Any, args: Any, kwargs: Any, result: Any) -> bool:
    name = getattr(func, "__name__", "")
    name = getattr(func.__self__, "__name__", "") if name == "__get__" else name
    if name in TENSOR_FACTS:
        return False
    if name in _READ_THEIR_ARGUMENT:
        return bool(tensors_in((args[1:], kwargs)))
    if name in _BUILD_FROM_LISTS:
        return bool(tensors_in([arg for arg in (*args, *(kwargs or {}).values()) if isinstance(arg, list | tuple)]))
    if name in ("__getitem__", "__setitem__"):  # each list among the indices is built into a tensor
        indices = args[1] if type(args[1]) is tuple else args[1:2]
        return bool(tensors_in([index for index in indices if isinstance(index, list | tuple)]))
    gives_tensors = isinstance(result, Tensor) or all(isinstance(leaf, Tensor | None) for leaf in leaves(result))
    return not gives_tensors and bool(tensors_in((args, kwargs)))
