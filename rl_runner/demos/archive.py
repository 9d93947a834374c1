"""The named arrays of an npz or HDF5 file, whose shapes are known before any data is read."""

from __future__ import annotations

import math
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.lib import format as npy

from rl_runner.demos.memory import require_memory
from rl_runner.demos.recording import Parts
from rl_runner.errors import BadInput

TRUST_ADVICE = "If you trust its source, set demos.allow_pickle=true (for rlrun demos: --allow-pickle)."


@dataclass(frozen=True)
class Entry:
    shape: tuple[int, ...]
    stored_bytes: int
    # Python objects: episodes of unequal length, or dicts.
    objects: bool
    read: Callable[[], np.ndarray]


@dataclass(frozen=True)
class Archive:
    """A key names one array, or a group of them such as "observations/goal" and "observations/state"."""

    kind: str
    entries: dict[str, Entry]
    allow_pickle: bool

    def top_keys(self) -> list[str]:
        return sorted({name.split("/")[0] for name in self.entries})

    def group(self, key: str) -> dict[str, Entry]:
        # Minari's files call a tuple's members _index_0, _index_1 and so on.
        return {
            re.sub(r"(^|/)_index_(?=\d)", r"\1", name[len(key) + 1 :]): entry
            for name, entry in self.entries.items()
            if name == key or name.startswith(f"{key}/")
        }

    def check_headers(self, keys: Iterable[str]) -> None:
        """Refuse keys that would be unsafe to read or too large."""
        entries = [(key, entry) for key in keys for entry in self.group(key).values()]
        for key, entry in entries:
            if entry.objects and self.kind == "npz" and not self.allow_pickle:
                raise BadInput(f"'{key}' is pickled, and unpickling can run any code. {TRUST_ADVICE}")
            if not entry.shape:
                raise BadInput(f"'{key}' is a single value. Store it as an array.")
        numbers = sum(math.prod(entry.shape) for _, entry in entries)
        require_memory(numbers, sum(entry.stored_bytes for _, entry in entries))

    def read(self, key: str) -> Parts:
        with refusing_damage(self.kind):
            return {path: entry.read() for path, entry in self.group(key).items()}


@contextmanager
def refusing_damage(kind: str) -> Iterator[None]:
    """Zip, zlib, pickle, HDF5 and JSON readers raise nearly any kind of exception on damaged bytes."""
    try:
        yield
    except BadInput:
        raise
    except ImportError as error:
        raise BadInput(f"Reading it needs a package that is missing ({error}). Install that.") from error
    except MemoryError as error:
        raise BadInput("It does not fit in memory. Use a file with fewer episodes.") from error
    except Exception as error:
        if "unable to lock" in str(error).lower():
            raise BadInput(
                "It cannot be locked. Close any program that is writing it; on a file system without locks, "
                "set HDF5_USE_FILE_LOCKING=FALSE before Python starts."
            ) from error
        raise BadInput(
            f"The {kind} data is cut off or damaged ({str(error) or repr(error)}). Copy or write it again."
        ) from error


@contextmanager
def open_archive(path: Path, allow_pickle: bool) -> Iterator[Archive]:
    kind = _recognise(path)
    with refusing_damage(kind):
        file = zipfile.ZipFile(path) if kind == "npz" else open_hdf5(path)
    with file:
        with refusing_damage(kind):
            entries = _npz_entries(file, allow_pickle) if kind == "npz" else _hdf5_entries(file)
        yield Archive(kind, entries, allow_pickle)


def open_hdf5(path: Path) -> h5py.File:
    """With a small cache of headers: in a file of many arrays it would come to outweigh them."""
    file = h5py.File(path, "r")
    cache_settings = file.id.get_mdc_config()
    cache_settings.set_initial_size = True
    cache_settings.initial_size = cache_settings.min_size = cache_settings.max_size = 2**19
    file.id.set_mdc_config(cache_settings)
    return file


def read_hdf5(group: h5py.Group, name: str) -> np.ndarray:
    """`group[name][...]`, several times as fast for a small array of numbers."""
    stored = h5py.h5d.open(group.id, name.encode())
    if (dtype := stored.dtype).kind not in "biuf":
        return group[name].asstr("utf-8")[...].astype(str) if h5py.check_string_dtype(dtype) else group[name][...]
    rows = np.empty(stored.shape, dtype)
    stored.read(h5py.h5s.ALL, h5py.h5s.ALL, rows)
    return rows


def _recognise(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise BadInput("The file is empty. Copy or write it again.")
    if start.startswith(b"PK"):
        return "npz"
    if h5py.is_hdf5(path):
        return "HDF5"
    if start.startswith(b"version https://git-lfs"):
        raise BadInput("This is a Git LFS pointer, not the data. Fetch the data with: git lfs pull")
    what = "a pickle, which has no set layout" if start.startswith(b"\x80") else "neither npz nor HDF5"
    raise BadInput(
        f"The file is {what}. Save its arrays with numpy.savez as observations, actions, rewards, "
        "next_observations, terminals and timeouts."
    )


def _npz_entries(file: zipfile.ZipFile, allow_pickle: bool) -> dict[str, Entry]:
    def read(member: zipfile.ZipInfo) -> np.ndarray:
        with file.open(member) as stream:
            return npy.read_array(stream, allow_pickle=allow_pickle)

    entries = {}
    for member in file.infolist():
        if not member.filename.endswith(".npy"):
            continue
        with file.open(member) as stream:
            first_version = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
            shape, _, dtype = read_header(stream)
        size = member.file_size if dtype.hasobject else math.prod(shape) * dtype.itemsize
        reader = partial(read, member)
        # Pickles are looked into before they are read. Other arrays must not be held once they are converted.
        entry = Entry(shape, size, dtype.hasobject, cache(reader) if dtype.hasobject else reader)
        entries[member.filename.removesuffix(".npy")] = entry
    return entries


def _hdf5_entries(file: h5py.File) -> dict[str, Entry]:
    entries = {}

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            size = math.prod(node.shape) * node.dtype.itemsize
            entries[name] = Entry(node.shape, size, node.dtype.hasobject, partial(read_hdf5, file, name))

    file.visititems(visit)
    return entries
