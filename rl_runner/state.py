"""Saving and restoring an object's attributes, in types that `torch.load(weights_only=True)` accepts."""

from __future__ import annotations

import zlib
from collections import deque
from typing import Any

import numpy as np

_NOT_STATE = object()


class Stateful:
    """Checkpoints every public attribute that is a number, text, array, tensor, generator, an object with a
    `state_dict`, or a list, tuple, deque or dict of those. Anything else is taken to be fixed at construction.
    """

    def state_dict(self) -> dict[str, Any]:
        packed = {name: pack(value) for name, value in vars(self).items() if not name.startswith("_")}
        return {name: value for name, value in packed.items() if value is not _NOT_STATE}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, saved in state.items():
            setattr(self, name, unpack(saved, getattr(self, name, None)))


def pack(value: Any) -> Any:
    """A (kind, content) pair."""
    import torch  # late, so that checking a config does not wait for it

    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind not in "biuf":
            return _NOT_STATE
        return "array" if isinstance(value, np.ndarray) else "scalar", torch.from_numpy(np.array(value))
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
    if isinstance(value, list | tuple | deque):
        items = [pack(item) for item in value]
        kind = "tuple" if isinstance(value, tuple) else "list"
        return _NOT_STATE if any(item is _NOT_STATE for item in items) else (kind, items)
    return _NOT_STATE


def unpack(saved: Any, current: Any) -> Any:
    """The saved value, loaded into `current` where others may hold a reference to it."""
    import torch

    kind, content = saved
    if kind in ("array", "scalar"):
        return content.numpy() if kind == "array" else content.numpy()[()]
    if kind == "tensor":
        if not isinstance(current, torch.Tensor):
            return content
        if current.shape != content.shape:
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
    elif kind in ("list", "tuple"):
        olds = list(current) if isinstance(current, list | tuple | deque) else []
        values = [unpack(item, olds[i] if i < len(olds) else None) for i, item in enumerate(content)]
        if kind == "tuple":
            return type(current)(*values) if hasattr(current, "_fields") else tuple(values)
        return deque(values, current.maxlen) if isinstance(current, deque) else values
    else:
        return content
    return current
