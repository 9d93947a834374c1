"""Training, for the command line and for Python."""

from __future__ import annotations

import signal
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from rl_runner.config.compose import Composer
from rl_runner.config.overrides import expand
from rl_runner.config.tree import Config
from rl_runner.errors import BadInput, RunFailed
from rl_runner.jobs.cluster.settings import Settings, read_settings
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
    settings = read_settings(composer.selector, request)
    if settings.sweeper.name == "optuna":
        return _search(composer, request, settings)
    overrides = settings.arguments(request.overrides)
    grid = expand(overrides) if request.multirun else [overrides]
    compositions = [composer.compose(arguments) for arguments in grid]
    if request.show_config:
        return _show_configs([composition.config for composition in compositions], settings)

    # Late, so that a mistake in the config is reported sooner.
    from rl_runner.jobs import sweep
    from rl_runner.jobs.cluster.runner import job_runner
    from rl_runner.jobs.plan import Planner, refuse_duplicates

    planner = Planner(request.config_flags, local=settings.launcher.name == "basic")
    jobs = [planner.plan(composition, arguments) for composition, arguments in zip(compositions, grid, strict=True)]
    refuse_duplicates(jobs)
    if request.dry_run:
        sweep.show_plan(jobs)
        return Ending(0, sweep.results_folder(jobs))
    with stop_on_signals() as stop, job_runner(settings.launcher, request, stop) as run_jobs:
        outcomes = run_jobs(jobs)
    errors = [outcome.error for outcome in outcomes if outcome.error]
    return Ending(sweep.summarise(jobs, outcomes, stop), sweep.results_folder(jobs), errors)


def _search(composer: Composer, request: Request, settings: Settings) -> Ending:
    from rl_runner.jobs import sweep
    from rl_runner.jobs.cluster.runner import job_runner
    from rl_runner.jobs.cluster.search import Search

    search = Search(composer, request, settings)
    if request.show_config:
        return _show_configs([job.config for job in search.preview()], settings)
    if request.dry_run:
        sweep.show_plan(search.preview())
        print("A search proposes further trials only once these have their scores.")
        return Ending(0, sweep.results_folder(search.jobs))
    with stop_on_signals() as stop, job_runner(settings.launcher, request, stop) as run_jobs:
        status = search.run(run_jobs, stop)
    errors = [outcome.error for outcome in search.outcomes if outcome.error]
    return Ending(status, sweep.results_folder(search.jobs), errors)


def _show_configs(configs: list[Config], settings: Settings) -> Ending:
    print(yaml.safe_dump_all(configs + settings.shown(), sort_keys=False, allow_unicode=True), end="")
    return Ending()
