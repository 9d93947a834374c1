"""What training has set on an object outside its `state_dict`: values that are put back, and the rest in outline."""

import copy
import io
from collections import deque
from collections.abc import Iterator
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
    with suppress(Exception):  # what cannot be copied, such as a writer or a progress bar, leads outside the run
        return fingerprint(copy.deepcopy(value)).digest if with_objects and not is_known else ""
    return ""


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


def beside_weights(changes: list[Change]) -> list[Change]:
    """Without those that only say how a module is being trained."""
    return [change for change in changes if change[1] not in ("training", "requires_grad")]


def change_modules(owners: dict[str, Any], changes: list[Change], source: Path) -> None:
    """Makes the modules among `owners`, by path, what they were when their weights were saved."""
    for path, name, saved in changes:
        if isinstance(owner := owners.get(path), nn.Module):
            if saved[0] == "outline" and outline_of(owner, name)[1] not in (saved[1], ""):  # a late one may be a cache
                raise BadInput(
                    f"{source} cannot be built again: training replaced a layer or function of {path}. "
                    "Build each in __init__, and choose between them by a number."
                )
            put_back(owner, name, saved)
