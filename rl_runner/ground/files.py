"""Reading users' files and folders, and writes that survive a crash: a reader sees the old file or the new, whole."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from rl_runner.errors import BadInput, naming_os_errors

T = TypeVar("T")
PATIENCE_SECONDS = 3.0


def patiently(operation: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Windows refuses to replace, move or remove what any program has open, and to open what is being replaced."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return operation(*args, **kwargs)
        time.sleep(0.02)
    return operation(*args, **kwargs)


def read_text(path: Path) -> str:
    """A file as any editor or spreadsheet saved it."""
    import ftfy  # late, so that --help does not wait

    try:
        with naming_os_errors(f"read {path}", "Check the path."):
            return ftfy.guess_bytes(patiently(path.read_bytes))[0].removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeError as error:
        raise BadInput(f"Cannot read {path}: it is cut short or damaged ({error}). Copy it again.") from error


def walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """`os.walk` in order, without hidden folders, and through links, but not round in circles."""
    top, followed = root.resolve(), set[Path]()

    def is_new(link: Path) -> bool:
        target, place = link.resolve(), link.parent.resolve()
        # Only links behind links can multiply.
        again = target in followed and place != top / link.parent.relative_to(root)
        followed.add(target)
        return not (again or top.is_relative_to(target) or place.is_relative_to(target))

    for name, children, files in os.walk(root, followlinks=True):
        folder = Path(name)
        visible = (child for child in sorted(children) if not child.startswith("."))
        children[:] = [child for child in visible if not (folder / child).is_symlink() or is_new(folder / child)]
        yield folder, children, sorted(files)


@contextmanager
def replacing(path: Path, patient: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block ends without an error."""
    temporary = path.with_name(f".{path.name}.tmp")
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        patiently(temporary.replace, path) if patient else temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink(missing_ok=True)
    sync_folder(path.parent)


def write_atomically(path: Path, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def sync_folder(folder: Path) -> None:
    """Make renames durable, where the file system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
