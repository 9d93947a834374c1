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
from rl_runner.report.model import Series
from rl_runner.runs.model import Run
from rl_runner.runs.sources import read_sources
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
    frames = [_training_rows(run) if training else pd.DataFrame(run.columns) for _, run, _ in runs]
    if training:
        _count_failures([(series, run, frame) for (series, run, _), frame in zip(runs, frames, strict=True)])
    values = pd.concat(frames, ignore_index=True).astype({"step": "int64"})
    about = about.loc[about.index.repeat(list(map(len, frames)))].reset_index(drop=True)
    return pd.concat([about.iloc[:, :3], values, about.iloc[:, 3:]], axis=1)


def _count_failures(logs: list[tuple[Series, Run, pd.DataFrame]]) -> None:
    """A task may report only its successes. A seed without any must not drop out of the mean."""
    reporting = {series for series, run, log in logs if "episode_success" in log or run.has("success_rate")}
    for series, _, log in logs:
        if series in reporting and "episode_length" in log and "episode_success" not in log:
            log["episode_success"] = log["episode_length"] * 0


def _training_rows(run: Run) -> pd.DataFrame:
    taken = {name: f"logged_{name}" for name in ("env", "experiment", "seed", "step", "status", "path")}
    log = as_due(read_training_log(run.path / "train.csv"), run.config).astype({"name": str}).replace({"name": taken})
    log["repeat"] = log.groupby(["step", "name"]).cumcount()  # several episodes may end on one step
    return log.pivot(index=["step", "repeat"], columns="name", values="value").droplevel(1).reset_index()
