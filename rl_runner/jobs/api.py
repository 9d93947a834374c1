"""Training, for the command line and for Python."""

import shlex
import signal
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import yaml

from rl_runner.config import definitions
from rl_runner.config.launching import Plugin, Plugins, read_settings
from rl_runner.config.overrides import expand, key_of
from rl_runner.config.tree import Config
from rl_runner.config.yaml_files import dump
from rl_runner.errors import BadInput, RunFailed
from rl_runner.jobs.dataset_task import DatasetComposer
from rl_runner.jobs.request import Ending, Request, parse_request

T = TypeVar("T")
_MOST_FAILURES_SOUGHT, _MOST_SHOWN = 50, 4


def train(
    overrides: Sequence[str] | Mapping[str, Any] = (),
    *,
    env: Any = None,
    algo: Any = None,
    callbacks: Sequence[Any] | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    trust: bool = False,
) -> Path:
    """Do what `rlrun` does with these arguments, or these settings by key. `sweep` gives keys several values each.

    `env` may be a class or a function that makes one, and `algo` a class, defined anywhere.
    `trust` lets someone else's run, as --config-dir or init.from, run code of its own.
    Returns the run's folder, or the one that holds a sweep's runs.
    """
    from rl_runner.jobs.from_python import Translator  # late, so that a command's mistakes do not wait for NumPy

    if isinstance(overrides, str):
        raise BadInput(f"Give the overrides as a list, such as {overrides.split()}, or as a dict.")
    named = {
        key: value for key, value in {"env": env, "algo": algo, "callbacks": callbacks}.items() if value is not None
    }
    with TemporaryDirectory(prefix="rlrun-") as folder, definitions.from_python():
        translator = Translator(Path(folder))
        given = list(translator.settings(overrides) if isinstance(overrides, Mapping) else map(str, overrides))
        further = [*translator.settings(named), *translator.sweep(sweep or {})]
        keys = [argument.partition("=")[0] for argument in given + further]
        if twice := [key for key in keys[len(given) :] if keys.count(key) > 1]:
            raise BadInput(f"{twice[0]} is given twice. Keep one.")
        request = parse_request([*given, *further, *["-m"] * bool(sweep), *["--trust"] * trust])
        ending = carry_out(replace(request, made_dirs=[Path(folder)] * any(Path(folder).iterdir())))
    if ending.status == 128 + signal.SIGINT:
        raise KeyboardInterrupt
    if ending.status > 128:
        raise SystemExit(ending.status)
    if ending.status:
        raise RunFailed("\n".join(ending.errors) or "A run was stopped before it finished.")
    return ending.folder


def carry_out(request: Request) -> Ending:
    for folder in request.config_dirs:
        from rl_runner.runs.trust import admit_config_dir  # late, so that most mistakes do not wait for it

        # The folder's own config.yaml is read even where --config-name leads below it.
        for place in dict.fromkeys([folder, (folder / request.config_name).parent]):
            admit_config_dir(place, request.trust)
    composer = DatasetComposer([*request.config_dirs, *request.made_dirs], request.config_name)
    composer.selector.refuse_second_additions(request.overrides)
    if request.multirun:
        request = replace(request, overrides=list(map(composer.selector.without_glob, request.overrides)))
        definitions.require_travel()
    settings = read_settings(composer.selector, request.overrides, request.multirun)
    for warning in composer.selector.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if settings.sweeper.name == "optuna":
        from rl_runner.jobs.search.search import Search

        search = Search(composer, request, settings)
        if request.show_config:
            return _show_configs([job.config for job in search.preview()], settings)
        return search.show_plan() if request.dry_run else search.run()
    overrides = settings.arguments(request.overrides)
    grid = expand(overrides) if request.multirun else [overrides]
    compositions = _for_each_job(grid, lambda index: composer.compose(grid[index]))
    if request.show_config:
        return _show_configs([composition.config for composition in compositions], settings)

    # Late, so that a mistake in the config is reported sooner.
    from rl_runner.jobs import sweep
    from rl_runner.jobs.plan import Planner, refuse_clashes, refuse_originals

    planner = Planner(request.config_flags, local=settings.launcher.name == "basic")
    jobs = _for_each_job(grid, lambda index: planner.plan(compositions[index], grid[index]))
    refuse_clashes(jobs)
    if "out" not in map(key_of, overrides):
        refuse_originals(jobs, request.config_dirs)
    if request.dry_run:
        return sweep.show_plan(jobs, request.accept_edits)
    return sweep.run(
        jobs, settings.launcher if request.multirun else Plugin("here"), request.jobs, request.accept_edits
    )


def _for_each_job(grid: list[list[str]], prepare: Callable[[int], T]) -> list[T]:
    """An error names the jobs that it concerns, by the overrides in which the jobs differ."""
    if len(grid) == 1:
        return [prepare(0)]
    prepared, concerned, failures = [], dict[str, list[str]](), 0
    for index, arguments in enumerate(grid):
        try:
            prepared.append(prepare(index))
        except BadInput as error:
            own = [argument for place, argument in enumerate(arguments) if any(j[place] != argument for j in grid)]
            concerned.setdefault(str(error), []).append(shlex.join(own or arguments))
            if (failures := failures + 1) == _MOST_FAILURES_SOUGHT:
                break
    lines = []
    for message, jobs in list(concerned.items())[:_MOST_SHOWN]:
        count = f"{'at least ' * (index + 1 < len(grid))}{len(jobs)} of {len(grid):,} jobs"
        lines += [
            message,
            f"  This concerns {count}: {'; '.join(jobs[:_MOST_SHOWN])}{'; ...' * bool(jobs[_MOST_SHOWN:])}",
        ]
    if lines:
        raise BadInput("\n".join(lines + ["Further jobs have other errors."] * (len(concerned) > _MOST_SHOWN)))
    return prepared


def _show_configs(configs: list[Config], settings: Plugins) -> Ending:
    events = list(yaml.parse(dump(*configs, *settings.shown())))
    for event in events:
        if isinstance(event, yaml.ScalarEvent):  # under an ASCII locale, what was typed arrives as undecoded bytes
            event.value = event.value.encode(errors="surrogateescape").decode(errors="surrogateescape")
    # YAML's escapes read back as the same text from any other encoding.
    print(yaml.emit(events, allow_unicode=(sys.stdout.encoding or "utf").lower().startswith("utf")), end="")
    return Ending()
