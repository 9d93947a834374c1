"""Saving and restoring an object's attributes."""

import dis
import inspect
import zlib
from collections.abc import Iterable, Iterator
from types import CodeType, SimpleNamespace
from typing import Any, ClassVar

from rl_runner.errors import RunFailed
from rl_runner.ground.packing import one_checkpoint, pack_attributes, unpack, users_packages

_EMPTY: tuple[Any, ...] = (("plain", None), ("list", []), ("tuple", []), ("dict", []))
# Checkpoints of earlier releases left out an attribute that held one of these.
_LATER_KINDS = ("fixed_bytes", "frozenset", "random_state", "python_generator", "attributes", "member", "fixed")
_OVERWRITTEN = (
    "__init__ gives another attribute the same tensor or network, and they have parted since. "
    "Give each its own, or keep an index, and add --accept-edits"
)


class Stateful:
    """Checkpoints every public attribute that is a number, text, array, tensor, generator, an object with a
    `state_dict`, or a collection of those, also inside plain objects. Anything else is taken to be fixed.
    """

    _saved: ClassVar[tuple[str, ...] | None] = None  # the core names its attributes, so that no edit changes a format
    renamed_state: ClassVar[dict[str, str | None]] = {}  # older checkpoints' names to today's; None drops one
    added_state: ClassVar[tuple[str, ...]] = ()  # attributes that keep their first value where a checkpoint lacks them

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        users_packages.add(cls.__module__.partition(".")[0])

    def state_dict(self) -> dict[str, Any]:
        names = self._saved or [name for name in vars(self) if not name.startswith("_")]
        values = {name: value for name in names if not isinstance(value := getattr(self, name), SimpleNamespace)}
        packed = pack_attributes(self, values, objects=not self._saved)
        if self._saved and (unfit := [name for name in names if name not in packed]):
            raise RunFailed(
                f"{type(self).__name__}.{unfit[0]} cannot be saved. An environment's state_dict(), and what a callback "
                "sets on it, may hold only numbers, text, arrays, tensors, and lists and dicts of those"
            )
        return packed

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
        self._load_attributes(state)

    @one_checkpoint()
    def _load_attributes(self, state: dict[str, Any]) -> None:
        """All that can be, since a callback's `on_start` may read some and build others."""
        failures, loaded = dict[str, Any](), {}
        for name, saved in state.items():
            try:
                setattr(self, name, unpack(saved, getattr(self, name, None)))
                loaded[name] = self._checksums(name)
            except (AttributeError, KeyError, RuntimeError, ValueError) as error:
                failures[name] = " ".join(str(error).split()).rstrip(".")
        failures |= {name: _OVERWRITTEN for name in loaded if loaded[name] != self._checksums(name)}
        for name, cause in failures.items():
            raise RunFailed(
                f"the checkpoint's {type(self).__name__}.{name} does not fit today's: {cause}. "
                f"If it may start anew, declare renamed_state = {{{name!r}: None}} and added_state = ({name!r},)"
            )

    def _checksums(self, name: str) -> list[int]:
        """Of the tensors in an attribute of a user's."""
        found = [] if self._saved else [pack_attributes(self, {name: getattr(self, name)})]
        for item in found:
            found += item.values() if isinstance(item, dict) else item if isinstance(item, list | tuple) else ()
        tensors: list[Any] = [item for item in found if hasattr(item, "to_dense")]
        return [zlib.crc32(tensor.detach().to_dense().cpu().double().numpy().tobytes()) for tensor in tensors]


def _may_lack(packed: tuple[str, Any]) -> bool:
    """Whether it is empty, or of a kind that was not always saved."""
    kind, content = ("list", packed[1][0]) if packed[0] == "deque" else packed
    return (kind in ("plain", "list", "tuple", "dict") and (kind, content) in _EMPTY) or _holds_later_kind(packed)


def _holds_later_kind(packed: tuple[str, Any]) -> bool:
    kind, content = packed
    items = content[0] if kind == "deque" else content if kind in ("list", "tuple", "set", "dict") else ()
    return kind in _LATER_KINDS or any(map(_holds_later_kind, items))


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
