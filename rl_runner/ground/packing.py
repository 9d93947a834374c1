"""Values as (kind, content) pairs, in types that `torch.load(weights_only=True)` accepts."""

import random
import sys
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_NOT_STATE = object()
_being_packed: set[int] = set()  # what a helper refers back to is saved once
# Two names for one value get one pair, which a file keeps as one, and so one value again. Both tables go by id.
_pairs: dict[int, tuple[Any, Any]] = {}
_restored: list[dict[int, tuple[Any, Any]]] = []
_SHARED_KINDS = ("array", "list", "deque", "set", "dict", "attributes")
users_packages: set[str] = set()  # those that define a part or a callback, even if they are installed


class MadeLate(ValueError):
    def __str__(self) -> str:
        return "it holds an object that was made in mid-run. Make one in __init__ too, and add --accept-edits"


def pack(value: Any, objects: bool = False) -> Any:
    """With `objects`, plain ones count too, and a collection may hold functions beside its state."""
    if value is None or type(value) in (bool, int, float, str):
        return "plain", value
    if not objects:
        return _pack(value, objects)
    if id(value) not in _pairs:
        _pairs[id(value)] = value, _pack(value, objects)
    return _pairs[id(value)][1]


def _pack(value: Any, objects: bool) -> Any:
    import torch  # late, so that checking a config does not wait for it

    if isinstance(value, np.ndarray | np.generic | NDArrayOperatorsMixin):
        if (array := np.array(value)).dtype.kind not in "biuf":
            return _NOT_STATE
        return "scalar" if isinstance(value, np.generic) else "array", torch.from_numpy(array)
    if isinstance(value, bytes):
        return "fixed_bytes", value.hex()
    if isinstance(value, bytearray):
        return "bytes", torch.from_numpy(np.array(value, np.uint8))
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
    if id(value) in _being_packed:
        return _NOT_STATE
    if objects and isinstance(value, Enum):
        return ("member", (_name_of(value), value.name)) if value.name in type(value).__members__ else _NOT_STATE
    if hasattr(value, "state_dict") and not isinstance(value, type):
        return "object", value.state_dict()
    if isinstance(value, dict):
        keys, items = list(map(pack, value)), _pack_items(value.values(), objects)
        is_state = items is not None and _NOT_STATE not in keys
        return ("dict", [("tuple", list(pair)) for pair in zip(keys, items, strict=True)]) if is_state else _NOT_STATE
    if kind := next((kind for kind in (list, tuple, deque, set, frozenset) if isinstance(value, kind)), None):
        is_set = kind in (set, frozenset)
        if (items := _pack_items(sorted(value, key=repr) if is_set else value, objects and not is_set)) is None:
            return _NOT_STATE
        return kind.__name__, (items, value.maxlen) if kind is deque else items
    return _pack_object(value) if objects else _NOT_STATE


def _pack_items(values: Any, objects: bool) -> Any:
    """None if the collection is no state."""
    items = [pack(value, objects) for value in values]
    fixed = sum(item is _NOT_STATE for item in items)
    if fixed and (fixed == len(items) or not objects):
        return None
    paths = (str(value) if isinstance(value, Path) else None for value in values)
    return [("fixed", path) if item is _NOT_STATE else item for item, path in zip(items, paths, strict=True)]


@contextmanager
def one_checkpoint() -> Iterator[None]:
    """Within it, what was one value when it was saved is unpacked as one."""
    _restored.append(_restored[-1] if _restored else {})
    try:
        yield
    finally:
        _restored.pop()


def unpack(saved: Any, current: Any) -> Any:
    """The saved value, loaded into `current` where others may hold a reference to it."""
    if not _restored or saved[0] not in _SHARED_KINDS:
        return _unpack(saved, current)
    if id(saved) not in _restored[-1]:
        _restored[-1][id(saved)] = saved, _unpack(saved, current)
    return _restored[-1][id(saved)][1]


def _unpack(saved: Any, current: Any) -> Any:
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
        name, is_whole, packed = content
        if name != _name_of(current):
            current = (made := _class_named(name, is_whole)).__new__(made)
        for name, item in packed.items():
            object.__setattr__(current, name, unpack(item, attributes_of(current).get(name)))  # it may be frozen
    elif kind == "member":
        return (type(current) if isinstance(current, Enum) else _class_named(content[0]))[content[1]]
    elif kind == "torch_generator":
        device, state = content
        if device == current.device.type:
            current.set_state(state)
        else:  # each kind of device has its own algorithm
            current.manual_seed(zlib.crc32(state.numpy().tobytes()))
    elif kind == "fixed" and content:  # a path, which is stale if the project has moved and it has been built anew
        return current or Path(content)
    elif kind in ("object", "fixed") and current is None:
        raise MadeLate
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
    elif kind != "fixed":
        return content
    return current


def is_users(code: Any) -> bool:
    """Whether a class or function is the user's own, and not rlrun's or a library's."""
    package = str(code.__module__).partition(".")[0]
    is_installed = package != "__main__" and "-packages" in str(getattr(sys.modules.get(package), "__file__", ""))
    is_library = is_installed and package not in users_packages
    return not (is_library or package in ("rl_runner", "torch") or package in sys.stdlib_module_names)


def attributes_of(owner: Any) -> dict[str, Any]:
    """Those in slots too. It does not count as reading an option."""
    state: Any = object.__getstate__(owner) or {}
    return (state[0] or {}) | state[1] if isinstance(state, tuple) else dict(state)


def pack_attributes(owner: Any, values: dict[str, Any], objects: bool = True) -> dict[str, Any]:
    """Those of these that are state."""
    _being_packed.add(id(owner))
    try:
        packed = {name: pack(value, objects) for name, value in values.items()}
    finally:
        _being_packed.discard(id(owner))
        if not _being_packed:
            _pairs.clear()
    return {name: value for name, value in packed.items() if value is not _NOT_STATE}


def _pack_object(value: Any) -> Any:
    """What is state in a helper of the user's. A library's, such as a running mean, counts only if all of it is."""
    is_own = _is_open(type(value)) and not isinstance(value, type)
    if not is_own and (callable(value) or type(value).__module__.startswith(("rl_runner.", "torch."))):
        return _NOT_STATE
    values = attributes_of(value) if is_own else getattr(value, "__dict__", {})
    packed = pack_attributes(value, values, objects=is_own)
    is_whole = len(packed) == len(values)
    return ("attributes", (_name_of(value), is_whole, packed)) if packed and (is_own or is_whole) else _NOT_STATE


def _is_open(kind: type) -> bool:
    """Whether a checkpoint may read and set all its attributes: those of a user's class, or of a kept batch."""
    return is_users(kind) or issubclass(kind, SimpleNamespace) or kind.__module__ == "rl_runner.buffers.batch"


def _name_of(value: Any) -> str:
    kind = SimpleNamespace if isinstance(value, SimpleNamespace) else type(value)
    return f"{kind.__module__}:{kind.__name__}"


def _class_named(name: str, is_whole: bool = True) -> Any:
    """A checkpoint imports nothing, and makes no object of a library's."""
    module, _, inner = name.partition(":")
    kind = getattr(sys.modules.get(module), inner, None)
    if not (is_whole and isinstance(kind, type) and _is_open(kind)):
        raise MadeLate
    return kind
