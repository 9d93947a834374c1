"""Finds and reads runs, bare `<env>/<experiment>/<seed>.txt` curves and baselines."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from rl_runner.config.tree import Config, lookup
from rl_runner.config.upgrade import filled
from rl_runner.errors import BadInput, suggest
from rl_runner.runs.evaluations import EVAL_COLUMNS, due_steps
from rl_runner.runs.folder import RunFolder, broken_links, find_runs, links_on_the_way, result_folders
from rl_runner.runs.foreign import Baseline, read_curves
from rl_runner.runs.model import Run, as_columns
from rl_runner.runs.spreadsheet import read_pairs
from rl_runner.runs.task import task_settings
from rl_runner.runs.training_log import as_due, read_training_log, window_means

_CURVE_NAME = re.compile(r"\d+\.txt", re.IGNORECASE)
_WINDOW_FOR_BASELINES = 5000
OF_EPISODES = " (single training episodes)"
LogReader = Callable[[Path], pd.DataFrame]


def read_sources(
    folders: Sequence[Path],
    baselines: Sequence[Path | Baseline] = (),
    column: str = "return_mean",
    window: int = 0,
    read_log: LogReader = read_training_log,
) -> tuple[list[Run], list[str]]:
    """All runs, and a note on each that could not be read: one damaged run must not cost the report."""
    runs: list[Run] = []
    notes: list[str] = []
    seen: set[Path] = set()
    first_reader: dict[tuple[Path, str], Baseline] = {}  # a file that is named twice is still one seed
    # Baselines first, so that a baseline folder inside a results folder stays a baseline.
    for baseline in (given if isinstance(given, Baseline) else Baseline(given) for given in baselines):
        ours = baseline.path.is_dir() and holds_results(baseline.path)
        if ours and baseline != Baseline(baseline.path):
            raise BadInput(f"{baseline.path} holds rlrun's results, which name themselves. Relabel them with --style.")
        found = _read_folder(baseline.path, seen, notes) if ours else read_curves(baseline, column, notes)
        mapping = str(baseline.columns)
        found = [run for run in found if first_reader.setdefault((run.path.resolve(), mapping), baseline) is baseline]
        runs += [replace(run, baseline=True, origin=baseline.name or str(baseline.path)) for run in found]
    runs += [replace(run, origin=str(root)) for root in folders for run in _read_folder(root, seen, notes)]
    if not runs:
        raise BadInput("\n".join(["No run could be read. Repair or remove these files:", *notes[:5]]))
    # A folder's name is the environment's id with unsafe characters replaced; runs know the original.
    ids = {run.path.absolute().parent.parent.name: run.env for run in runs if run.config}
    own_tasks, numbered = {plain_id(run.env) for run in runs if not run.baseline}, Counter[tuple[str, ...]]()
    for run in runs:
        if not run.config and _CURVE_NAME.fullmatch(run.path.name) and run.env not in ids.values():
            run.env = ids.get(run.env, run.env)
        if not run.env and len(own_tasks) != 1:
            raise BadInput(f"{run.path} does not say which task it is on. Follow it with --baseline-env ID.")
        run.env = plain_id(run.env or min(own_tasks))
        if run.config:
            run.config["env"]["id"] = run.env
        if run.seed < 0:
            run.seed = numbered[run.env, run.name, run.origin]
            numbered[run.env, run.name, run.origin] += 1
            notes.append(f"{run.path} is read as seed {run.seed} of {run.name} on {run.env}.")
    _fill_added_options([run for run in runs if run.config])
    if column not in EVAL_COLUMNS:
        notes += _read_metric(runs, column, window, read_log)
    elif len(monitors := [run for run in runs if not run.config and "episode_return" in run.columns]) < len(runs):
        for run in monitors:  # their scores cannot be ranked among evaluations
            run.env += OF_EPISODES
    _count_failures([run for run in runs if run.config])
    return runs, list(dict.fromkeys(notes))


def _count_failures(runs: list[Run]) -> None:
    """Where a task reports successes, a row without any has none. Leaving it out would raise the mean."""
    for name in {name for run in runs for name in run.columns if name.endswith(("success_rate", "episode_success"))}:
        rated = [run for run in runs if name in run.columns]
        for run in on_the_tasks_of([run for run in rated if run.has(name)], rated, name):
            run.columns[name] = np.nan_to_num(run.columns[name])


def on_the_tasks_of(some: list[Run], runs: list[Run], column: str) -> list[Run]:
    """Another experiment's task is the same only under the same code, which an edit may have taught to report."""

    def tasks(run: Run) -> set[str]:
        code, task = lookup(run.record, "code.environment"), (run.env, task_settings(run.config, column))
        return {f"{run.path.absolute().parent} {run.settings}", *[f"{code} {task}"] * bool(code)}

    theirs = set[str]().union(*map(tasks, some))
    return [run for run in runs if tasks(run) & theirs]


def plain_id(env_id: str) -> str:
    """Without the package of a suite that rlrun would import anyway, so that both spellings are one task."""
    return re.sub(r"^(ale_py|gymnasium_robotics|highway_env|minigrid|shimmy):", "", env_id)


