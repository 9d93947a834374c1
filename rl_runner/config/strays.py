"""Files that were meant to be read, but whose name or place would have them ignored."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from pathlib import Path

# What editors and other habits leave in place of `.yaml`. Backups, such as `.yaml.bak`, are meant to be ignored.
_ENDINGS = re.compile(r"(\.(ya?ml|yam|ymal|txt|rtf)\s*)+$", re.IGNORECASE)
_LONG_NAMES = {"algorithm": "algo", "agent": "algo", "environment": "env", "tuning": "tuned", "exp": "experiment"}


def meant_names(relative: Path, groups: list[str]) -> Iterator[tuple[str, bool]]:
    """What a file may have been meant as, such as `algo/sac`, and whether that is nearly certain."""
    *folders, stem = _ENDINGS.sub("", relative.as_posix().lower()).split("/")
    if not _ENDINGS.search(relative.name) and ("." in stem or not folders):
        return
    if stem in ("readme", "notes", "license"):
        return
    if not folders:
        yield stem, True
        yield from ((f"{group}/{stem}", False) for group in groups)
        return
    spellings = _LONG_NAMES | {group: group for group in groups}
    for depth, folder in enumerate(folders):
        for near in difflib.get_close_matches(folder, spellings, n=1, cutoff=0.74):
            yield "/".join([spellings[near], *folders[depth + 1 :], stem]), depth == 0
