"""A sweep's child process: reads one job from standard input and reports on standard output."""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
from dataclasses import asdict
from typing import Any

from rl_runner.errors import BadInput
from rl_runner.jobs.display import print_line
from rl_runner.jobs.job import Job, Outcome
from rl_runner.stop import StopRequest, stop_on_signals

EVENT_MARK = "\x1e"  # sets reports apart from whatever an environment prints


def _send(kind: str, *values: Any) -> None:
    print_line(EVENT_MARK + json.dumps([kind, *values]))


class _ParentMonitor:
    def say(self, text: str) -> None:
        _send("say", text)

    def advance(self, step: int, evaluation: dict[str, Any] | None) -> None:
        _send("advance", step, evaluation)


def _stop_with_parent(stop: StopRequest) -> None:
    """The pipe closes when the parent asks for a stop, and when it is killed."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    stop.handle(signal.SIGTERM)


def main() -> None:
    with stop_on_signals() as stop:
        line = sys.stdin.readline()
        if not line.endswith("\n"):
            return
        job = Job(**json.loads(line))
        threading.Thread(target=_stop_with_parent, args=(stop,), daemon=True).start()
        from rl_runner.jobs.execute import execute  # imports torch, during which signals must be heeded

        try:
            outcome = execute(job, _ParentMonitor(), stop)
        except BadInput as error:
            outcome = Outcome("failed", str(error))
        _send("outcome", asdict(outcome))


if __name__ == "__main__":
    main()
