"""Sorts runs into tasks. Scores are only ever pooled, scaled or ranked within one."""

import re
from collections.abc import Sequence

from rl_runner.config.tree import Config, lookup
from rl_runner.report.edits import code_versions
from rl_runner.report.labels import frozen, make_unique, printable, rounded, split, varying_keys
from rl_runner.runs.model import Run
from rl_runner.runs.task import own_rules, task_settings


def label_tasks(runs: list[Run], column: str) -> dict[Run, str]:
    """The id, and the settings that tell its variants apart. A curve without a config is on the task that it names."""
    plain = {run: run.env for run in runs if not run.config}
    published = set(map(_without_version, plain.values()))
    by_id = split((run for run in runs if run.config), lambda run: run.env)
    settings = {run: own for same_id in by_id for run, own in _settings(same_id, column).items()}
    tasks, labels = [], []
    for same_id in by_id:
        variants = split(same_id, lambda run: frozen(settings[run]))
        keys = _telling_keys([settings[variant[0]] for variant in variants])
        for variant in variants:
            first = variant[0]
            # Such a curve is on the task as its id defines it, so a label must not leave out rules of our own.
            rules = own_rules(first.config, column) if _without_version(first.env) in published else {}
            shown = {key: value for key, value in settings[first].items() if key in keys or key in rules}
            words = (f"{key.removeprefix('env.kwargs.')}={rounded(value)}" for key, value in shown.items())
            labels.append(" ".join([first.env, *words]))
        tasks += variants
    found = {run: label for task, label in zip(tasks, make_unique(labels), strict=True) for run in task}
    return found | {run: printable(env) for run, env in plain.items()}


def _settings(same_id: list[Run], column: str) -> dict[Run, Config]:
    settings = {run: task_settings(run.config, column) for run in same_id}
    if all(lookup(run.config, "eval.cut") == "refused" for run in same_id):  # every episode was whole
        for own in settings.values():
            own.pop("eval.max_steps", None)
    for own in settings.values() if "success" not in column else ():
        own.pop("eval.success", None)
    for alike in split(same_id, lambda run: frozen(settings[run])):
        for run, version in code_versions(alike, of_task=True).items():
            settings[run] |= {"code": version} if version else {}
    return settings


def _telling_keys(variants: Sequence[Config]) -> list[str]:
    """Every argument that varies, and of the rest only those that are needed: a protocol brings several along."""

    def distinct(keys: list[str]) -> int:
        return len({frozen({key: one[key] for key in keys if key in one}) for one in variants})

    varying = varying_keys(variants)
    keys = [key for key in varying if key.startswith("env.kwargs.")]
    for key in varying:
        if distinct([*keys, key]) > distinct(keys):
            keys.append(key)
    return keys


def _without_version(task: str) -> str:
    return re.sub(r"-v\d+$", "", task)


def panel_of(task: str, own_tasks: set[str]) -> str:
    """A baseline on another version of one of our tasks is shown beside it."""
    versions = [own for own in own_tasks if own != _without_version(own) == _without_version(task) != task]
    return versions[0] if task not in own_tasks and len(versions) == 1 else task
