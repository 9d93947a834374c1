"""Sorts runs into experiments, and matches those across tasks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from rl_runner.config.identity import same_value
from rl_runner.config.tree import Config, lookup
from rl_runner.config.upgrade import later_keys
from rl_runner.errors import BadInput, suggest
from rl_runner.report.edits import code_versions
from rl_runner.report.labels import (
    chosen_values,
    describe,
    frozen,
    make_unique,
    rounded,
    split,
    telling_values,
    varying_keys,
)
from rl_runner.report.model import Series, tuned_values
from rl_runner.report.tasks import label_tasks, panel_of
from rl_runner.runs.model import Run

# Settings that come with the environment, and so do not stop an experiment from matching across tasks.
_WITH_THE_TASK = ("env.", "eval.", "demos.sha256", "demos.rescale_actions", "demos.zero_rows", "demos.ends")
# Settings that are decided from the task and the other settings, unless the user sets them.
_SETTLED = (
    *("env.standardize", "env.mission", "env.own_startup", "env.channels", "env.action_mask", "env.vector"),
    *("env.actor_sees", "env.critic_sees", "env.clears_on_seed", "env.stagger", "eval.actions"),
)
_ON_ANY_TASK = "any-task-"  # in the name of a tuned file whose values are the method's own, and not a task's
_Experiment = tuple[str, list[Run]]  # a label, and its runs on all tasks


@dataclass
class _Seeds:
    """Runs with the same task and settings, before they have a label."""

    task: str
    runs: list[Run]
    settings: Config
    # What sets it apart from another experiment on its task that has the same name or portable settings.
    variant: Config = field(default_factory=dict)

    @property
    def portable(self) -> Config:
        """The settings as they would be on any task."""
        tuned = tuned_values(self.runs).items()
        replaced = {key: one.get("replaced") for key, one in tuned if _ON_ANY_TASK not in str(one.get("file"))}
        untuned = {key: replaced.get(key, value) for key, value in self.settings.items()}
        kept = {key: value for key, value in untuned.items() if not key.startswith(_WITH_THE_TASK)}
        if kept.get("algo.log_std", 0) is None:  # left to the task, which settles it as 0 under the usual bounds
            kept["algo.log_std"] = 0.0
        return kept | {"demos": bool(self.settings.get("demos.sha256"))}

    def worth_naming(self, values: Config) -> Config:
        """Without later keys at their old values, so that a new option leaves the labels of older runs alone."""
        old = later_keys(self.runs[0].config, of_users=False) | self.runs[0].added_options
        return {key: value for key, value in values.items() if key not in old or not same_value(value, old[key])}


def group_runs(runs: list[Run], column: str = "return_mean") -> list[Series]:
    """Labelled series, task by task, with baselines after our own experiments."""
    task_of = label_tasks(runs, column)
    experiments = _configured_experiments([run for run in runs if run.config], task_of)
    taken = {label for label, _ in experiments}
    experiments += _plain_experiments([run for run in runs if not run.config], task_of, taken)
    own_tasks = {task_of[run] for run in runs if not run.baseline}
    all_series = []
    for label, (_, members) in zip(make_unique(label for label, _ in experiments), experiments, strict=True):
        for member in split(members, task_of.get):
            task = task_of[member[0]]
            copies = [sorted(same, key=_best_copy_first) for same in split(member, lambda run: run.seed)]
            kept = sorted((same[0] for same in copies), key=lambda run: run.seed)
            repeats = [run for same in copies for run in same[1:]]
            all_series.append(Series(task, label, kept, panel_of(task, own_tasks), repeats))
    for same_task in split(all_series, lambda series: series.env):
        _extend_stopped([series.runs for series in same_task if series.runs[0].config])
    return sorted(all_series, key=lambda s: (s.panel, s.env != s.panel, s.baseline, natural(s.experiment)))


def _extend_stopped(experiments: list[list[Run]]) -> None:
    """Extending a sweep skips the runs that stopped early, so they keep their old `total_steps`.

    They go as far as their experiment's other seeds, or if all have stopped, as far as any run on the task.
    """
    for seeds in experiments:
        others = [run for run in seeds if not run.stopped] or [run for runs in experiments for run in runs]
        for run in seeds:
            run.extended_to = max(other.config.get("total_steps", 0) for other in others)


def _best_copy_first(run: Run) -> tuple[int, bool]:
    return -run.last_step, run.path.name != f"seed_{run.seed}"


def natural(label: str) -> list[str | float]:
    """A sort key that puts `64` before `256` and `1e-05` before `0.001`."""
    pieces = re.split(r"(\d+(?:\.\d+)?(?:e-\d+)?)", label)
    return [float(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def _configured_experiments(runs: list[Run], task_of: dict[Run, str]) -> list[_Experiment]:
    alike = split(runs, lambda run: (task_of[run], run.baseline, frozen(run.settings)))
    all_seeds = [_Seeds(task_of[same[0]], same, same[0].settings) for same in alike]
    families = split(all_seeds, lambda seeds: frozen(seeds.settings.get("name") or seeds.portable))
    unnamed = [family for family in families if not family[0].settings.get("name")]
    name_algo = len({seeds.settings["algo.name"] for seeds in all_seeds}) > 1
    chosen = telling_values(
        [family[0].portable for family in unnamed],
        [{run.name for seeds in family for run in seeds.runs} for family in unnamed],
        name_algo,
    )
    labels = [_label(family, values, name_algo, all_seeds) for family, values in zip(unnamed, chosen, strict=True)]
    named = [(str(name), family) for family in families if (name := family[0].settings.get("name"))]
    experiments = []
    for label, family in [*named, *zip(labels, unnamed, strict=True)]:
        for same_side in split(family, lambda seeds: seeds.runs[0].baseline):
            _set_variants(same_side)
            mark = "(baseline)" if same_side[0].runs[0].baseline else ""
            for members in split(same_side, lambda seeds: frozen(seeds.variant)):
                words = filter(None, (label, describe(members[0].worth_naming(members[0].variant)), mark))
                experiments += _by_code(" ".join(words), [run for seeds in members for run in seeds.runs])
    return experiments


def _by_code(label: str, runs: list[Run]) -> list[_Experiment]:
    """An edit to the user's code makes another experiment, unless it has made another task."""
    versions = code_versions(runs, of_task=False)
    labels = {run: f"{label} code={version}" if version else label for run, version in versions.items()}
    return [(labels[same[0]], same) for same in split(runs, labels.get)]


