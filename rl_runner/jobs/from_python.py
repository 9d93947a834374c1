"""Turns the dicts, classes and functions given to `train` into the arguments of `rlrun`."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from rl_runner.config.definitions import name_for, plain_name
from rl_runner.config.fingerprint import importable_name
from rl_runner.config.library import GROUPS, TEXT_KEYS, Library
from rl_runner.config.overrides import MOST_JOBS, parse
from rl_runner.config.registry import KINDS, PARTS
from rl_runner.config.tree import plain, show
from rl_runner.config.variants import builtin_parent
from rl_runner.config.yaml_files import MOST_DIGITS, MOST_VALUES, dump
from rl_runner.errors import BadInput
from rl_runner.jobs.callback_objects import name_for_object

# Where a config names code. Anywhere else a name would arrive as mere text.
_NAMES_CODE = re.compile(
    r"(env|eval\.envs(\.[\w-]+)?)(\.id|\.\w*wrappers)?|callbacks|(?!.*\.kwargs\.).*\.(class|optimizer)"
)
_NOT_TEXT = re.compile(r"true|false|null|inf|nan", re.IGNORECASE)


class Translator:
    """A part's class becomes the YAML file that its user would have written, in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files: dict[Any, str] = {}

    def settings(self, values: Mapping[str, Any]) -> Iterator[str]:
        for key, value in _flat(values):
            if key.startswith("-"):
                yield from [] if value is None else [key] * value if isinstance(value, bool) else [key, str(value)]
            elif key in (*GROUPS, "seed") and isinstance(value, list | tuple | range):
                raise BadInput(f"{key} takes one value. For a run of each, pass sweep={{'{key}': [...]}}.")
            else:
                yield f"{key}={self._text(key, value)}"

    def sweep(self, values: Mapping[str, Any]) -> Iterator[str]:
        for key, choices in _flat(values):
            several = isinstance(choices, Iterable) and not isinstance(choices, str | Mapping)
            few = list(itertools.islice(choices, MOST_JOBS + 1)) if several else []  # the one too many is refused later
            if not (texts := [self._text(key, choice) for choice in few]):
                raise BadInput(f"sweep: {key} needs a list of values, but has {choices!r}.")
            yield f"{key}={','.join(texts)}"

    def _text(self, key: str, value: Any) -> str:
        if key in KINDS and isinstance(value, type):
            value = self._file_for(key, value)
        elif key == "callbacks" and hasattr(value, "on_start") and not isinstance(value, type):
            value = name_for_object(value)
        elif callable(value) and _NAMES_CODE.fullmatch(key):
            value = name_for(value)
        value = os.fspath(value) if isinstance(value, os.PathLike) else plain(value)
        if isinstance(value, str):
            if re.fullmatch(r"[A-Za-z_][\w:./-]*", value, re.ASCII) and not _NOT_TEXT.fullmatch(value):
                return value
            quote = Quote.double if "'" in value else Quote.single
            mark = '"' if "'" in value else "'"
            return f"{mark}{value}{mark}" if key in (*TEXT_KEYS, "env") else QuotedString(value, quote).with_quotes()
        if isinstance(value, list | tuple | range):
            items = value[: MOST_VALUES + 1]  # the one too many is refused later
            return f"[{','.join(self._text(key, item) for item in items)}]"
        if isinstance(value, Mapping):
            _refuse_misread_keys(key, value)
            pairs = (f"{show(name)}:{self._text(f'{key}.{name}', item)}" for name, item in value.items())
            return "{" + ",".join(pairs) + "}"
        if isinstance(value, int) and abs(value) >= 10**MOST_DIGITS:  # Python would not even print it
            raise BadInput(f"{key} has a number of more than {MOST_DIGITS} digits, which is the limit.")
        if isinstance(value, int | float | None):
            return show(value)
        wanted = "a name, or a class" if key in KINDS else "a number, text, a list or a dict"
        if _NAMES_CODE.fullmatch(key):
            wanted = "a name, a class or a function, so that each run can make its own"
        raise BadInput(f"{key} must be {wanted}, but is {value!r}. For env, a function can hold any other object.")

    def _file_for(self, part: str, found: type) -> str:
        parent = builtin_parent(part, found)
        if importable_name(found) in PARTS[part].values():
            return parent
        if found not in self._files:
            name = plain_name(found)
            while Library([self.folder]).has(f"{part}/{name}"):
                name = f"my_{name}"
            content: dict[str, Any] = {"defaults": [parent]} if parent else {}
            (self.folder / part).mkdir(exist_ok=True)
            text = dump(content | {"class": name_for(found), "name": name})
            (self.folder / part / f"{name}.yaml").write_text(text, encoding="utf-8")
            self._files[found] = name
        return self._files[found]


def _refuse_misread_keys(key: str, value: Mapping[Any, Any]) -> None:
    """An override cannot quote a dict's keys."""
    with suppress(BadInput):
        read = parse(f"x={show(dict.fromkeys(map(show, value), 0))}").value
        if None not in read and list(map(repr, read)) == list(map(repr, value)):
            return
    raise BadInput(f"{key} has keys that cannot be passed as they are. Set it in a YAML file, or in env's function.")


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A dict stays whole where dotted keys would not bring it back as it is."""
    for key, value in values.items():
        is_argument = ".kwargs." in f"{prefix}{key}"
        has_names = isinstance(value, Mapping) and all(isinstance(name, str) for name in value)
        if has_names and not (is_argument and (not value or any("." in name for name in value))):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
