"""What training has set on an object outside its `state_dict`: values that are put back, and the rest in outline."""

import io
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn

from rl_runner.config.fingerprint import fingerprint
from rl_runner.errors import BadInput
from rl_runner.ground.packing import MadeLate, attributes_of, is_users, unpack

Change = tuple[str, str, Any]  # the owner's path, the attribute's name, and its packed value or ("outline", text)
ITERATOR = "<iterator>"
_SAVED = (int, float, str, bytes, set, type(None), np.ndarray, np.generic, Tensor, SimpleNamespace)


def outline(value: Any, counts: Callable[[Any], bool]) -> str:
    """The names of the functions, layers and iterators in it, and digests of libraries' objects."""
    if isinstance(value, _SAVED):
        return ""
    if isinstance(value, list | tuple | deque | dict):
        items = value.values() if isinstance(value, dict) else value
        return " ".join(filter(None, (outline(item, counts) for item in items)))
    if callable(value):
        value = getattr(value, "cls_to_become", None) or value  # a lazy layer changes its class when it first runs
        return str(getattr(value, "__qualname__", type(value).__qualname__))
    if isinstance(value, Iterator):
        return "" if isinstance(value, io.IOBase) else ITERATOR
    is_known = hasattr(value, "state_dict") or is_users(type(value)) or type(value).__module__.startswith("rl_runner.")
    return fingerprint(value).digest if counts(value) and not is_known else ""


def outline_of(owner: Any, path: str, name: str) -> tuple[str, str]:
    """A library's object is taken for a cache in a module, and in a callback for a tool, unless it is a table."""
    is_module, in_callback, own = isinstance(owner, nn.Module), path.startswith("callbacks."), attributes_of(owner)
    value = own[name] if name in own else getattr(owner, name, None)  # getattr would count as reading an option
    value = list(owner.children()) if is_module and name == "children" else value
    return "outline", outline(value, lambda one: not is_module and (not in_callback or hasattr(one, "__array__")))


def put_back(owner: Any, name: str, saved: Any) -> None:
    """An object that a module's forward pass has cached must not keep a policy from loading."""
    if saved[0] != "outline":
        with suppress(MadeLate):
            setattr(owner, name, unpack(saved, getattr(owner, name, None)))


def beside_weights(changes: list[Change]) -> list[Change]:
    """Without those that only say how a module is being trained."""
    return [change for change in changes if change[1] not in ("training", "requires_grad")]


def change_modules(owners: dict[str, Any], changes: list[Change], source: Path) -> None:
    """Makes the modules among `owners`, by path, what they were when their weights were saved."""
    for path, name, saved in changes:
        if isinstance(owner := owners.get(path), nn.Module):
            if saved[0] == "outline" and outline_of(owner, path, name)[1] not in (saved[1], ""):  # "" for a late cache
                raise BadInput(
                    f"{source} cannot be built again: training replaced a layer or function of {path}. "
                    "Build each in __init__, and choose between them by a number."
                )
            put_back(owner, name, saved)
