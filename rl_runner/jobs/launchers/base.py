"""What a launcher provides, and the one loop that follows each job to its end, whatever becomes of the others."""

import json
import signal
import time
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl_runner.config.tree import Config
from rl_runner.errors import naming_os_errors
from rl_runner.ground.files import patiently
from rl_runner.ground.stop import StopRequest
from rl_runner.jobs.display import JobMonitor, print_line, progress_bars
from rl_runner.jobs.worker import EVENT_MARK, Ticket
from rl_runner.runs.heartbeat import is_beating
from rl_runner.runs.job import Job, Outcome

Watch = Callable[[], Collection[str]]  # called while jobs run; gives the launch ids of those to prune


@dataclass
class Submission:
    ticket: Ticket
    monitor: JobMonitor
    handle: Any = None  # the launcher's own
    stopping: bool = False
    withdrawn: bool = False
    reported: Outcome | None = None  # in the log
    bytes_relayed: int = 0

    def relay(self) -> None:
        """Show the whole lines that the worker has logged since last time."""
        fresh = b""
        with suppress(OSError), self.ticket.log.open("rb") as file:
            file.seek(self.bytes_relayed)
            fresh = file.read()
        for line in fresh.split(b"\n")[:-1]:
            self.bytes_relayed += len(line) + 1
            printed, _, event = line.decode(errors="replace").partition(EVENT_MARK)
            if printed.strip():
                self.monitor.say(printed.rstrip())
            with suppress(ValueError):  # no event, or one cut short by a kill
                kind, *values = json.loads(event)
                if kind == "outcome":
                    self.reported = Outcome(*values)
                else:
                    self.monitor.advance(*values)

    def ask_to_stop(self) -> None:
        if not self.stopping:
            self.stopping = True
            patiently(self.ticket.permit.unlink, missing_ok=True)


class Launcher(ABC):
    poll_seconds = 0.2
    shows_bars = False
    outlives_terminal = False

    def __init__(self, options: Config, limit: int | None, stop: StopRequest) -> None:
        self.options, self.limit, self.stop = options, limit, stop
        self.active: list[Submission] = []

    @abstractmethod
    def submit(self, submissions: list[Submission]) -> None:
        """Start or queue each one's ticket, and set its handle."""

    @abstractmethod
    def outcome(self, submission: Submission) -> Outcome | None:
        """None until the job has ended."""

    def withdraw(self, submissions: list[Submission]) -> None:  # noqa: B027
        """Take jobs out of the queue. Those that are training stop by themselves."""

    def connect(self) -> None:  # noqa: B027
        """Raises BadInput if the launcher cannot be used. May be called again."""

    def close(self) -> None:  # noqa: B027
        """Leave no process on this machine."""

    def has_room(self, job: Job) -> bool:
        return self.limit is None or len(self.active) < self.limit

    def is_training(self, submission: Submission) -> bool:
        return submission.ticket.log.exists() and is_beating(submission.ticket.job.run.heartbeat_file)

    def log_folder(self, job: Job) -> Path:
        """A new one for each launch."""
        name = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{uuid.uuid4().hex[:6]}"
        folder = Path(job.config["out"]).expanduser() / ".launcher" / name
        with naming_os_errors(f"write to {folder}", "Set out= to a writable folder."):
            folder.mkdir(parents=True)
        print_line(f"The launcher's logs are in {folder}")
        return folder.absolute()

    def run(self, jobs: list[Job], watch: Watch = set) -> None:
        """Gives each job that gets its turn an outcome."""
        logs, waiting = self.log_folder(jobs[0]), deque(enumerate(jobs))
        with progress_bars(self.shows_bars) as bars:
            try:
                while self.active or (waiting and not self.stop.signal):
                    pruned, earlier = watch(), len(self.active)
                    while waiting and not self.stop.signal and self.has_room(waiting[0][1]):
                        index, job = waiting.popleft()
                        ticket = Ticket(job, Path.cwd(), logs / f"job_{index}.log")
                        with suppress(OSError):  # the folder is gone, which the job will say
                            ticket.permit.touch()
                        self.active.append(Submission(ticket, JobMonitor(job.config, job.title, bars)))
                    if batch := self.active[earlier:]:
                        self.submit(batch)
                    time.sleep(max(self.poll_seconds, len(self.active) / 200))  # spares a shared file system
                    if self.outlives_terminal and self.stop.signal == signal.SIGHUP:
                        raise SystemExit(128 + self.stop.signal)
                    self._stop([s for s in self.active if self.stop.signal or s.ticket.job.launch_id in pruned])
                    self.active = [submission for submission in self.active if self._follow(submission, pruned)]
            except (Exception, KeyboardInterrupt):
                self._stop([submission for submission in self.active if submission.handle], insist=True)
                raise

    def _stop(self, submissions: list[Submission], insist: bool = False) -> None:
        for submission in submissions:
            submission.ask_to_stop()
        if idle := [s for s in submissions if not s.withdrawn and (insist or not self.is_training(s))]:
            for submission in idle:
                submission.withdrawn = True
            self.withdraw(idle)

    def _follow(self, submission: Submission, pruned: Collection[str]) -> bool:
        """False once its job has ended."""
        job, outcome = submission.ticket.job, self.outcome(submission)
        submission.relay()
        if outcome is None:
            return True
        job.outcome = Outcome("pruned") if outcome.status == "interrupted" and job.launch_id in pruned else outcome
        submission.ask_to_stop()  # in case a scheduler starts it once more
        submission.monitor.close()
        submission.monitor.say(f"{outcome.status}: {outcome.error}" if outcome.error else job.outcome.status)
        return False
