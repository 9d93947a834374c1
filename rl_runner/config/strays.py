"""Files that were meant to be read, but whose name or place would have them ignored."""

import difflib
import re
from collections.abc import Iterator
from functools import cache

from rl_runner.config.library import GROUPS, Library

# What editors and other habits leave in place of `.yaml`. Backups, such as `.yaml.bak`, are meant to be ignored.
_ENDINGS = re.compile(r"(\.(ya?ml|yam|ymal|txt|rtf)\s*)+$")
_FOLDERS = {"algorithm": "algo", "agent": "algo", "environment": "env", "tuning": "tuned", "exp": "experiment"}
_FOLDERS |= {group: group for group in (*GROUPS, "tuned", "experiment", "hydra")}


def strays(library: Library, wanted: list[str]) -> Iterator[tuple[str, bool]]:
    """A sentence on each unread file that seems meant as a `wanted` one, and whether that is nearly certain."""
    used = {*map(str.lower, wanted), "config", *(f"{group}/_common" for group in GROUPS)}
    read = {entry for name, found in library.named.items() if name in used or name[:6] == "tuned/" for entry in found}
    for folder, file in (entry for entry in library.files if entry not in read):
        for name, certain in _meant_names(file.as_posix().lower()):
            if name in used or (name.startswith("tuned/") and certain):
                certain &= folder not in dict(library.named.get(name, ()))  # beside the right file, it is a copy
                yield f"{folder / file} is not read. To use it, rename it to {folder / name}.yaml.", certain


@cache
def _meant_names(path: str) -> list[tuple[str, bool]]:
    *folders, stem = _ENDINGS.sub("", path).split("/")
    if stem in ("readme", "notes", "license") or not (_ENDINGS.search(path) or (folders and "." not in stem)):
        return []
    if not folders:
        return [(stem, True), *((f"{group}/{stem}", False) for group in dict.fromkeys(_FOLDERS.values()))]
    return [
        ("/".join([_FOLDERS[near], *folders[depth + 1 :], stem]), depth == 0)
        for depth, folder in enumerate(folders)
        for near in difflib.get_close_matches(folder, _FOLDERS, n=1, cutoff=0.74)
    ]
