"""Signals only set a flag; the loop saves between two pieces of work."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_INSISTING = 3  # this many Ctrl-Cs end a run that is stuck inside its environment


class StopRequest:
    def __init__(self) -> None:
        self.signal = 0
        self._interrupts = 0

    def handle(self, number: int, frame: FrameType | None = None) -> None:
        self.signal = self.signal or number
        self._interrupts += number == signal.SIGINT
        if self._interrupts >= _INSISTING:
            raise KeyboardInterrupt


@contextmanager
def stop_on_signals(*numbers: int) -> Iterator[StopRequest]:
    """By default SIGINT, SIGTERM and, unless `nohup` has it ignored, SIGHUP."""
    if not numbers:
        hangup = getattr(signal, "SIGHUP", None)
        heeded = hangup is not None and signal.getsignal(hangup) != signal.SIG_IGN
        numbers = (signal.SIGINT, signal.SIGTERM, *([hangup] if hangup and heeded else []))
    request, before = StopRequest(), {}
    if threading.current_thread() is threading.main_thread():
        before = {number: signal.signal(number, request.handle) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
