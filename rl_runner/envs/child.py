"""Holds an object in a new process, for simulators that allow one instance to a process."""

import ctypes
import math
import multiprocessing.connection
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar, cast

import psutil

from rl_runner.config import definitions
from rl_runner.errors import BadInput, RunFailed
from rl_runner.ground.stop import stop_requested

Held = TypeVar("Held")

_SECONDS_TO_CLOSE = 30
_GRACE = 1.0  # seconds for which a process is waited for once the user has asked to stop
_SET_PARENT_DEATH_SIGNAL = 1


def call_in_child(function: Callable[..., Held], *args: Any) -> Held:
    with in_child(nullcontext, function) as held:
        return held.__call__(*args)  # type: ignore[operator]


@contextmanager
def in_child(
    opener: Callable[..., AbstractContextManager[Held]], *args: Any, seconds_to_close: float = _SECONDS_TO_CLOSE
) -> Iterator[Held]:
    """Like `with opener(*args)`, but only the object's methods can be used, and all values are pickled."""
    ours, theirs = Pipe()
    with theirs:
        # Not forked, which would share the parent's simulator.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), str(os.getpid())],
            stdin=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            **_apart_but_for(theirs.fileno()),
        )
    proxy = Proxy(ours, process)
    try:
        with ours:
            proxy.ask(*definitions.carrying(opener, *args))
            yield cast(Held, proxy)
    finally:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE if stop_requested() else min(seconds_to_close, _SECONDS_TO_CLOSE))
        process.kill()
        process.wait()


def _apart_but_for(pipe: int) -> dict[str, Any]:
    """The arguments with which a process inherits this pipe, and hears no Ctrl-C."""
    if sys.platform == "win32":
        os.set_handle_inheritable(pipe, True)
        inherited = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [pipe]})
        return {"startupinfo": inherited, "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"pass_fds": [pipe], "start_new_session": True}


class Proxy:
    def __init__(self, connection: Connection, process: subprocess.Popen[bytes]) -> None:
        self._connection, self._process = connection, process

    def tell(self, *request: Any) -> None:
        with suppress(OSError):  # `answer` says why
            self._connection.send(request)

    def answer(self, seconds: float = math.inf) -> Any:
        try:
            began = time.monotonic()
            while not self._connection.poll(_GRACE):
                if (waited := time.monotonic() - began) >= seconds or stop_requested():
                    self._process.kill()
                    raise RunFailed(f"the environment's own process gave no answer for {waited:.0f} seconds")
            answer = self._connection.recv()
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_SECONDS_TO_CLOSE)
            status = self._process.returncode or 0
            cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            raise RunFailed(f"the environment's own process ended without an answer ({cause})") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def ask(self, *request: Any) -> Any:
        self.tell(*request)
        return self.answer()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self.ask, method)


def _serve(connection: Connection) -> None:
    """Until the parent closes the pipe, or dies."""
    try:
        opener, *args = connection.recv()
        with opener(*args) as held:
            connection.send(None)
            for method, *arguments in _requests(connection):
                connection.send(getattr(held, method)(*arguments))
    except (BadInput, RunFailed) as error:
        connection.send(error)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"
        connection.send(RunFailed(f"the environment's own process raised {cause}"))


def _requests(connection: Connection) -> Iterator[Any]:
    with suppress(EOFError):
        yield from iter(connection.recv, None)


def _end_with(parent: int) -> None:
    """Even in the middle of a step that hangs."""
    if sys.platform == "linux":  # this needs no turn at Python's lock, which compiled code may hold
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    else:
        threading.Thread(target=lambda: (psutil.Process(parent).wait(), os._exit(1)), daemon=True).start()


if __name__ == "__main__":
    _end_with(int(sys.argv[2]))
    with suppress(BrokenPipeError):
        _serve(getattr(multiprocessing.connection, "PipeConnection", Connection)(int(sys.argv[1])))
