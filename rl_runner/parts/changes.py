"""What training has set on an object outside its `state_dict`: values that are put back, and the rest in outline."""

import io
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn

from rl_runner.config.fingerprint import fingerprint
from rl_runner.ground.packing import MadeLate, attributes_of, is_users, unpack

Change = tuple[str, str, Any]  # the owner's path, the attribute's name, and its packed value or ("outline", text)
ITERATOR = "<iterator>"
_SAVED = (int, float, str, bytes, set, type(None), np.ndarray, np.generic, Tensor, SimpleNamespace)


def outline(value: Any, with_objects: bool) -> str:
    """The names of the functions, layers and iterators in it, and digests of libraries' objects."""
    if isinstance(value, _SAVED):
        return ""
    if isinstance(value, list | tuple | deque | dict):
        items = value.values() if isinstance(value, dict) else value
        return " ".join(filter(None, (outline(item, with_objects) for item in items)))
    if callable(value):
        value = getattr(value, "cls_to_become", None) or value  # a lazy layer changes its class when it first runs
        return str(getattr(value, "__qualname__", type(value).__qualname__))
    if isinstance(value, Iterator):
        return "" if isinstance(value, io.IOBase) else ITERATOR
    is_known = hasattr(value, "state_dict") or is_users(type(value)) or type(value).__module__.startswith("rl_runner.")
    return fingerprint(value).digest if with_objects and not is_known else ""


def outline_of(owner: Any, name: str) -> tuple[str, str]:
    """What a module keeps of a library's, such as its latest distribution, is taken to be a cache."""
    is_module, own = isinstance(owner, nn.Module), attributes_of(owner)
    value = own[name] if name in own else getattr(owner, name, None)  # getattr would count as reading an option
    return "outline", outline(list(owner.children()) if is_module and name == "children" else value, not is_module)


def put_back(owner: Any, name: str, saved: Any) -> None:
    """An object that a module's forward pass has cached must not keep a policy from loading."""
    if saved[0] != "outline":
        with suppress(MadeLate):
            setattr(owner, name, unpack(saved, getattr(owner, name, None)))