def _read_metric(runs: list[Run], column: str, given_window: int, read_log: LogReader) -> Iterator[str]:
    """What was logged in training takes the place of the evaluations, as means over windows of steps."""
    longest = dict(sorted((run.env, lookup(run.config, "eval.every") or 0) for run in runs))  # the last of each task's
    names = {name for run in runs for name in run.columns}
    for run in runs:
        window = given_window or longest[run.env] or max(longest.values()) or _WINDOW_FOR_BASELINES
        rows = pd.DataFrame({"step": run.steps, "value": run.columns.setdefault(column, run.steps * np.nan)})
        end = run.last_step
        if run.config and not run.has(column):
            try:
                log = as_due(read_log(RunFolder(run.path).train_file), run.config)
            except BadInput as error:
                yield f"Left out as unreadable: {error}"
                continue
            rows = log[log["name"] == column]
            if column == "episode_success" and not len(rows):  # failures, if the task turns out to report successes
                rows = log[log["name"] == "episode_length"].assign(value=np.nan)
            if not run.stopped:  # or the lanes' steps past its last evaluation would be a window of their own
                end = log["step"].to_numpy().max(initial=end)
            names.update(log["name"].unique())
        elif not (column.startswith("episode_") and run.has(column)):
            continue
        if len(rows):
            means, run.window = window_means(rows, column, window, end), window
            seconds = np.interp(means.index, run.steps, run.columns["wall_time"]) if len(run.steps) else np.nan
            run.columns = as_columns(pd.DataFrame({"step": means.index, "wall_time": seconds, column: means}))
            yield f"{column} is from training: its means over windows of {window:,} steps count as evaluations."
    if column not in names:
        raise BadInput(f"No run has logged {column}.{suggest(column, names)} Choose from: {', '.join(sorted(names))}.")


def logged_names(runs: list[Run], read_log: LogReader) -> list[str]:
    names = {name for run in runs for name in run.columns if run.has(name)} - {"step"}
    for run in runs:
        with suppress(BadInput):  # reading the metric names it
            names.update(read_log(RunFolder(run.path).train_file)["name"].unique() if run.config else ())
    return sorted(names)


def _fill_added_options(runs: list[Run]) -> None:
    """Newer runs record what a class's later options count as in older ones, so no user's code is needed."""
    added: dict[tuple[str, str], Config] = {}
    for run in runs:
        for key, value in (run.record.get("added_options") or {}).items():
            owner = f"{key.partition('.')[0]}.class"
            added.setdefault((owner, str(lookup(run.config, owner))), {})[key] = value
    for run in runs:
        for (owner, name), values in added.items():
            if str(lookup(run.config, owner)) == name:
                run.added_options |= values
        filled(run.config, run.added_options)


def holds_results(root: Path) -> bool:
    return bool(find_runs(root)) or any(_find_bare_curves(root))


def _read_folder(root: Path, seen: set[Path], notes: list[str]) -> list[Run]:
    if root.is_file():
        raise BadInput(f"{root} is a file. Name a results folder, or give it a --baseline (a pattern goes in quotes).")
    if not root.is_dir():
        raise BadInput(f"There is no folder {root}. Name the folder that holds the results.")
    run_paths = [folder.path for folder in find_runs(root)]
    curve_paths = sorted(_find_bare_curves(root), key=links_on_the_way)  # a curve goes by its own name, not an alias
    if not run_paths and not curve_paths:
        raise BadInput(
            f"No runs in {root}. Expected <env>/<experiment>/seed_<n>/ folders or "
            "<env>/<experiment>/<seed>.txt files; train something first, or name another folder."
        )
    runs = []
    notes += broken_links(root)
    for read, paths in ((_read_run, run_paths), (_read_bare_curve, curve_paths)):
        for path in paths:
            try:
                if path.resolve() not in seen:
                    seen.add(path.resolve())
                    # Links below the root go by their own names.
                    named = root.resolve() / path.relative_to(root) if path.is_relative_to(root) else path
                    runs.append(read(path, named.parent))
            except BadInput as error:
                notes.append(f"Left out as unreadable: {' '.join(str(error).split())}")
    return runs


def _find_bare_curves(root: Path) -> Iterator[Path]:
    for folder, files in result_folders(root):
        # Beside runs, a curve is one's own, or is left from one that was deleted.
        if not ({"config.yaml", "run.json"} <= set(files) or any(folder.glob("seed_*/config.yaml"))):
            yield from (folder / name for name in files if _CURVE_NAME.fullmatch(name))


def _read_run(path: Path, experiment: Path) -> Run:
    folder = RunFolder(path)
    config, record, status = folder.read_config(), folder.read_record(), folder.status()
    # The config knows the seed, whatever the folder was copied or renamed to.
    seed = config["seed"] if isinstance(config.get("seed"), int) else folder.seed
    columns = folder.evaluations()
    columns["step"] = due_steps(columns["step"], config)
    return Run(config["env"]["id"], experiment.name, seed, path, as_columns(columns), status, config, record)


def _read_bare_curve(path: Path, experiment: Path) -> Run:
    sheet = read_pairs(path)
    columns = as_columns(sheet.curve(sheet.numbers(EVAL_COLUMNS)))
    return Run(experiment.parent.name, experiment.name, int(path.stem), path, columns)
