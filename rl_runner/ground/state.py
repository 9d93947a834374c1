"""Saving and restoring an object's attributes, in types that `torch.load(weights_only=True)` accepts."""

import dis
import inspect
import random
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from types import CodeType, SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from rl_runner.errors import RunFailed

_NOT_STATE = object()
_EMPTY: tuple[Any, ...] = (("plain", None), ("list", []), ("tuple", []), ("dict", []))
# Checkpoints of earlier releases left out an attribute that held one of these.
_LATER_KINDS = ("fixed_bytes", "frozenset", "random_state", "python_generator", "attributes")


class Stateful:
    """Checkpoints every public attribute that is a number, text, array, tensor, generator, an object with a
    `state_dict`, or a collection or plain object of those. Anything else is taken to be fixed at construction.
    """

    _saved: ClassVar[tuple[str, ...] | None] = None  # the core names its attributes, so that no edit changes a format
    renamed_state: ClassVar[dict[str, str | None]] = {}  # older checkpoints' names to today's; None drops one
    added_state: ClassVar[tuple[str, ...]] = ()  # attributes that keep their first value where a checkpoint lacks them

    def state_dict(self) -> dict[str, Any]:
        names = self._saved or [name for name in vars(self) if not name.startswith("_")]
        packed = {name: _pack_attribute(getattr(self, name)) for name in names}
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
        missing = [name for name in built if name not in state and name not in added and not _may_lack(built[name])]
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
            if saved[0] == "attributes" and not hasattr(getattr(self, name, None), "__dict__"):
                continue  # there is no object to put them into
            try:
                setattr(self, name, unpack(saved, getattr(self, name, None)))
            except (AttributeError, KeyError, RuntimeError, ValueError) as error:
                cause = " ".join(str(error).split()).rstrip(".")
                raise RunFailed(f"the checkpoint's {title}.{name} does not fit today's: {cause}") from error


def _may_lack(packed: tuple[str, Any]) -> bool:
    """Whether it is empty, or of a kind that was not always saved."""
    kind, content = ("list", packed[1][0]) if packed[0] == "deque" else packed
    return (kind in ("plain", "list", "tuple", "dict") and (kind, content) in _EMPTY) or _holds_later_kind(packed)


def _holds_later_kind(packed: tuple[str, Any]) -> bool:
    kind, content = packed
    items = content[0] if kind == "deque" else content if kind in ("list", "tuple", "set", "dict") else ()
    return kind in _LATER_KINDS or any(map(_holds_later_kind, items))


def _pack_attribute(value: Any) -> Any:
    """Also a plain object, such as a running mean. Those of rlrun and torch that have state have a `state_dict`."""
    packed, is_fixed = pack(value), type(value).__module__.startswith(("rl_runner.", "torch."))
    if packed is not _NOT_STATE or is_fixed or callable(value) or isinstance(value, SimpleNamespace):
        return packed
    inner = pack(getattr(value, "__dict__", None) or _NOT_STATE)
    return inner if inner is _NOT_STATE else ("attributes", inner)


def method_code(classes: Iterable[type]) -> Iterator[CodeType]:
    """The code of these classes' own methods, and of the functions inside those."""
    members = (member for owner in classes for member in vars(owner).values())
    functions = (inspect.unwrap(getattr(member, "fget", member)) for member in members)
    waiting = [function.__code__ for function in functions if inspect.isfunction(function)]
    while waiting:
        yield (code := waiting.pop())
        waiting += (inner for inner in code.co_consts if isinstance(inner, CodeType))


def _assigned_names(classes: Iterable[type]) -> set[str]:
    steps = (step for code in method_code(classes) for step in dis.get_instructions(code))
    return {step.argval for step in steps if step.opname == "STORE_ATTR"}


def pack(value: Any) -> Any:
    """A (kind, content) pair."""
    import torch  # late, so that checking a config does not wait for it

    if isinstance(value, np.ndarray | np.generic | NDArrayOperatorsMixin):
        if (array := np.array(value)).dtype.kind not in "biuf":
            return _NOT_STATE
        return "scalar" if isinstance(value, np.generic) else "array", torch.from_numpy(array)
    if isinstance(value, bytes):
        return "fixed_bytes", value.hex()
    if isinstance(value, bytearray):
        return "bytes", torch.from_numpy(np.array(value, np.uint8))
    if value is None or type(value) in (bool, int, float, str):
        return "plain", value
    if isinstance(value, torch.Tensor):
        return "tensor", value.detach()
    if isinstance(value, np.random.Generator):
        return "numpy_generator", value.bit_generator.state
    if isinstance(value, np.random.RandomState):
        return "random_state", pack(value.get_state(legacy=False))
    if type(value) is random.Random:
        return "python_generator", value.getstate()
    if isinstance(value, torch.Generator):
        return "torch_generator", (value.device.type, value.get_state())
    if hasattr(value, "state_dict") and not isinstance(value, type):
        return "object", value.state_dict()
    if isinstance(value, dict):
        entries = [pack((key, item)) for key, item in value.items()]
        return _NOT_STATE if any(entry is _NOT_STATE for entry in entries) else ("dict", entries)
    if kind := next((kind for kind in (list, tuple, deque, set, frozenset) if isinstance(value, kind)), None):
        items = [pack(item) for item in (sorted(value, key=repr) if kind in (set, frozenset) else value)]
        content = (items, value.maxlen) if kind is deque else items
        return _NOT_STATE if any(item is _NOT_STATE for item in items) else (kind.__name__, content)
    return _NOT_STATE


def unpack(saved: Any, current: Any) -> Any:
    """The saved value, loaded into `current` where others may hold a reference to it."""
    import torch

    kind, content = saved
    if kind in ("array", "scalar"):
        return content.numpy() if kind == "array" else content.numpy()[()]
    if kind == "fixed_bytes":
        return bytes.fromhex(content)
    if kind == "deque":
        return deque(unpack(("list", content[0]), list(current or ())), content[1])
    if kind == "bytes":
        return bytearray(content.numpy())
    if kind == "tensor":
        if not isinstance(current, torch.Tensor):
            return content
        if current.shape != content.shape or (current.dtype != content.dtype and not current.requires_grad):
            if current.requires_grad:
                raise ValueError(f"its shape is {tuple(content.shape)}, not {tuple(current.shape)}")
            return content.to(current.device)
        current.detach().copy_(content)
    elif kind == "numpy_generator":
        current.bit_generator.state = content
    elif kind == "random_state":
        (current := current or np.random.RandomState()).set_state(unpack(content, None))
    elif kind == "python_generator":
        (current := current or random.Random()).setstate(content)
    elif kind == "attributes":
        unpack(content, vars(current))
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
    elif kind in ("set", "frozenset"):
        return (set if kind == "set" else frozenset)(unpack(item, None) for item in content)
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


def put_back(owner: Any, name: str, value: Any) -> None:
    """Sets an attribute. A tensor goes into the one that is there."""
    setattr(owner, name, unpack(pack(value), getattr(owner, name, None)) if hasattr(value, "detach") else value)
