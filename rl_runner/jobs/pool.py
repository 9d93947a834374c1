"""Runs jobs on this machine, a process each, so that one killed for memory takes no other with it."""

from __future__ import annotations

import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import asdict

from rl_runner import machine
from rl_runner.jobs.display import Display, JobMonitor
from rl_runner.jobs.job import Job, Outcome
from rl_runner.jobs.worker import EVENT_MARK
from rl_runner.stop import StopRequest

_PROCESS_BYTES = 500_000_000  # torch, the environment and the networks

_Lines = queue.Queue[tuple["_Worker", str | None]]


def memory_need(job: Job) -> int:
    return job.replay_bytes + _PROCESS_BYTES


def fits_beside(job: Job, running: list[Job], cores: int, memory: int) -> bool:
    jobs = [job, *running]
    threads = sum(other.config["device"]["threads"] for other in jobs)
    return not running or (threads <= cores and sum(map(memory_need, jobs)) <= memory)


def least_used_gpu(job: Job, gpus: list[str], in_use: list[str | None]) -> str | None:
    if len(gpus) < 2 or job.config["device"]["name"] not in ("auto", "cuda"):
        return None
    return min(gpus, key=Counter(in_use).__getitem__)


class _Worker:
    def __init__(self, index: int, job: Job, gpu: str | None, display: Display, lines: _Lines) -> None:
        self.index, self.job, self.gpu = index, job, gpu
        self.monitor = JobMonitor(display, job.config["total_steps"], job.title)
        self.outcome: Outcome | None = None
        threads = str(job.config["device"]["threads"])
        variables = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": "1"}
        # -P and the path keep the worker's imports the same as this process's.
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "rl_runner.jobs.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **variables, **({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {})},
            text=True,
            errors="replace",
        )
        threading.Thread(target=self._talk, args=(lines,), daemon=True).start()
        assert self.process.stdin is not None
        with suppress(OSError):
            print(json.dumps(asdict(job)), file=self.process.stdin, flush=True)

    def _talk(self, lines: _Lines) -> None:
        for line in self.process.stdout or ():
            lines.put((self, line))
        lines.put((self, None))

    def hear(self, line: str) -> None:
        printed, _, event = line.rstrip("\n").partition(EVENT_MARK)
        if printed.strip():
            self.monitor.say(printed)
        with suppress(ValueError):  # no event, or one cut short by a kill
            kind, *values = json.loads(event)
            if kind == "outcome":
                self.outcome = Outcome(**values[0])
            else:
                getattr(self.monitor, kind)(*values)

    def ask_to_stop(self) -> None:
        with suppress(OSError):
            assert self.process.stdin is not None
            self.process.stdin.close()

    def finish(self, stopping: bool) -> Outcome:
        self.ask_to_stop()
        status = self.process.wait()
        self.monitor.close()
        if self.outcome is not None or stopping:
            return self.outcome or Outcome("interrupted")
        if status >= 0:
            return Outcome("failed", f"Its process ended with status {status}.")
        hint = " (out of memory?)" if status == -9 else ""
        return Outcome("failed", f"Its process was killed by {signal.Signals(-status).name}{hint}.")


def run_in_processes(jobs: list[Job], stop: StopRequest, limit: int | None = None) -> list[Outcome]:
    """As many at once as cores and memory allow, or at most `limit`."""
    cores, memory, gpus = machine.usable_cores(), machine.free_memory(), machine.gpu_ids()
    outcomes = [Outcome("pending")] * len(jobs)
    waiting, lines = list(enumerate(jobs)), _Lines()
    workers: list[_Worker] = []

    def has_room(job: Job) -> bool:
        running = [worker.job for worker in workers]
        return len(running) < (limit or len(jobs)) and fits_beside(
            job, running, sys.maxsize if limit else cores, memory
        )

    try:
        with Display() as display:
            while workers or (waiting and not stop.signal):
                while waiting and not stop.signal and has_room(waiting[0][1]):
                    index, job = waiting.pop(0)
                    gpu = least_used_gpu(job, gpus, [worker.gpu for worker in workers])
                    workers.append(_Worker(index, job, gpu, display, lines))
                for worker in workers if stop.signal else []:
                    worker.ask_to_stop()
                with suppress(queue.Empty):
                    worker, line = lines.get(timeout=0.1)
                    if line is not None:
                        worker.hear(line)
                        continue
                    workers.remove(worker)
                    outcome = outcomes[worker.index] = worker.finish(stopping=bool(stop.signal))
                    worker.monitor.say(f"{outcome.status}: {outcome.error}" if outcome.error else outcome.status)
    finally:
        for worker in workers:
            worker.process.kill()
            worker.process.wait()
    return outcomes
