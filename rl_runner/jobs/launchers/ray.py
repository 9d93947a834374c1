"""Jobs as Ray tasks."""

import logging
import os
import signal
from contextlib import suppress

import psutil
import ray

from rl_runner.config.tree import Config
from rl_runner.errors import BadInput
from rl_runner.ground.stop import StopRequest
from rl_runner.jobs.launchers.base import Launcher, Submission
from rl_runner.jobs.worker import Ticket, run_on_node
from rl_runner.runs.job import Outcome


def _run(ticket: Ticket) -> Outcome | None:
    if ticket.job.config["device"]["name"] == "auto" and not ray.get_gpu_ids():
        ticket.gpu = ""  # Ray leaves the node's GPUs in sight, though they are other tasks'
    return run_on_node(ticket)


class Ray(Launcher):
    def __init__(self, options: Config, limit: int | None, stop: StopRequest) -> None:
        super().__init__(options, limit, stop)
        self._daemons: set[psutil.Process] | None = None  # None unless the connection is this launcher's
        self._remote: Config = {key: value for key, value in options["ray"]["remote"].items() if value is not None}
        self._remote["max_calls"] = 1  # a process to each job, so that none inherits another's memory, modules or GPU
        try:
            self._function = ray.remote(**self._remote)(_run)
        except (AssertionError, TypeError, ValueError) as error:
            raise BadInput(f"hydra.launcher.ray.remote: {error}") from error

    def connect(self) -> None:
        if ray.is_initialized():
            return
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        children = set(psutil.Process().children())
        try:
            ray.init(**{"logging_level": logging.WARNING, **self.options["ray"]["init"]})
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            cause = str(error).rstrip(".")
            raise BadInput(f"Cannot start or reach Ray: {cause}. Check hydra.launcher.ray.init.") from error
        finally:
            self._daemons = set(psutil.Process().children()) - children
            # Ray's own handler exits at once, with no job saved.
            for number, handler in handlers.items():
                if signal.getsignal(number) != handler:
                    signal.signal(number, handler)

    def submit(self, submissions: list[Submission]) -> None:
        has_gpus = ray.cluster_resources().get("GPU", 0) > 0
        for submission in submissions:
            device = submission.ticket.job.config["device"]
            wants_gpu = device["name"].startswith("cuda") or (device["name"] == "auto" and has_gpus)
            needs = {"num_cpus": device["threads"], "num_gpus": int(wants_gpu)}
            needs = {key: value for key, value in needs.items() if key not in self._remote}
            submission.handle = self._function.options(**needs).remote(submission.ticket)

    def outcome(self, submission: Submission) -> Outcome | None:
        if not ray.wait([submission.handle], timeout=0)[0]:
            return None
        try:
            return ray.get(submission.handle)
        except ray.exceptions.RayError as error:
            if submission.stopping:
                return Outcome("interrupted")
            cause = getattr(error, "cause", error)
            first_line = str(cause).strip().partition("\n")[0]
            return Outcome("failed", f"Ray reports {type(cause).__name__}: {first_line}")

    def withdraw(self, submissions: list[Submission]) -> None:
        for submission in submissions:
            ray.cancel(submission.handle)

    def close(self) -> None:
        if self._daemons is None:
            return
        # The workers and agents of a Ray that was started here would outlast its shutdown by seconds.
        stragglers: list[psutil.Process] = []
        for daemon in self._daemons:
            with suppress(psutil.Error):
                stragglers += daemon.children(recursive=True)
        ray.shutdown()
        for process in stragglers:
            with suppress(psutil.Error):
                process.kill()
