"""The named arrays of an npz or HDF5 file, whose sizes are known before any data is read."""

import math
import re
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.lib import format as npy

from rl_runner.errors import BadInput, format_bytes
from rl_runner.ground.machine import free_memory

TRUST_ADVICE = "If you trust its source, set demos.allow_pickle=true (for rlrun demos: --allow-pickle)."
# Beside a number as stored come its float32 copies: as an observation, as a next one, and one in passing.
_COPIES_BYTES = 12


class Entry(NamedTuple):
    numbers: int
    stored_bytes: int
    dtype: np.dtype
    read: Callable[[], np.ndarray]


def require_fit(numbers: int, stored_bytes: int) -> None:
    needed, free = stored_bytes + numbers * _COPIES_BYTES, free_memory()
    if needed > free:
        raise BadInput(
            f"Loading it takes about {format_bytes(needed)} of memory, and {format_bytes(free)} is free. "
            "Use a file with fewer episodes, or a larger machine."
        )


def require_room(entries: Collection[Entry]) -> None:
    require_fit(sum(entry.numbers for entry in entries), sum(entry.stored_bytes for entry in entries))


def plain_key(stored: str) -> str:
    """Minari's files call a tuple's members _index_0, _index_1 and so on."""
    return re.sub(r"/_index_(?=\d)", "/", stored)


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
def open_archive(path: Path, allow_pickle: bool) -> Iterator[tuple[str, dict[str, Entry]]]:
    """Its kind, and its arrays by names such as "actions" and "observations/goal"."""
    kind = _recognise(path)
    with refusing_damage(kind), zipfile.ZipFile(path) if kind == "npz" else open_hdf5(path) as file:
        entries = _npz_entries(file, allow_pickle) if kind == "npz" else _hdf5_entries(file)
        yield kind, {plain_key(name): entry for name, entry in entries.items()}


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
    def read(name: str, pickled: bool) -> np.ndarray:
        if pickled and not allow_pickle:
            raise BadInput(f"'{name}' is pickled, and unpickling can run any code. {TRUST_ADVICE}")
        with file.open(f"{name}.npy") as stream:
            return npy.read_array(stream, allow_pickle=allow_pickle)

    entries = {}
    for member in file.infolist():
        if (name := member.filename.removesuffix(".npy")) != member.filename:
            with file.open(member) as stream:
                first_version = npy.read_magic(stream) == (1, 0)
                read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
                shape, _, dtype = read_header(stream)
            entries[name] = Entry(math.prod(shape), member.file_size, dtype, partial(read, name, dtype.hasobject))
    return entries


def _hdf5_entries(file: h5py.File) -> dict[str, Entry]:
    entries = {}

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            entries[name] = Entry(math.prod(node.shape), node.nbytes, node.dtype, partial(read_hdf5, file, name))

    file.visititems(visit)
    return entries
