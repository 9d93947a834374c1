"""Where jobs run. Each launcher is a subclass of `base.Launcher`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from rl_runner.config.launching import Plugin
from rl_runner.errors import import_extra
from rl_runner.jobs import sweep
from rl_runner.jobs.launchers.base import Launcher, Watch
from rl_runner.jobs.request import Request
from rl_runner.runs.job import Job, Outcome
from rl_runner.stop import StopRequest

# The module, which is also the name of the extra, and the class.
_LAUNCHERS = {
    "basic": ("local", "Processes"),
    "ray": ("ray", "Ray"),
    "submitit_slurm": ("slurm", "Slurm"),
    "submitit_local": ("slurm", "Rehearsal"),
}


@contextmanager
def job_runner(choice: Plugin, request: Request, stop: StopRequest) -> Iterator[Callable[..., list[Outcome]]]:
    """The function may be called many times, as by a search. No cluster is reached until a job has work left."""
    module, class_name = _LAUNCHERS[choice.name]
    found = import_extra(f"{__package__}.{module}", f"hydra/launcher={choice.name}", module)
    launcher: Launcher = getattr(found, class_name)(choice.options, request.jobs, stop)

    def run(jobs: list[Job], watch: Watch = set) -> list[Outcome]:
        def launch(due: list[Job]) -> list[Outcome]:
            return launcher.run(due, watch) if request.multirun else sweep.run_here(due, stop)

        return sweep.run_jobs(jobs, launcher, launch, request.accept_edits)

    with closing(launcher):
        yield run
