"""Where the commands put their files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from rl_runner.errors import BadInput, naming_os_errors
from rl_runner.ground.files import replacing


def require_writable(path: Path, *suffixes: str) -> None:
    """Finds out before the work is done. The `suffixes` keep a slip of the shell from replacing a run's own file."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise BadInput(f"Cannot write {path}: give it a name that ends in {' or '.join(suffixes)}.")
    with naming_os_errors(f"write {path}", "Choose another path."):
        if path.exists() and not path.is_file():
            raise BadInput(f"Cannot write {path}: it is a folder or a device. Name a file.")
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    with naming_os_errors(f"write {path}", "Choose another path."):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            yield file
