"""Runs planned jobs with whichever launcher was chosen."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from rl_runner.errors import import_extra
from rl_runner.jobs import sweep
from rl_runner.jobs.cluster.settings import Plugin
from rl_runner.jobs.job import Job, Outcome
from rl_runner.jobs.pool import run_in_processes
from rl_runner.jobs.request import Request
from rl_runner.stop import StopRequest

if TYPE_CHECKING:
    from rl_runner.jobs.cluster.remote import RemoteLauncher

RunJobs = Callable[[list[Job]], list[Outcome]]

_REMOTE = {
    "ray": ("on_ray", "OnRay", "ray"),
    "submitit_slurm": ("on_submitit", "OnSlurm", "slurm"),
    "submitit_local": ("on_submitit", "OnLocalExecutor", "slurm"),
}


@contextmanager
def job_runner(launcher: Plugin, request: Request, stop: StopRequest) -> Iterator[RunJobs]:
    """The function may be called many times, as by a search. No cluster is reached until a job has work left."""
    if launcher.name not in _REMOTE:
        launch = partial(run_in_processes, limit=request.jobs) if request.multirun else sweep.run_here
        yield lambda jobs: sweep.run_jobs(jobs, lambda due: launch(due, stop))
        return
    module, class_name, extra = _REMOTE[launcher.name]
    found = import_extra(f"{__package__}.{module}", f"hydra/launcher={launcher.name}", extra)
    remote: RemoteLauncher = getattr(found, class_name)(launcher.options, request.jobs)

    def run(jobs: list[Job]) -> list[Outcome]:
        if any(job.action() != "skip" for job in jobs):
            remote.connect()  # before any folder is claimed
        return sweep.run_jobs(jobs, lambda due: remote.run(due, stop))

    with closing(remote):
        yield run
