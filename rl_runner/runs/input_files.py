"""The files and folders that a config's arguments name, such as a robot's model, with all that they include."""

import hashlib
import json
import os
import re
import sys
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from rl_runner.ground.files import walk
from rl_runner.runs.named import Named, named_in

FILE = "the file "  # begins the name of each, among a run's sources
_PATH_KEY = re.compile(r"(file|path|dir|folder|root|data|asset|model|map)[^.]*$", re.IGNORECASE)
_XML = (".xml", ".urdf", ".sdf", ".mjcf", ".xacro")
_MESHES = (".stl", ".obj", ".dae", ".msh")
_MOST_MODELS = 1000
_MOST_PARSED_BYTES = 5_000_000
_MOST_FOLDER_BYTES = 1_000_000_000  # beyond which a folder's files count by their sizes and times


def stamp(file: Path) -> tuple[int, int, int]:
    """Changes when the file does."""
    with suppress(OSError):
        status = file.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return 0, 0, 0


def named_files(arguments: list[Named], folders: list[Path]) -> Iterator[tuple[str, Path]]:
    """A bare word counts only under a key that suggests a path: `mode=log` does not mean the file of that name."""
    for named in arguments:
        if re.search(r"[./\\]", named.text) or _PATH_KEY.search(named.key):
            # A folder around the current one is a place to work in, and no input.
            found = (path for path in _existing(named.text, folders) if not Path.cwd().is_relative_to(path))
            if path := next(found, None):
                yield FILE + named.text, path


def _existing(text: str, folders: Iterable[Path]) -> Iterator[Path]:
    for folder in dict.fromkeys(folders) if text else ():
        with suppress(OSError, ValueError, RuntimeError):  # text that cannot be a path
            path = (folder / Path(text).expanduser()).resolve()
            if path.is_file() or path.is_dir():
                yield path


def file_digest(path: Path) -> str:
    """It does not depend on where the files lie."""
    if path.is_dir():
        files = _files_in(path)
        is_large = sum(stamp(file)[0] for file in files) > _MOST_FOLDER_BYTES
        content: Any = [(f.relative_to(path).parts, stamp(f)[:2] if is_large else _read(f, stamp(f))[0]) for f in files]
    else:
        content = [_read(file, stamp(file))[0] for file in _with_includes(path)]
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


def models_in(path: Path) -> dict[Path, str]:
    """With their digests. They count one by one too, since a folder in which a run writes no longer counts whole."""
    models = [file for file in _files_in(path) if file.suffix.lower() in (*_XML, *_MESHES)]
    return {file: _read(file, stamp(file))[0][:16] for file in models[:_MOST_MODELS]}


def _files_in(path: Path) -> list[Path]:
    inside = (folder / name for folder, _, names in walk(path) for name in names if not name.startswith("."))
    return [file for file in inside if file.is_file() and file.suffix != ".pyc"]


def _with_includes(model: Path) -> list[Path]:
    """A name may start from any of the files' folders, or from one that they name, as MuJoCo's meshdir is."""
    files, count = {model: None}, 0
    while count < len(files):
        count = len(files)
        names = [named for file in files for named in _read(file, stamp(file))[1]]
        folders = [*(file.parent for file in files), model.parent.parent]  # the last is a ROS package's root
        folders += [path for named in names if named.key.endswith("dir") for path in _existing(named.text, folders)]
        for text in dict.fromkeys(named.text for named in names if re.search(r"\.[A-Za-z]\w*$", named.text)):
            spellings = {re.sub(scheme, "", text): None for scheme in (r"^\w+://", r"^\w+://[^/]+/")}
            found = (path for one in spellings for path in _existing(one, [*folders, Path.cwd()]) if path.is_file())
            files |= dict.fromkeys(list(found)[:1])
    return list(files)


@cache
def _read(file: Path, modified: tuple[int, int, int]) -> tuple[str, list[Named]]:
    """A digest, in which the comments and layout of the usual formats do not count, and the texts that it holds."""
    with suppress(OSError, ValueError, RecursionError, ElementTree.ParseError, yaml.YAMLError):
        if modified[0] <= _MOST_PARSED_BYTES and (content := _parsed(file)) is not None:
            return hashlib.sha256(ascii(content).encode()).hexdigest(), list(named_in(content))
    with suppress(OSError), file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest(), []
    return "unreadable", []


def _parsed(file: Path) -> Any:
    match file.suffix.lower():
        case suffix if suffix in _XML:
            elements = ElementTree.parse(file).iter()
            return [(e.tag, len(e), e.attrib, (e.text or "").strip(), (e.tail or "").strip()) for e in elements]
        case ".yaml" | ".yml":  # events, so that aliases cannot multiply
            events = yaml.parse(file.read_bytes())
            return [(repr(event), getattr(event, "value", None)) for event in events]
        case ".json":
            return json.loads(file.read_bytes())
        case ".toml":
            return tomllib.loads(file.read_text("utf-8-sig"))
    return None


_listeners: list[tuple[dict[str, Path], set[str]]] = []


@contextmanager
def noting_writes(files: dict[str, Path], maybe_saved: set[str]) -> Iterator[Callable[[], set[str]]]:
    """Gives the names of those that this process opens for writing meanwhile: they are a log, say, and no input.

    One that it has `maybe_saved` counts once it has changed.
    """
    if files:
        _listen()
    _listeners.append((files, written := set[str]()))
    stamps = {name: stamp(path) for name, path in files.items() if name in maybe_saved}
    try:
        yield lambda: written | {name for name, first in stamps.items() if stamp(files[name]) != first}
    finally:
        _listeners.pop()


@cache
def _listen() -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and not isinstance(arguments[0], int)
        if writes or event == "os.rename":
            opened = Path(os.path.realpath(os.fsdecode(arguments[0 if writes else 1])))
            for files, written in _listeners:
                written.update(name for name, path in files.items() if opened.is_relative_to(path))

    sys.addaudithook(hear)
