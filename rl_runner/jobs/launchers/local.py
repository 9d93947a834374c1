"""Runs jobs on this machine, a process each, so that one killed for memory takes no other with it."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from rl_runner.ground import machine
from rl_runner.jobs.display import JobMonitor, progress_bars
from rl_runner.jobs.launchers.base import Launcher, Submission, Watch
from rl_runner.runs.heartbeat import this_process
from rl_runner.runs.job import Job, Outcome

_PROCESS_BYTES = 500_000_000  # torch, the environment and the networks


def memory_need(job: Job) -> int:
    return job.replay_bytes + job.lanes_bytes + _PROCESS_BYTES


def fits_beside(job: Job, running: list[Job], cores: int, memory: int) -> bool:
    jobs = [job, *running]
    threads = sum(other.config["device"]["threads"] for other in jobs)
    return not running or (threads <= cores and sum(map(memory_need, jobs)) <= memory)


def least_used_gpu(job: Job, gpus: list[str], in_use: list[str | None]) -> str | None:
    if not gpus or job.config["device"]["name"] not in ("auto", "cuda"):
        return None
    return min(gpus, key=Counter(in_use).__getitem__)


class Processes(Launcher):
    """As many at once as cores and memory allow; a limit takes the place of the cores."""

    poll_seconds, shows_bars = 0.05, True
    _scratch: tempfile.TemporaryDirectory[str] | None = None

    def log_folder(self, job: Job) -> Path:
        self.close()
        self._cores, self._memory, self._gpus = machine.usable_cores(), machine.free_memory(), machine.gpu_ids()
        self._scratch = tempfile.TemporaryDirectory(prefix="rlrun-", ignore_cleanup_errors=True)
        return Path(self._scratch.name)

    def has_room(self, job: Job) -> bool:
        running = [submission.ticket.job for submission in self.active]
        cores = sys.maxsize if self.limit else self._cores
        return super().has_room(job) and fits_beside(job, running, cores, self._memory)

    def submit(self, submissions: list[Submission]) -> None:
        for submission in submissions:
            ticket = submission.ticket
            ticket.gpu = least_used_gpu(ticket.job, self._gpus, [other.ticket.gpu for other in self.active])
            threads = str(ticket.job.config["device"]["threads"])
            variables = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": "1"}
            # -P and the path keep the worker's imports the same as this process's.
            variables |= {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "PYTHONIOENCODING": "utf-8:replace"}
            command = [sys.executable, "-P", "-m", "rl_runner.jobs.worker"]
            with ticket.log.open("ab") as log, tempfile.TemporaryFile() as sent:
                pickle.dump((ticket, this_process()), sent)
                sent.seek(0)
                submission.handle = subprocess.Popen(
                    command, stdin=sent, stdout=log, stderr=log, env=os.environ | variables
                )

    def outcome(self, submission: Submission) -> Outcome | None:
        if (status := submission.handle.poll()) is None:
            return None
        submission.relay()
        if submission.reported or self.stop.signal:
            return submission.reported or Outcome("interrupted")
        if status >= 0:
            return Outcome("failed", f"Its process ended with status {status}.")
        hint = " (out of memory?)" if status == -9 else ""
        return Outcome("failed", f"Its process was killed by signal {-status}: {signal.strsignal(-status)}{hint}.")

    def close(self) -> None:
        for submission in self.active:
            with suppress(AttributeError):  # it was never started
                submission.handle.kill()
                submission.handle.wait()
        if self._scratch is not None:
            self._scratch.cleanup()


class Here(Processes):
    """Without -m a job runs in this process, where a debugger can see it."""

    def run(self, jobs: list[Job], watch: Watch = set) -> None:
        from rl_runner.training.session import execute  # imports torch

        with progress_bars() as bars:
            for job in jobs:
                job.outcome = execute(job, JobMonitor(job.config, bars=bars), self.stop)
