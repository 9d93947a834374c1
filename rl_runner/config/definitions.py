"""Classes, functions and environment ids that a script or notebook made, and no other process could import.

They travel by value: with a job to its worker, and in the run's folder to whatever opens it later.
"""

import io
import pickle
import re
import runpy
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import rl_runner
from rl_runner.config.fingerprint import Fingerprint, fingerprint, importable_name
from rl_runner.errors import BadInput, format_bytes

INLINE = "inline"  # the module that holds the objects that were passed to `train`
FILE_NAME = "definitions.pkl"
_MOST_BYTES = 100_000_000
_TARGET = re.compile(rf"(__main__|{INLINE})[:.](\w+)")
_THIS_PROCESS = uuid.uuid4().hex
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


@dataclass
class _Known:
    script_ids: set[str] = field(default_factory=set)
    looked_up: dict[str, Any] = field(default_factory=dict)  # ids that rlrun registered, as it would in any process
    prints: dict[str, Fingerprint] = field(default_factory=dict)  # by name, taken before a run could change anything
    # A counter or log that a run changed makes no new definition: the digest afterwards stands for the one before.
    before_running: dict[Fingerprint, Fingerprint] = field(default_factory=dict)
    packed: dict[tuple[str, ...], bytes] = field(default_factory=dict)
    latest: bytes | None = None
    must_travel: bool = False


_known = _Known()


@contextmanager
def from_python() -> Iterator[None]:
    """Around a call of `train`, between two of which anything may have been defined again."""
    registry = _registry()
    before = set(registry)
    anywhere = _stock_specs() | _known.looked_up
    _known.script_ids = {name for name in before if registry[name] != anywhere.get(name)}
    _known.prints, _known.packed = {}, {}
    try:
        yield
    finally:
        _known.looked_up |= {name: registry[name] for name in registry.keys() - before}
        for name, earlier in _known.prints.items():
            _known.before_running[fingerprint(_find(name))] = earlier
        _known.prints, _known.packed, _known.latest, _known.must_travel = {}, {}, None, False


def require_travel() -> None:
    """From now on, what cannot be sent to another process is refused."""
    _known.must_travel = True


def _registry() -> dict[str, Any]:
    import gymnasium  # late, so that most mistakes do not wait for it

    return gymnasium.registry


@cache
def _stock_specs() -> dict[str, Any]:
    """What Gymnasium registers by itself."""
    import gymnasium

    registry = _registry()
    present = dict(registry)
    registry.clear()
    try:
        runpy.run_path(gymnasium.envs.__file__)
        return dict(registry)
    finally:
        registry.clear()
        registry.update(present)


def name_for(value: Any) -> str:
    """What a config calls a class or function. Where no module has it, another definition gets another name."""
    if found := importable_name(value):
        return found
    taken = _print_of(value)
    name = f"{plain_name(value)}_{taken.digest[:8]}"
    if _known.prints.setdefault(f"{INLINE}:{name}", taken) != taken:
        raise BadInput(f"Two definitions of {plain_name(value)} differ only in their parameters' names. Rename one.")
    setattr(_module(INLINE), name, value)
    return f"{INLINE}:{name}"


def plain_name(value: Any) -> str:
    inner = getattr(value, "func", value)  # of a functools.partial
    return re.sub(r"\W", "", getattr(inner, "__name__", type(inner).__name__))


def _print_of(value: Any) -> Fingerprint:
    taken = fingerprint(value)
    return _known.before_running.get(taken, taken)


def _module(name: str) -> ModuleType:
    return sys.modules.setdefault(name, ModuleType(name))


def _find(name: str) -> Any:
    if match := _TARGET.fullmatch(name):
        found = getattr(sys.modules.get(match[1]), match[2], None)
        if found is not None:
            return found
    env_id = name.removeprefix("__main__:")
    return _registry().get(env_id) if env_id in _known.script_ids else None


