"""A digest of what a class or function does, for those that have no file: its code, and the values that it uses."""

import dis
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

# What Python, pickle and dataclasses note on a class, and prose.
_BOOKKEEPING = {"_abc_impl"} | {
    f"__{name}__"
    for name in (
        *("dict", "weakref", "doc", "module", "firstlineno", "static_attributes", "slotnames", "annotations"),
        *("annotate_func", "annotations_cache", "orig_bases", "parameters", "dataclass_fields", "dataclass_params"),
    )
}
# Their state differs in each session unless it is seeded, and decides only the noise.
_GENERATORS = {"Generator", "RandomState", "Random"}
# A digest names a stored run's class, so it must not change when a public base moves.
_EARLIER_NAMES = {
    "rl_runner.nn.network:Network": "rl_runner.networks.base:Network",
    "rl_runner.nn.residual:Residual": "rl_runner.networks.residual:Residual",
}
# Text in code that may name an input.
SAVED_UNHEARD = r"pth?|ckpt|safetensors|h5|hdf5"  # by compiled code, which opens files without Python's knowing
DATA_FILE = (
    rf"[^'\n]+\.(?:xml|urdf|sdf|mjcf|ya?ml|jsonl?|toml|[ct]sv|txt|np[yz]|parquet|xlsx|mat|pkl|pickle|{SAVED_UNHEARD})"
)


class Fingerprint(NamedTuple):
    digest: str
    modules: tuple[str, ...]  # those that it uses, whose source is not in the digest
    files: tuple[str, ...] = ()  # the same for the files that it names
    parameters: str = ""  # a digest of those that it declares or passes by name, which stored runs' names lack


def importable_name(value: Any) -> str | None:
    """`module:name`, if another process can find it there."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", "")
    home = sys.modules.get(str(module))
    found = module != "__main__" and getattr(home, "__spec__", None) and getattr(home, name, None) is value
    return f"{module}:{name}" if found else None


def fingerprint(value: Any) -> Fingerprint:
    digest, modules, waiting = hashlib.sha256(), set[str](), [value]
    seen: dict[int, tuple[int, Any]] = {}  # holds each object, so that its id is not used again
    files, parameters = set[str](), list[Any]()
    while waiting:
        value = waiting.pop()
        if isinstance(value, str | PurePath) and re.fullmatch(DATA_FILE, str(value)):
            files.add(str(value))
        if isinstance(value, str | int | float | complex | None):
            digest.update(f"{value!r},".encode(errors="replace"))
        elif isinstance(value, bytes):
            digest.update(value)
        elif name := value.__name__ if isinstance(value, ModuleType) else importable_name(value):
            modules.add(name.partition(":")[0])
            waiting.append(_EARLIER_NAMES.get(name, name))
        elif id(value) in seen and not isinstance(value, tuple | frozenset):
            waiting.append(seen[id(value)][0])
        else:
            seen[id(value)] = len(seen), value
            parts = list(_parts(value))
            parameters += _parameters(value.__code__) if isinstance(value, FunctionType) else ()
            waiting += [*parts, len(parts), type(value).__name__]
    of_parameters = hashlib.sha256(repr(parameters).encode()).hexdigest()[:16]
    return Fingerprint(digest.hexdigest()[:16], tuple(sorted(modules)), tuple(sorted(files)), of_parameters)


def _parameters(code: CodeType) -> Iterator[Any]:
    """Its own, and those of the functions that it defines."""
    yield inspect.getargs(code)[:], code.co_kwonlyargcount
    yield [code.co_consts[step.arg or 0] for step in dis.get_instructions(code) if step.opname == "KW_NAMES"]
    for inner in code.co_consts:
        yield from _parameters(inner) if isinstance(inner, CodeType) else ()


def _parts(value: Any) -> Iterator[Any]:
    if type(value) in (list, tuple):
        yield from value
    elif type(value) is dict:
        yield from value.items()
    elif isinstance(value, set | frozenset):
        yield from sorted(fingerprint(item).digest for item in value)
    elif isinstance(value, type):
        yield from (value.__name__, value.__bases__)
        yield from ((name, item) for name, item in sorted(vars(value).items()) if name not in _BOOKKEEPING)
    elif isinstance(value, FunctionType):
        yield from (value.__defaults__, value.__kwdefaults__, value.__closure__)
        yield from _instructions(value.__code__, value.__globals__)
        yield from (pair for pair in sorted(vars(value).items()) if not pair[0].startswith("__"))
    elif isinstance(value, property):
        yield from (value.fget, value.fset)
    elif isinstance(value, classmethod | staticmethod | cached_property) or hasattr(type(value), "cache_clear"):
        yield getattr(value, "__wrapped__", None) or value.func
    elif hasattr(type(value), "detach") and hasattr(type(value), "numpy"):  # a tensor's pickle holds its address
        yield value.detach().cpu().double().numpy()
    elif type(value).__name__ not in _GENERATORS:
        try:
            yield value.cell_contents if type(value).__name__ == "cell" else _state(value)
        except Exception:  # such as a lock or an open file, which counts by its type alone
            return


def _state(value: Any) -> Any:
    reduced = value.__reduce_ex__(4)
    return reduced if isinstance(reduced, str) else [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]


def _instructions(code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
    """Without lines and files, so that running a cell again, or moving it, changes nothing."""
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _instructions(step.argval, namespace)
        elif step.opname != "NOP":
            yield step.opname, step.argval
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield namespace.get(step.argval)
