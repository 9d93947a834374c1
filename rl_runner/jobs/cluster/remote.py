"""Sends jobs to a launcher and follows each to its end, whatever becomes of the others."""

from __future__ import annotations

import signal
import time
import uuid
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn

from rl_runner.config.tree import Config
from rl_runner.errors import BadInput
from rl_runner.jobs.cluster.task import KEEP_GOING, Ticket
from rl_runner.jobs.display import print_line
from rl_runner.jobs.job import Job, Outcome
from rl_runner.stop import StopRequest

_LOGS = ".launcher"


@dataclass
class Submission:
    ticket: Ticket
    handle: Any  # the launcher's own
    cancelled: bool = False
    bytes_relayed: int = 0

    @property
    def has_started(self) -> bool:
        return Path(self.ticket.log).exists()

    def relay(self) -> None:
        """Print the whole lines that the worker has logged since last time."""
        with suppress(OSError), Path(self.ticket.log).open("rb") as file:
            file.seek(self.bytes_relayed)
            text, newline, _ = file.read().rpartition(b"\n")
            self.bytes_relayed += len(text + newline)
            for line in text.decode(errors="replace").splitlines():
                print_line(f"[{self.ticket.job.title}] {line}")


class RemoteLauncher(ABC):
    """The plugins wait for their jobs in order, raise at the first loss and cannot cancel, so the waiting is here."""

    poll_seconds = 0.2
    requeue_signal: int | None = None
    outlives_terminal = False

    def __init__(self, options: Config, limit: int | None) -> None:
        self.options, self.limit = options, limit

    @abstractmethod
    def connect(self) -> None:
        """Raises BadInput if the launcher cannot be used. May be called again."""

    @abstractmethod
    def submit(self, tickets: list[Ticket]) -> list[Any]:
        """A handle for each ticket."""

    @abstractmethod
    def outcome(self, submission: Submission) -> Outcome | None:
        """None until the job has ended."""

    @abstractmethod
    def cancel(self, submissions: list[Submission]) -> None:
        """Take jobs out of the queue. Those that are running stop by themselves."""

    @abstractmethod
    def close(self) -> None:
        """Leave no process on this machine."""

    def run(self, jobs: list[Job], stop: StopRequest) -> list[Outcome]:
        logs = _new_log_folder(jobs[0])
        working_folder = str(Path.cwd())
        waiting = [
            (index, Ticket(job, working_folder, str(logs / f"job_{index}.log"), self.requeue_signal))
            for index, job in enumerate(jobs)
        ]
        outcomes, active = [Outcome("pending")] * len(jobs), dict[int, Submission]()
        try:
            while active or (waiting and not stop.signal):
                room = 0 if stop.signal else (self.limit or len(jobs)) - len(active)
                batch, waiting = dict(waiting[:room]), waiting[room:]
                if batch:
                    handles = self.submit(list(batch.values()))
                    active |= zip(batch, map(Submission, batch.values(), handles), strict=True)
                time.sleep(max(self.poll_seconds, len(active) / 200))  # spares a shared file system
                if self.outlives_terminal and stop.signal == signal.SIGHUP:
                    raise SystemExit(128 + stop.signal)
                if stop.signal:
                    self._stop(logs, list(active.values()))
                for index, submission in list(active.items()):
                    outcome = self.outcome(submission)
                    submission.relay()
                    if outcome is not None:
                        outcomes[index] = outcome
                        del active[index]
                        ending = f"{outcome.status}: {outcome.error}" if outcome.error else outcome.status
                        print_line(f"[{jobs[index].title}] {ending}")
        except (Exception, KeyboardInterrupt):
            self._stop(logs, list(active.values()))
            raise
        (logs / KEEP_GOING).unlink(missing_ok=True)
        return outcomes

    def _stop(self, logs: Path, active: list[Submission]) -> None:
        (logs / KEEP_GOING).unlink(missing_ok=True)
        if fresh := [submission for submission in active if not submission.cancelled]:
            for submission in fresh:
                submission.cancelled = True
            self.cancel(fresh)


def _new_log_folder(job: Job) -> Path:
    name = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{uuid.uuid4().hex[:6]}"
    folder = Path(job.config["out"]).expanduser() / _LOGS / name
    try:
        folder.mkdir(parents=True)
        (folder / KEEP_GOING).touch()
    except OSError as error:
        raise BadInput(f"Cannot write to {folder}: {error.strerror}. Set out= to a writable folder.") from error
    print_line(f"The launcher's logs are in {folder}")
    return folder.absolute()


def outcome_of(returned: JobReturn) -> Outcome:
    try:
        outcome: Outcome = returned.return_value  # raises what the task raised
    except Exception as error:
        return Outcome("failed", f"Its worker raised {type(error).__name__}: {error}")
    return outcome
