"""Jobs as Ray tasks, through hydra-ray-launcher."""

from __future__ import annotations

import logging
import os
import signal
from contextlib import suppress
from typing import Any

import psutil
import ray
from hydra.core.singleton import Singleton
from hydra_plugins.hydra_ray_launcher._launcher_util import launch_job_on_ray, start_ray
from omegaconf import OmegaConf

from rl_runner.config.tree import Config
from rl_runner.errors import BadInput
from rl_runner.jobs.cluster.remote import RemoteLauncher, Submission, outcome_of
from rl_runner.jobs.cluster.task import Ticket, TicketLoader, run_ticket, ticket_context
from rl_runner.jobs.job import Job, Outcome
from rl_runner.runs.heartbeat import is_beating


class OnRay(RemoteLauncher):
    def __init__(self, options: Config, limit: int | None) -> None:
        super().__init__(options, limit)
        self._connected_here = False
        self._daemons: set[psutil.Process] = set()
        sections = options["ray"]
        if not (isinstance(sections, dict) and sections.keys() == {"init", "remote"}) or not all(
            isinstance(section, dict) for section in sections.values()
        ):
            raise BadInput("hydra.launcher.ray holds two sections, init and remote, of `key: value` lines.")
        self._remote = {key: value for key, value in sections["remote"].items() if value is not None}
        # A process to each job, so that none inherits another's memory, modules or GPU.
        self._remote["max_calls"] = 1
        try:
            ray.remote(**self._remote)(run_ticket)
        except (AssertionError, TypeError, ValueError) as error:
            raise BadInput(f"hydra.launcher.ray.remote: {error}") from error

    def connect(self) -> None:
        if ray.is_initialized():
            return
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        self._connected_here = True
        children = set(psutil.Process().children())
        try:
            start_ray(OmegaConf.create({"logging_level": logging.WARNING, **self.options["ray"]["init"]}))
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise BadInput(
                f"Cannot start or reach Ray: {str(error).rstrip('.')}. Check hydra.launcher.ray.init."
            ) from error
        finally:
            self._daemons = set(psutil.Process().children()) - children
            # Ray's own handler exits at once, with no job saved.
            for number, handler in handlers.items():
                if signal.getsignal(number) != handler:
                    signal.signal(number, handler)

    def submit(self, tickets: list[Ticket]) -> list[Any]:
        context, state = ticket_context(), Singleton.get_state()
        return [
            launch_job_on_ray(
                context,
                OmegaConf.create(_resources(ticket.job) | self._remote),
                TicketLoader().load_sweep_config(None, [ticket.encode()]),
                run_ticket,
                state,
            )
            for ticket in tickets
        ]

    def outcome(self, submission: Submission) -> Outcome | None:
        if not ray.wait([submission.handle], timeout=0)[0]:
            return None
        try:
            return outcome_of(ray.get(submission.handle))
        except ray.exceptions.RayError as error:
            if submission.cancelled:
                return Outcome("interrupted")
            cause = getattr(error, "cause", error)
            first_line = str(cause).strip().partition("\n")[0]
            return Outcome("failed", f"Ray reports {type(cause).__name__}: {first_line}")

    def cancel(self, submissions: list[Submission]) -> None:
        for submission in submissions:
            if not is_beating(submission.ticket.job.run.heartbeat_file):
                ray.cancel(submission.handle)

    def close(self) -> None:
        if not self._connected_here:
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


def _resources(job: Job) -> Config:
    device = job.config["device"]
    return {"num_cpus": device["threads"], "num_gpus": int(device["name"].startswith("cuda"))}
