"""The report's data for a notebook."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from rl_runner.config.tree import flatten
from rl_runner.errors import BadInput, suggest
from rl_runner.report.caveats import run_caveats
from rl_runner.report.differences import difference_notes, find_differences
from rl_runner.report.grouping import group_runs
from rl_runner.report.labels import varying_keys
from rl_runner.runs.model import Run
from rl_runner.runs.sources import on_the_tasks_of, read_sources
from rl_runner.runs.training_log import as_due, read_training_log


def load_results(
    folder: str | os.PathLike[str] = "outputs",
    *,
    training: bool = False,
    config: bool | str | Sequence[str] = (),
) -> pd.DataFrame:
    """One row for each evaluation of each run under `folder`, labelled as in `rlrun report`.

    The columns are env, experiment, seed, those of eval.csv, status and path. With `training`, a row is a step of
    train.csv, with a column for each name logged. `config` adds columns for these keys, or if true all that vary.
    Unfinished runs are included. What the report would note about the runs comes as warnings.
    """
    found, notes = read_sources([Path(folder).expanduser()])
    all_series = group_runs(found)
    notes += [note for series in all_series for note in run_caveats(series)]
    for note in notes + difference_notes(find_differences(all_series)):
        warnings.warn(note, stacklevel=2)
    runs = [(series, run, flatten(run.config)) for series in all_series for run in series.runs]
    keys = [config] if isinstance(config, str) else [] if isinstance(config, bool) else list(config)
    keys += varying_keys([flat for _, _, flat in runs if flat and config is True])
    known = {key for _, _, flat in runs for key in flat}
    if unknown := [key for key in keys if key not in known]:
        raise BadInput(f"No run's config has {unknown[0]}.{suggest(unknown[0], known)}")
    about = pd.DataFrame(
        {"env": s.env, "experiment": s.experiment, "seed": run.seed, "status": run.status, "path": str(run.path)}
        | {key: tuple(flat[key]) if isinstance(flat[key], list) else flat[key] for key in keys if key in flat}
        for s, run, flat in runs
    )
    shown = [run for _, run, _ in runs]
    frames = _training_rows(shown) if training else [pd.DataFrame(run.columns) for run in shown]
    values = pd.concat(frames, ignore_index=True).astype({"step": "int64"})
    about = about.loc[about.index.repeat(list(map(len, frames)))].reset_index(drop=True)
    return pd.concat([about.iloc[:, :3], values, about.iloc[:, 3:]], axis=1)


def _training_rows(runs: list[Run]) -> list[pd.DataFrame]:
    frames = {run: _by_name(as_due(read_training_log(run.path / "train.csv"), run.config)) for run in runs}
    reporting = [run for run in runs if "episode_success" in frames[run] or run.has("success_rate")]
    for run in on_the_tasks_of(reporting, runs, "episode_success"):
        if "episode_length" in frames[run] and "episode_success" not in frames[run]:
            frames[run]["episode_success"] = frames[run]["episode_length"] * 0
    return list(frames.values())


def _by_name(log: pd.DataFrame) -> pd.DataFrame:
    taken = {name: f"logged_{name}" for name in ("env", "experiment", "seed", "step", "status", "path")}
    log = log.astype({"name": str}).replace({"name": taken})
    log["repeat"] = log.groupby(["step", "name"]).cumcount()  # several episodes may end on one step
    return log.pivot(index=["step", "repeat"], columns="name", values="value").droplevel(1).reset_index()
