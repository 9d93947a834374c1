"""Saving and restoring an object's attributes, in types that `torch.load(weights_only=True)` accepts."""

import dis
import inspect
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any, ClassVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from rl_runner.errors import RunFailed

_NOT_STATE = object()
_EMPTY: tuple[Any, ...] = (("plain", None), ("list", []), ("tuple", []), ("dict", []))


class Stateful:
    """Checkpoints every public attribute that is a number, text, array, tensor, generator, an object with a
    `state_dict`, or a list, tuple, deque or dict of those. Anything else is taken to be fixed at construction.
    """

    _saved: ClassVar[tuple[str, ...] | None] = None  # the core names its attributes, so that no edit changes a format
    renamed_state: ClassVar[dict[str, str | None]] = {}  # older checkpoints' names to today's; None drops one
    added_state: ClassVar[tuple[str, ...]] = ()  # attributes that keep their first value where a checkpoint lacks them

    def state_dict(self) -> dict[str, Any]:
        names = self._saved or [name for name in vars(self) if not name.startswith("_")]
        packed = {name: pack(getattr(self, name)) for name in names}
        if self._saved and (unfit := [name for name, value in packed.items() if value is _NOT_STATE]):
            raise RunFailed(
                f"{type(self).__name__}.{unfit[0]} cannot be saved. An environment's state_dict(), and what a callback "
                "sets on it, may hold only numbers, text, arrays, tensors, and lists and dicts of those"
            )
        return {name: value for name, value in packed.items() if value is not _NOT_STATE}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        classes, title = type(self).__mro__, type(self).__name__
        renamed = {old: new for owner in classes[::-1] for old, new in vars(owner).get("renamed_state", {}).items()}
        added = {name for owner in classes for name in vars(owner).get("added_state", ())}
        state = {new: saved for name, saved in state.items() if (new := renamed.get(name, name))}
        built = Stateful.state_dict(self)
        missing = [name for name in built if name not in state and name not in added and not _is_empty(built[name])]
        # An attribute may first be set after `__init__`.
        left_over = [name for name in state if name not in vars(self) and name not in _assigned_names(classes)]
        if missing or left_over:
            faults = [f"lacks {', '.join(missing)}"] * bool(missing)
            faults += [f"has {', '.join(left_over)} left over"] * bool(left_over)
            raise RunFailed(
                f"the checkpoint of {title} {' and '.join(faults)}. Restore the code that wrote it, declare the change "
                "in the class's renamed_state or added_state, or start over with resume=false"
            )
        for name, saved in state.items():
            try:
                setattr(self, name, unpack(saved, getattr(self, name, None)))
            except (AttributeError, KeyError, RuntimeError, ValueError) as error:
                cause = " ".join(str(error).split()).rstrip(".")
                raise RunFailed(f"the checkpoint's {title}.{name} does not fit today's: {cause}") from error


def _is_empty(packed: tuple[str, Any]) -> bool:
    return packed[0] in ("plain", "list", "tuple", "dict") and packed in _EMPTY


def _method_code(classes: Iterable[type]) -> Iterator[CodeType]:
    """The code of these classes' own methods, and of the functions inside those."""
    members = (member for owner in classes for member in vars(owner).values())
    functions = (inspect.unwrap(getattr(member, "fget", member)) for member in members)
    waiting = [function.__code__ for function in functions if inspect.isfunction(function)]
    while waiting:
        yield (code := waiting.pop())
        waiting += (inner for inner in code.co_consts if isinstance(inner, CodeType))


def _assigned_names(classes: Iterable[type]) -> set[str]:
    steps = (step for code in _method_code(classes) for step in dis.get_instructions(code))
    return {step.argval for step in steps if step.opname == "STORE_ATTR"}


def pack(value: Any) -> Any:
    """A (kind, content) pair."""
    import torch  # late, so that checking a config does not wait for it

    if isinstance(value, np.ndarray | np.generic | NDArrayOperatorsMixin):
        if (array := np.array(value)).dtype.kind not in "biuf":
            return _NOT_STATE
        return "scalar" if isinstance(value, np.generic) else "array", torch.from_numpy(array)
    if isinstance(value, bytearray):
        return "bytes", torch.from_numpy(np.array(value, np.uint8))
    if value is None or type(value) in (bool, int, float, str):
        return "plain", value
    if isinstance(value, torch.Tensor):
        return "tensor", value.detach()
    if isinstance(value, np.random.Generator):
        return "numpy_generator", value.bit_generator.state
    if isinstance(value, torch.Generator):
        return "torch_generator", (value.device.type, value.get_state())
    if hasattr(value, "state_dict") and not isinstance(value, type):
        return "object", value.state_dict()
    if isinstance(value, dict):
        entries = [pack((key, item)) for key, item in value.items()]
        return _NOT_STATE if any(entry is _NOT_STATE for entry in entries) else ("dict", entries)
    if isinstance(value, list | tuple | deque | set):
        items = [pack(item) for item in (sorted(value, key=repr) if isinstance(value, set) else value)]
        kind = "tuple" if isinstance(value, tuple) else "set" if isinstance(value, set) else "list"
        return _NOT_STATE if any(item is _NOT_STATE for item in items) else (kind, items)
    return _NOT_STATE


def unpack(saved: Any, current: Any) -> Any:
    """The saved value, loaded into `current` where others may hold a reference to it."""
    import torch

    kind, content = saved
    if kind in ("array", "scalar"):
        return content.numpy() if kind == "array" else content.numpy()[()]
    if kind == "bytes":
        return bytearray(content.numpy())
    if kind == "tensor":
        if not isinstance(current, torch.Tensor):
            return content
        if current.shape != content.shape:
            if current.requires_grad:
                raise ValueError(f"its shape is {tuple(content.shape)}, not {tuple(current.shape)}")
            return content.to(current.device)
        current.detach().copy_(content)
    elif kind == "numpy_generator":
        current.bit_generator.state = content
    elif kind == "torch_generator":
        device, state = content
        if device == current.device.type:
            current.set_state(state)
        else:  # each kind of device has its own algorithm
            current.manual_seed(zlib.crc32(state.numpy().tobytes()))
    elif kind == "object":
        current.load_state_dict(content)
    elif kind == "dict":
        keys = [unpack(key, None) for _, (key, _) in content]
        known = current if isinstance(current, dict) else {}
        items = {key: unpack(item, known.get(key)) for key, (_, (_, item)) in zip(keys, content, strict=True)}
        known.clear()
        known.update(items)
        return known
    elif kind == "set":
        return {unpack(item, None) for item in content}
    elif kind in ("list", "tuple"):
        olds = list(current) if isinstance(current, list | tuple | deque) else []
        if len(olds) > len(content) and hasattr(olds[-1], "state_dict"):
            raise ValueError(f"it has {len(content)} items, not {len(olds)}")
        values = [unpack(item, olds[i] if i < len(olds) else None) for i, item in enumerate(content)]
        if kind == "tuple":
            return type(current)(*values) if hasattr(current, "_fields") else tuple(values)
        return deque(values, current.maxlen) if isinstance(current, deque) else values
    else:
        return content
    return current