def _label(family: list[_Seeds], portable: Config, name_algo: bool, everyone: list[_Seeds]) -> str:
    """With the values that were used, which tuned settings may have replaced, and differently on each task."""
    algo, values = family[0].settings["algo.name"], {}
    telling = varying_keys([seeds.settings for seeds in everyone if seeds.settings["algo.name"] == algo])
    for key in (key for key in portable if key in telling or key.endswith(".name")):
        used = [seeds.settings.get(key, portable[key]) for seeds in family]
        values[key] = used[0] if len(set(map(frozen, used))) == 1 else "/".join(dict.fromkeys(map(rounded, used)))
    rivals = [one for one in everyone if (one.task, one.settings["algo.name"]) == (family[0].task, algo)]
    if values and _counts(rivals) > (own := _counts(family)) and len(own) == 1:  # the others may only follow it
        values = {"env.count": own.pop()} | values
    values = family[0].worth_naming(values)
    return f"{algo if name_algo or not values else ''} {describe(values)}".strip()


def _counts(all_seeds: list[_Seeds]) -> set[int]:
    return {seeds.settings.get("env.count", 1) for seeds in all_seeds}


def _set_variants(family: list[_Seeds]) -> None:
    """Tell apart the experiments that would match each other although they are on the same task."""
    tasks = split(family, lambda seeds: seeds.task)
    rivalries = [rivals for rivals in tasks if len(rivals) > 1]
    for rivals in rivalries:
        keys = varying_keys([seeds.settings for seeds in rivals])
        chosen = [key for key in keys if not key.startswith(_SETTLED)]
        if len({frozen(chosen_values(seeds.settings, chosen)) for seeds in rivals}) == len(rivals):
            keys = chosen
        for seeds in rivals:
            seeds.variant = chosen_values(seeds.settings, keys)
        _name_demonstrations(rivals)
        as_tuned = [seeds for seeds in rivals if set(keys) <= tuned_values(seeds.runs).keys()]
        if len(as_tuned) == 1:
            as_tuned[0].variant = {}
            untuned = [seeds for seeds in rivals if not tuned_values(seeds.runs)]
            if len(untuned) == 1 and str(untuned[0].runs[0].config.get("tuned")).lower() == "none":
                untuned[0].variant = {"tuned": "none"}
    variants = sorted((seeds.variant for rivals in rivalries for seeds in rivals), key=len)
    for (alone,) in (rivals for rivals in tasks if len(rivals) == 1):
        fitting = (v for v in variants if frozen(v) == frozen({key: alone.settings.get(key) for key in v}))
        alone.variant = next(fitting, {})


def _name_demonstrations(rivals: list[_Seeds]) -> None:
    """A file's name says more than its hash, unless two files share it."""
    names = {
        seeds.variant["demos.sha256"]: Path(str(lookup(seeds.runs[0].config, "demos.path"))).name
        for seeds in rivals
        if seeds.variant.get("demos.sha256")
    }
    for seeds in rivals:
        if digest := seeds.variant.pop("demos.sha256", None):
            distinct = len(set(names.values())) == len(names)
            seeds.variant["demos"] = names[digest] if distinct else str(digest)[:8]


def _plain_experiments(runs: list[Run], task_of: dict[Run, str], taken: set[str]) -> list[_Experiment]:
    """Curves match by name; those from different sources are never pooled on one task."""
    experiments = []
    for named in split(runs, lambda run: run.name):
        clash = (
            named[0].name in taken
            or len({run.baseline for run in named}) > 1
            or len({(task_of[run], run.origin) for run in named}) > len({task_of[run] for run in named})
        )
        for members in split(named, lambda run: run.origin) if clash else [named]:
            label = f"{members[0].name} ({members[0].origin})" if clash else members[0].name
            experiments.append((label, members))
    return experiments


def select(all_series: list[Series], envs: Sequence[str], experiments: Sequence[str]) -> list[Series]:
    """The series that match the --env and --experiment patterns, each of which must match something."""
    on_envs = _matching(all_series, envs, "--env", lambda s: (s.env, s.panel, s.runs[0].env))
    return _matching(on_envs, experiments, "--experiment", lambda s: (s.experiment, s.runs[0].name))


def _matching(
    all_series: list[Series], patterns: Sequence[str], flag: str, names: Callable[[Series], tuple[str, ...]]
) -> list[Series]:
    chosen: set[Series] = set()
    for pattern in patterns:
        found = [s for s in all_series if any(n == pattern or fnmatchcase(n, pattern) for n in names(s))]
        if not found:
            known = sorted({names(series)[0] for series in all_series})
            raise BadInput(
                f"{flag} '{pattern}' matches nothing.{suggest(pattern, known)} "
                f"Choose from: {', '.join(known[:20])}{', ...' * (len(known) > 20)}"
            )
        chosen.update(found)
    return [series for series in all_series if series in chosen or not patterns]
