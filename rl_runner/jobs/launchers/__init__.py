"""Where jobs run. Each launcher is a subclass of `base.Launcher`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pkgutil import resolve_name

from rl_runner.config.launching import Plugin
from rl_runner.ground.stop import stop_on_signals
from rl_runner.jobs.launchers.base import Launcher

_LAUNCHERS = {
    "here": "local:Here",
    "basic": "local:Processes",
    "ray": "ray:Ray",
    "submitit_slurm": "slurm:Slurm",
    "submitit_local": "slurm:Rehearsal",
}


@contextmanager
def open_launcher(choice: Plugin, limit: int | None) -> Iterator[Launcher]:
    """Meanwhile a signal stops and saves its jobs."""
    kind = resolve_name(f"{__package__}.{_LAUNCHERS[choice.name]}")
    with stop_on_signals() as stop, closing(kind(choice.options, limit, stop)) as launcher:
        yield launcher
