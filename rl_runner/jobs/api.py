"""Training, for the command line and for Python."""

from __future__ import annotations

import signal
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import yaml

from rl_runner.config.compose import Composer
from rl_runner.config.overrides import expand, is_for_hydra
from rl_runner.errors import BadInput, RunFailed
from rl_runner.jobs.request import Request, parse_request
from rl_runner.stop import stop_on_signals


@dataclass(frozen=True)
class Ending:
    status: int = 0
    folder: Path = Path()
    errors: list[str] = field(default_factory=list)


def train(overrides: Sequence[str] = ()) -> Path:
    """Do what `rlrun` does with these arguments. Returns the run's folder, or the one that holds a sweep's runs."""
    if isinstance(overrides, str):
        raise BadInput(f"Give the overrides as a list, such as {overrides.split()}.")
    ending = carry_out(parse_request([str(override) for override in overrides]))
    if ending.status == 128 + signal.SIGINT:
        raise KeyboardInterrupt
    if ending.status > 128:
        raise SystemExit(ending.status)
    if ending.status:
        raise RunFailed("\n".join(ending.errors) or "A run was stopped before it finished.")
    return ending.folder


def carry_out(request: Request) -> Ending:
    composer = Composer(request.config_dirs, request.config_name)
    if any(map(is_for_hydra, request.overrides)):
        raise BadInput("Hydra's launchers and sweepers are not available.")
    grid = expand(request.overrides) if request.multirun else [request.overrides]
    compositions = [composer.compose(arguments) for arguments in grid]
    if request.show_config:
        print(yaml.safe_dump_all([composition.config for composition in compositions], sort_keys=False), end="")
        return Ending()

    # Late, so that a mistake in the config is reported sooner.
    from rl_runner.jobs import sweep
    from rl_runner.jobs.plan import Planner, refuse_duplicates
    from rl_runner.jobs.pool import run_in_processes

    planner = Planner(request.config_flags)
    jobs = [planner.plan(composition, arguments) for composition, arguments in zip(compositions, grid, strict=True)]
    refuse_duplicates(jobs)
    if request.dry_run:
        sweep.show_plan(jobs)
        return Ending(0, sweep.results_folder(jobs))
    with stop_on_signals() as stop:
        launch = partial(run_in_processes, limit=request.jobs) if request.multirun else sweep.run_here
        outcomes = sweep.run_jobs(jobs, lambda due: launch(due, stop))
    errors = [outcome.error for outcome in outcomes if outcome.error]
    return Ending(sweep.summarise(jobs, outcomes, stop), sweep.results_folder(jobs), errors)
