"""The two ways a command goes wrong, and helpers for wording them."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


class BadInput(Exception):
    """The user asked for something impossible. Shown without a traceback; exit status 2."""


class RunFailed(Exception):
    """A run could not go on, for a cause that the message names. Exit status 1."""


class EnvFault(RunFailed):
    """The environment does not keep to Gymnasium's interface."""


class StateIntact(RunFailed):
    """A failure that has left the run whole, so that it can be saved first."""


@contextmanager
def naming_os_errors(action: str, advice: str, kind: type[Exception] = BadInput) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise kind(f"Cannot {action}: {error.strerror or error}. {advice}") from error


def suggest(word: str, options: Iterable[str]) -> str:
    """A sentence naming the options nearest to a mistyped word, or nothing if none is near."""
    by_lower = {option.lower(): option for option in options}
    near = difflib.get_close_matches(word.lower(), by_lower, n=3, cutoff=0.6)
    return f" Did you mean {' or '.join(by_lower[match] for match in near)}?" if near else ""


def missing_extra(purpose: str, extra: str) -> BadInput:
    return BadInput(f'{purpose} needs the "{extra}" extra. In the rlrun checkout, run: pip install ".[{extra}]"')


def import_extra(module: str, purpose: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise missing_extra(purpose, extra) from error


def format_bytes(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
