"""What training has set on an object outside its `state_dict`: values that are put back, and the rest in outline."""

import io
import random
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Generator, Tensor, nn

from rl_runner.config.fingerprint import fingerprint
from rl_runner.errors import BadInput
from rl_runner.ground.packing import MadeLate, attributes_of, is_users, pack, unpack
from rl_runner.ground.state import Stateful

Change = tuple[str, str, Any]  # the owner's path, the attribute's name, and its packed value or ("outline", text)
ITERATOR = "<iterator>"
_SAVED = (int, float, str, bytes, set, type(None), np.ndarray, np.generic, Tensor, SimpleNamespace)
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, Generator)
_NO_TOOL_HAS = {"__array__", "fit", "np_random"}  # as tables, models, and Gymnasium's environments and spaces do


def _random_states(value: Any) -> Iterator[Any]:
    """Of the generators within it, which a fingerprint leaves out."""
    waiting, seen = [value], set[int]()
    while waiting:
        with suppress(Exception):  # such as a proxy whose object has gone
            if isinstance(one := waiting.pop(), GENERATORS) and one is not value:
                yield pack(one)
            elif id(one) not in seen and not isinstance(one, type | ModuleType | Stateful):
                seen.add(id(one))
                attributes = one if isinstance(one, dict) else getattr(one, "__dict__", {})
                waiting += one if isinstance(one, list | tuple) else attributes.values()


def outline(value: Any, in_module: bool, in_callback: bool) -> str:
    """The names of the functions, layers and iterators in it, and digests of libraries' objects.

    Such an object is taken for a cache in a module, and in a callback for a tool unless it holds numbers or draws them.
    """
    if isinstance(value, _SAVED):
        return ""
    if isinstance(value, list | tuple | deque | dict):
        items = value.values() if isinstance(value, dict) else value
        return " ".join(filter(None, (outline(item, in_module, in_callback) for item in items)))
    if callable(value):
        value = getattr(value, "cls_to_become", None) or value  # a lazy layer changes its class when it first runs
        return str(getattr(value, "__qualname__", type(value).__qualname__))
    if isinstance(value, Iterator):
        return "" if isinstance(value, io.IOBase) else ITERATOR
    is_known = hasattr(value, "state_dict") or is_users(type(value)) or type(value).__module__.startswith("rl_runner.")
    if is_known or in_module:
        return ""
    states = list(_random_states(value))
    is_tool = in_callback and not states and _NO_TOOL_HAS.isdisjoint(dir(type(value)))
    return "" if is_tool else "".join(fingerprint(one).digest for one in (value, *states))


def outline_of(owner: Any, path: str, name: str) -> tuple[str, str]:
    is_module, own = isinstance(owner, nn.Module), attributes_of(owner)
    value = own[name] if name in own else getattr(owner, name, None)  # getattr would count as reading an option
    value = list(owner.children()) if is_module and name == "children" else value
    return "outline", outline(value, is_module, in_callback=path.startswith("callbacks."))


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
