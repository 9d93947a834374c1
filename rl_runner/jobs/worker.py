"""What runs in a job's own process, on this machine or a cluster's node: one frozen job, saved when asked."""

import json
import os
import pickle
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from socket import gethostname
from typing import Any

from rl_runner.errors import BadInput
from rl_runner.ground.stop import StopRequest, stop_on_signals
from rl_runner.jobs.display import JobMonitor, print_line
from rl_runner.runs.edits import Edited
from rl_runner.runs.heartbeat import is_alive
from rl_runner.runs.job import Job, Monitor, Outcome

EVENT_MARK = "\x1e"  # sets reports apart from whatever an environment prints
SHARED_FILES = "Every node needs a shared file system that has out= at the same path as where rlrun was started."
_VISIBLE_WITHIN_SECONDS = 5.0  # a network file system shows new files late


@dataclass
class Ticket:
    """All that a worker is sent."""

    job: Job
    working_folder: Path
    log: Path  # absolute, in a folder that only this launch uses
    gpu: str | None = None  # for CUDA_VISIBLE_DEVICES

    @property
    def permit(self) -> Path:
        """The job goes on while this file exists. Removing a file works on every system, even on a full disk."""
        return self.log.with_suffix(".keep-going")

    def is_recalled(self) -> bool:
        try:
            self.permit.read_bytes()  # opening gets past a network file system's cache
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return False


def _stop_when(is_due: Callable[[], bool], stop: StopRequest) -> None:
    def keep_looking() -> None:
        while not is_due():
            time.sleep(0.5)
        stop.ask()

    if is_due():
        stop.ask()
    threading.Thread(target=keep_looking, daemon=True).start()  # a process runs one job, and ends with it


def _execute(ticket: Ticket, monitor: Monitor, stop: StopRequest) -> Outcome:
    if stop.signal:
        return Outcome("interrupted")
    if ticket.gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = ticket.gpu
    from rl_runner.training.session import execute  # imports torch, during which signals must be heeded

    try:
        # A node may run it again, after callbacks changed its config.
        return execute(deepcopy(ticket.job), monitor, stop)
    except BadInput as error:
        return Outcome("refused" if isinstance(error, Edited) else "failed", str(error))


def run_on_node(ticket: Ticket, requeue_signal: int | None = None) -> Outcome | None:
    """None if `requeue_signal` alone has stopped it."""
    # The logs' folder is new, so a node's own copy of earlier results does not pass for the shared one.
    deadline = time.monotonic() + _VISIBLE_WITHIN_SECONDS
    for path in (ticket.working_folder / ticket.job.run.config_file, ticket.log.parent):
        while not os.path.exists(path):  # noqa: PTH110 (never raises)
            if time.monotonic() > deadline:
                return Outcome("failed", f"The node {gethostname()} does not see {path}. {SHARED_FILES}")
            time.sleep(0.25)
    with suppress(OSError):  # it need not be shared if every path is absolute
        os.chdir(ticket.working_folder)
    numbers = filter(None, (signal.SIGINT, signal.SIGTERM, requeue_signal))
    with ticket.log.open("a", 1, "utf-8", "replace") as file, redirect_stdout(file), redirect_stderr(file):
        print(f"Running in process {os.getpid()} on {gethostname()}.")
        with stop_on_signals(*numbers) as stop:
            _stop_when(ticket.is_recalled, stop)
            monitor = JobMonitor(ticket.job.config)
            # SIGTERM comes ahead of a kill. A job that left by itself might count as over, and not be requeued.
            while (outcome := _execute(ticket, monitor, stop)).status == "interrupted" and stop.forget(signal.SIGTERM):
                print("Saved on SIGTERM; going on until the scheduler ends the job.")
        if outcome.status != "interrupted" or stop.received - {signal.SIGTERM} != {requeue_signal}:
            return outcome
        print("Saved, because the job was pre-empted or is out of time.")
    return None


class _Events:
    """A monitor whose reports the parent shows, as it does whatever is printed."""

    say = staticmethod(print_line)

    def send(self, *event: Any) -> None:
        print_line(EVENT_MARK + json.dumps(event))

    def advance(self, step: int, evaluation: dict[str, Any] | None) -> None:
        self.send("advance", step, evaluation)


def main() -> None:
    """A local sweep's child. No thread waits on standard input, since on Windows that blocks imports."""
    with stop_on_signals() as stop:
        (ticket, parent), events = pickle.load(sys.stdin.buffer), _Events()
        _stop_when(lambda: ticket.is_recalled() or not is_alive(parent), stop)
        outcome = _execute(ticket, events, stop)
        events.send("outcome", outcome.status, outcome.error)
        if not is_alive(parent):
            shutil.rmtree(ticket.log.parent, ignore_errors=True)


if __name__ == "__main__":
    main()
