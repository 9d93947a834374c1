"""Callbacks that `train` gets as objects, which outlive a run."""

import dis
import inspect
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from rl_runner.config.definitions import name_for
from rl_runner.config.fingerprint import fingerprint
from rl_runner.errors import BadInput
from rl_runner.ground.state import method_code

_WATCHING = {"step", "config", "folder", "resumed", "policy"}  # the members of `run` that cannot change it
_COLLECTING = {"=", "+=", "append", "extend"}
_objects: dict[str, tuple[Any, dict[str, Any]]] = {}  # by name: a callback, and its attributes before any run


def name_for_object(instance: Any) -> str:
    """A config names classes. Calling this one gives the very object, so that its owner can read it afterwards."""
    members = {"__new__": lambda _: instance, "__module__": "__main__"}
    name = name_for(type(type(instance).__name__, (type(instance),), members))
    held = {key: fingerprint(value) for key, value in vars(instance).items()}
    _objects[name] = instance, _objects[name][1] if name in _objects else held
    return name


def refuse_used(callbacks: list[Any]) -> None:
    """A run that begins with what another left in an object would pass for a seed of the same experiment."""
    for instance, first in (_objects[name] for name in map(str, callbacks) if name in _objects):
        for key, value in vars(instance).items():
            if fingerprint(value) != first.get(key) and _may_steer(instance, key):
                raise BadInput(
                    f"callbacks: {type(instance).__name__}.{key} holds what an earlier run left in it, which could "
                    f"change this one. Give each run a new object or the class, or set self.{key} in on_start."
                )


def _may_steer(instance: Any, key: str) -> bool:
    """Not if the hooks only watch the run, if `on_start` sets the attribute, or if it only tallies."""
    hooks = {name: getattr(instance, name) for name in dir(instance) if name.startswith("on_")}
    if not all(map(inspect.ismethod, hooks.values())):
        return True
    codes = {name: inspect.unwrap(hook).__code__ for name, hook in hooks.items()}
    acts = any(set(_uses(code.co_varnames[:2][-1], [code])) - _WATCHING for code in codes.values())  # of `run`
    is_reset = next(_uses(key, [codes["on_start"]]), None) in ("=", "clear")
    own = method_code(kind for kind in type(instance).__mro__ if not kind.__module__.startswith("rl_runner."))
    return acts and not is_reset and not _COLLECTING.issuperset(_uses(key, own))


def _uses(name: str, codes: Iterable[Any]) -> Iterator[str]:
    """For each mention: "=" where it is set, "+=" where it is read for that alone, else the member taken or ""."""
    every_pair = (pair for code in codes for pair in itertools.pairwise(dis.get_instructions(code)))
    for pairs in (list(line) for _, line in itertools.groupby(every_pair, lambda pair: (pair[0].positions or ())[:1])):
        effects = [step.argval for step, _ in pairs if re.match("STORE|.*JUMP|POP_TOP", step.opname)]
        owners = [step.argval for step, after in pairs if after.opname in ("COPY", "STORE_ATTR")]
        tallies = effects == [name] and owners[:1] == ["self"]  # unlike `optimizer.lr = self.lr`
        for step, after in (pair for pair in pairs if name in re.findall(r"\w+", pair[0].argrepr)):
            member = after.argval if after.opname in ("LOAD_ATTR", "LOAD_METHOD") else ""
            yield "=" if step.opname == "STORE_ATTR" else "+=" if tallies else member
