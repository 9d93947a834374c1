"""Notices that this process, a notebook say, runs a module of the user's otherwise than its file now says."""

import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from rl_runner.config.tree import plain

_CONSTANT = re.compile(r"(?m)^(\w+)(?:: \w+)? = (-?\d[\d.e+-]*|'[^']*'|True|False)$")
# By module: its spec, which a reload replaces, and the digests that it and its imports had when that was first seen.
_seen: dict[str, tuple[object, dict[str, str]]] = {}


class ModuleFile(NamedTuple):
    file: Path
    digest: str
    imports: list[str]


def earlier_digests(modules: dict[str, ModuleFile]) -> dict[str, str]:
    """By module. One that is not reloaded keeps what it took from its imports, so it holds their digests too."""
    specs = {name: spec for name in modules if (spec := getattr(sys.modules.get(name), "__spec__", None))}
    fresh = [name for name, spec in specs.items() if name not in _seen or _seen[name][0] is not spec]
    for name in fresh:
        is_old = _saved_since_import(modules[name].file, specs[name].cached)
        _seen[name] = specs[name], {name: "earlier" if is_old else modules[name].digest}
    for name in fresh:
        held, waiting = _seen[name][1], list(modules[name].imports)
        while waiting:
            if (other := waiting.pop()) in specs and other not in held:
                held[other] = _seen[other][1][other]
                waiting += modules[other].imports
    pairs = (pair for name in specs for pair in _seen[name][1].items())
    return {name: digest for name, digest in pairs if name in modules and digest != modules[name].digest}


def reassigned(texts: dict[str, str]) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """For each imported module, the constants that a script has changed. None of these canonical `texts` does that."""
    assigned = re.findall(r"(?m)^ *([\w., ]+?)(?:: \w+)? [-+*/%&|]*= ", "\n".join(texts.values()))
    counts = Counter(re.findall(r"(?<!self\.)\b\w+", " ".join(assigned)))
    for module in texts.keys() & sys.modules.keys():
        written = {name: text for name, text in _CONSTANT.findall(texts[module]) if counts[name] == 1}
        held = {name: repr(plain(getattr(sys.modules[module], name, None))) for name in written}
        yield module, sorted(held.items() - written.items())


def _saved_since_import(file: Path, compiled: str | None) -> bool:
    """An import compiles the file, so one that is newer than that was saved while this process ran the old code."""
    with suppress(OSError):
        if compiled and not sys.dont_write_bytecode:
            imported = max(Path(compiled).stat().st_mtime, psutil.Process().create_time())
            return bool(imported < file.stat().st_mtime < time.time())
    return False
