"""What training has set on an object outside its `state_dict`: values, which are put back, and code, which is not."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rl_runner.ground.packing import MadeLate, unpack

Change = tuple[str, str, Any]  # the owner's path, the attribute's name, and its packed value or ("outline", text)
ITERATOR = "<iterator>"


def outline(value: Any) -> str:
    """The names of the functions, layers and iterators in it."""
    if isinstance(value, list | tuple | dict):
        return " ".join(filter(None, map(outline, value.values() if isinstance(value, dict) else value)))
    if callable(value):
        value = getattr(value, "cls_to_become", None) or value  # a lazy layer changes its class when it first runs
        return str(getattr(value, "__qualname__", type(value).__qualname__))
    return ITERATOR if isinstance(value, Iterator) and not isinstance(value, io.IOBase) else ""


def put_back(owner: Any, name: str, saved: Any) -> None:
    """An object that a module's forward pass has cached must not keep a policy from loading."""
    if saved[0] != "outline":
        with suppress(MadeLate):
            setattr(owner, name, unpack(saved, getattr(owner, name, None)))


def has_other_code(owner: Any, name: str, saved: Any) -> bool:
    return bool(saved[0] == "outline" and saved[1] != outline(getattr(owner, name, None)))