def _names_in(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return sorted({name for item in items for name in _names_in(item)})
    found = _find(value) if isinstance(value, str) else None
    return [] if found is None else [value, *_names_in(getattr(found, "entry_point", None))]


def fingerprints(section: Any) -> dict[str, Fingerprint]:
    """Of the definitions that a config, or a part of one, names."""
    names = _names_in(section)
    _known.prints |= {name: _print_of(_find(name)) for name in names if name not in _known.prints}
    return {name: _known.prints[name] for name in names}


def pack(config: Any) -> bytes | None:
    """The definitions that a config names, if any. Call it before they are used, which may change them."""
    names = tuple(_names_in(config))
    if names and names not in _known.packed:
        import cloudpickle

        prints = fingerprints(config)
        try:
            content = cloudpickle.dumps({name: _find(name) for name in names})
            if len(content) > _MOST_BYTES:
                raise ValueError(f"it comes to {format_bytes(len(content))}; the limit is {format_bytes(_MOST_BYTES)}")
            _known.packed[names] = pickle.dumps((_PYTHON, _THIS_PROCESS, prints, content))
        except Exception as error:
            problem = f"{', '.join(names)} cannot be copied to another process with all that it uses ({error})."
            if _known.must_travel:
                raise BadInput(
                    f"{problem} Create such things in __init__, move the definition to a module, or train one run "
                    "at a time."
                ) from error
            print(f"warning: {problem} Only this program will be able to open the run.", file=sys.stderr)
            _known.packed[names] = b""
    _known.latest = _known.packed.get(names) or None
    return _known.latest


class _Unpickler(pickle.Unpickler):
    """A stored class names its bases by module, and a public one may have moved since."""

    def find_class(self, module: str, name: str) -> Any:
        is_public = module.startswith("rl_runner.") and name in dir(rl_runner)
        return super().find_class("rl_runner" if is_public else module, name)


def install(packed: bytes | None, replace: bool = True) -> None:
    """Make definitions from another process available here. Without `replace`, those that exist here stay."""
    if packed is None:
        return
    python, process, prints, content = pickle.loads(packed)
    _known.latest = packed
    wanted = [name for name in prints if (replace and process != _THIS_PROCESS) or _find(name) is None]
    if not wanted:
        return
    try:
        if python != _PYTHON:
            raise ValueError(f"it was saved by Python {python}, and this is {_PYTHON}")
        objects = _Unpickler(io.BytesIO(content)).load()
    except Exception as error:
        raise BadInput(
            f"Cannot load {', '.join(wanted)}, which a script or notebook defined: {error}. "
            "Use the Python and the packages that it had."
        ) from error
    for name in wanted:
        _known.prints[name] = prints[name]
        if type(objects[name]).__name__ == "EnvSpec":
            env_id = objects[name].id
            _known.script_ids.add(env_id)
            if replace or env_id not in _registry():
                _registry()[env_id] = objects[name]
        else:
            module, attribute = re.split("[:.]", name)
            setattr(_module(module), attribute, _migrated(objects[name]))
    _known.packed[tuple(prints)] = packed


def _migrated(definition: Any) -> Any:
    """An algorithm that was stored in format 1 may call or override `network` by the name `mlp`."""
    for kind in reversed(definition.__mro__) if hasattr(definition, "explore_in_mode") else ():
        codes = [member.__code__ for member in vars(kind).values() if hasattr(member, "__code__")]
        if own := vars(kind).get("mlp"):
            names = tuple("network" if name == "mlp" else name for name in own.__code__.co_names)
            own.__code__, kind.network = own.__code__.replace(co_names=names), own
        elif not kind.__module__.startswith("rl_runner.") and any("mlp" in code.co_names for code in codes):
            kind.mlp = kind.network
    return definition


def stored_in(run: Path) -> bytes | None:
    with suppress(FileNotFoundError):
        return (run / FILE_NAME).read_bytes()
    return None


def restore(packed: bytes | None, run: Path, replace: bool) -> None:
    """Install what a run's folder held. That runs its code."""
    try:
        install(packed, replace)
    except (pickle.UnpicklingError, EOFError, ValueError) as error:
        raise BadInput(f"{run / FILE_NAME} is damaged. Copy it again.") from error


def carrying(function: Callable[..., Any], *args: Any) -> tuple[Any, ...]:
    """A function and its arguments for a child process, which gets the current job's definitions first."""
    return _call_after_installing, _known.latest, function, *args


def _call_after_installing(packed: bytes | None, function: Callable[..., Any], *args: Any) -> Any:
    install(packed)
    return function(*args)
