"""Signals only set a flag; the loop saves between two pieces of work."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_INSISTING = 3  # this many Ctrl-Cs end a run that is stuck inside its environment


class StopRequest:
    def __init__(self) -> None:
        self.signal = 0
        self.received: set[int] = set()
        self._interrupts = 0

    def handle(self, number: int, frame: FrameType | None = None) -> None:
        self.ask(number)
        self._interrupts += number == signal.SIGINT
        if self._interrupts >= _INSISTING:
            raise KeyboardInterrupt

    def ask(self, number: int = signal.SIGINT) -> None:
        self.received.add(number)
        self.signal = self.signal or number

    def forget(self, number: int) -> bool:
        """Withdraws the request if nothing but this signal has made it."""
        if not self.signal:
            return False
        self.signal = 0  # first, so that a signal that arrives meanwhile is not lost
        if self.received != {number}:
            self.signal = number
        return not self.signal


_in_force: list[StopRequest] = []


def stop_requested() -> bool:
    """For code that waits, far below the loop."""
    return any(request.signal for request in _in_force)


@contextmanager
def stop_on_signals(*numbers: int) -> Iterator[StopRequest]:
    """By default SIGINT, SIGTERM, Windows' Ctrl-Break and, unless `nohup` has it ignored, SIGHUP."""
    if not numbers:
        further = [getattr(signal, name) for name in ("SIGHUP", "SIGBREAK") if hasattr(signal, name)]
        numbers = (signal.SIGINT, signal.SIGTERM, *(n for n in further if signal.getsignal(n) != signal.SIG_IGN))
    request, before = StopRequest(), {}
    if threading.current_thread() is threading.main_thread():
        before = {number: signal.signal(number, request.handle) for number in numbers}
    _in_force.append(request)
    try:
        yield request
    finally:
        _in_force.remove(request)
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
