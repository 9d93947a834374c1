"""What runs on a cluster's worker: one frozen job, saved when the scheduler or the sweep asks."""

from __future__ import annotations

import json
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from socket import gethostname
from types import FrameType
from typing import Any, cast

from hydra._internal.callbacks import Callbacks
from hydra.conf import HydraConf
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from rl_runner.errors import BadInput
from rl_runner.jobs.display import Display, JobMonitor
from rl_runner.jobs.job import Job, Outcome
from rl_runner.stop import StopRequest

# Jobs go on while this file is in the logs' folder. Removing a file works even on a full disk.
KEEP_GOING = "keep-going"
SHARED_FILES = "Every node needs a shared file system that has out= at the same path as where rlrun was started."
_VISIBLE_WITHIN_SECONDS = 5.0  # a network file system shows new files late


@dataclass(frozen=True)
class Ticket:
    """All that a worker is sent."""

    job: Job
    working_folder: str
    log: str  # absolute, in a folder that only this launch uses
    requeue_signal: int | None = None

    def encode(self) -> str:
        return json.dumps(asdict(self))


class TicketLoader:
    """Stands in for Hydra's config loader, which the plugins would ask to compose each job again."""

    def load_sweep_config(self, master_config: DictConfig | None, sweep_overrides: list[str]) -> DictConfig:
        config = bare_config()
        config.ticket = sweep_overrides[0].encode()  # as bytes, in which OmegaConf looks for no ${...}
        return config


def bare_config() -> DictConfig:
    """With it Hydra makes no folder, writes no file and leaves logging alone."""
    hydra = OmegaConf.structured(HydraConf)
    hydra.sweep.dir, hydra.sweep.subdir, hydra.output_subdir = ".", ".", None
    hydra.job.name, hydra.job.chdir, hydra.job_logging = "rlrun", False, {"root": None}
    return OmegaConf.create({"hydra": hydra})


def ticket_context() -> HydraContext:
    return HydraContext(cast(Any, TicketLoader()), Callbacks())


def run_ticket(config: DictConfig) -> Outcome:
    """The task function. It has its process to itself."""
    fields = json.loads(config.ticket)
    ticket = Ticket(**fields | {"job": Job(**fields["job"])})
    log = Path(ticket.log)
    # The logs' folder is new, so a node's own copy of earlier results does not pass for the shared one.
    if unseen := _first_unseen([Path(ticket.working_folder, ticket.job.run.config_file), log.parent]):
        return Outcome("failed", f"The node {gethostname()} does not see {unseen}. {SHARED_FILES}")
    with suppress(OSError):  # it need not be shared if every path is absolute
        os.chdir(ticket.working_folder)
    with log.open("a", 1, "utf-8", "replace") as file, redirect_stdout(file), redirect_stderr(file):
        print(f"Running in process {os.getpid()} on {gethostname()}.")
        with _listening(ticket) as requests:
            outcome = _train(ticket.job, requests)
        if outcome.status != "interrupted" or requests.received - {signal.SIGTERM} != {ticket.requeue_signal}:
            return outcome
        print("Saved, because the job was pre-empted or is out of time.")
    return _requeue(cast(int, ticket.requeue_signal))


def _first_unseen(paths: list[Path]) -> Path | None:
    deadline = time.monotonic() + _VISIBLE_WITHIN_SECONDS
    while True:
        unseen = next((path for path in paths if not os.path.exists(path)), None)  # noqa: PTH110 (never raises)
        if unseen is None or time.monotonic() > deadline:
            return unseen
        time.sleep(0.25)


class _Requests(StopRequest):
    def __init__(self) -> None:
        super().__init__()
        self.received: set[int] = set()

    def handle(self, number: int, frame: FrameType | None = None) -> None:
        self.received.add(number)
        self.signal = number

    def carry_on(self) -> bool:
        """Forgets a SIGTERM, unless something else has asked for a stop too."""
        self.signal = 0
        if self.received != {signal.SIGTERM}:
            self.signal = signal.SIGTERM
        return not self.signal


@contextmanager
def _listening(ticket: Ticket) -> Iterator[_Requests]:
    requests, over = _Requests(), threading.Event()

    def look() -> None:
        try:
            Path(ticket.log).with_name(KEEP_GOING).read_bytes()  # opening gets past a network file system's cache
        except FileNotFoundError:
            requests.handle(signal.SIGINT)
        except OSError:
            pass

    def keep_looking() -> None:
        while not over.wait(0.5):
            look()

    numbers = filter(None, (signal.SIGINT, signal.SIGTERM, ticket.requeue_signal))
    before = {number: signal.signal(number, requests.handle) for number in numbers}
    look()
    threading.Thread(target=keep_looking, daemon=True).start()
    try:
        yield requests
    finally:
        over.set()
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def _train(job: Job, requests: _Requests) -> Outcome:
    if requests.signal and not requests.carry_on():
        return Outcome("interrupted")
    from rl_runner.jobs.execute import execute  # imports torch, during which signals must be heeded

    while True:
        try:
            outcome = execute(job, JobMonitor(Display(), job.config["total_steps"]), requests)
        except BadInput as error:
            return Outcome("failed", str(error))
        # A scheduler sends SIGTERM ahead of a kill. A job that left by itself might count as over and not be requeued.
        if outcome.status != "interrupted" or not requests.carry_on():
            return outcome
        print("Saved on SIGTERM; going on until the scheduler ends the job.")


def _requeue(number: int) -> Outcome:
    """Hands the signal on to submitit, whose handler requeues the job and exits, or raises."""
    try:
        cast(Any, signal.getsignal(number))(number, None)
    except Exception as error:
        return Outcome("failed", f"{error} It is saved: repeat the command, or raise hydra.launcher.timeout_min.")
    return Outcome("interrupted")
