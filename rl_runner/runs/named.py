"""The code that a config names, and where it lies. Nothing is imported, and the config may have any shape."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rl_runner.config.registry import KINDS
from rl_runner.config.tree import flatten

_ENV = r"(env|eval\.envs\.[^.]+)"
_ENTRY = r"(\.class|\._target_)?"
_PART = f"({'|'.join(KINDS)})"
_ROLES = {
    "environment": rf"eval\.envs|{_ENV}(\.id)?",
    "wrapper": rf"{_ENV}\.(train_)?wrappers{_ENTRY}",
    "class": rf"callbacks{_ENTRY}|{_PART}\.class|algo\.optimizer",
    "label": rf"out|name|seal|demos\.path|init\.from|log\..*|{_PART}\.name",
    "argument": r"(?s).*",
}


@dataclass(frozen=True)
class Named:
    """One text of a config."""

    key: str
    text: str

    @property
    def role(self) -> str:
        return _role_of(self.key)

    @property
    def target(self) -> str:
        """As `module:name`, if it is one. A wrapper or an argument may be spelled with dots alone."""
        dotted = ":" not in self.text and self.role in ("wrapper", "argument")
        return ":".join(self.text.rsplit(".", 1)) if dotted else self.text

    @property
    def module(self) -> str:
        return self.target.partition(":")[0] if ":" in self.target and self.role != "label" else ""


@cache
def _role_of(key: str) -> str:
    return next(role for role, keys in _ROLES.items() if re.fullmatch(keys, key))


def named_in(value: Any, key: str = "") -> Iterator[Named]:
    """The items of a list share its key."""
    if isinstance(value, dict):
        for inner, item in value.items():
            # No such key is ever saved here, but it could be read as a list's item, or hide the role of those below it.
            if _role_of(key) not in ("argument", "label") and not re.fullmatch(r"[\w-]+", str(inner)):
                yield Named(key, str(inner))
            yield from named_in(item, f"{key}.{inner}" if key else str(inner))
    elif isinstance(value, list | tuple | set):
        for item in value:
            yield from named_in(item, key)
    elif isinstance(value, str):
        yield Named(key, value)


def named_modules(config: Any) -> list[str]:
    """Of its environments, wrappers, callbacks and parts."""
    return [named.module for named in named_in(config) if named.module and named.role != "argument"]


def unpickling_keys(config: Any) -> list[str]:
    return [key for key, value in flatten(config).items() if key.endswith("allow_pickle") and value]


def places_of(module: str) -> list[Path]:
    """The file or the folders of its top-level package."""
    with suppress(ImportError, ValueError):
        if spec := find_spec(re.split("[.:]", module)[0]):
            return list(map(Path, spec.submodule_search_locations or [str(spec.origin)] * spec.has_location))
    return []


def is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names


@cache
def is_installed(place: Path) -> bool:
    """A library, in this environment or any other on the path: the user's site, a cluster's module, `pip --target`."""
    in_site = place.parent.name in ("site-packages", "dist-packages")
    return in_site or any(place.parent.glob(f"{place.stem}-*.dist-info"))
