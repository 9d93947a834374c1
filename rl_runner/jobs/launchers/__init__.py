"""Where jobs run. Each launcher is a subclass of `base.Launcher`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from rl_runner.config.launching import Plugin
from rl_runner.errors import import_extra
from rl_runner.ground.stop import stop_on_signals
from rl_runner.jobs.launchers.base import Launcher

# The module, which is also the name of the extra, and the class.
_LAUNCHERS = {
    "here": ("local", "Here"),
    "basic": ("local", "Processes"),
    "ray": ("ray", "Ray"),
    "submitit_slurm": ("slurm", "Slurm"),
    "submitit_local": ("slurm", "Rehearsal"),
}


@contextmanager
def open_launcher(choice: Plugin, limit: int | None) -> Iterator[Launcher]:
    """Meanwhile a signal stops and saves its jobs."""
    module, class_name = _LAUNCHERS[choice.name]
    kind = getattr(import_extra(f"{__package__}.{module}", f"hydra/launcher={choice.name}", module), class_name)
    with stop_on_signals() as stop, closing(kind(choice.options, limit, stop)) as launcher:
        yield launcher
