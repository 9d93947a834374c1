"""The report's data for a notebook."""

from __future__ import annotations

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from rl_runner.errors import BadInput
from rl_runner.report.caveats import run_caveats
from rl_runner.report.differences import difference_notes, find_differences
from rl_runner.report.grouping import group_runs
from rl_runner.report.sources import read_sources
from rl_runner.runs.folder import EVAL_COLUMNS


def load_results(
    folder: str | os.PathLike[str] = "outputs", *, dir: str | os.PathLike[str] | None = None
) -> pd.DataFrame:
    """One row for each evaluation of each run under `folder` (or `dir`), labelled as in `rlrun report`.

    The columns are env, experiment, seed, those of eval.csv, status and path. Unfinished runs are
    included. A run that is unreadable, or repeats another's seed, is left out with a warning.
    Settings in which experiments differ, and which their labels do not show, are warned of too.
    """
    if dir is not None and folder != "outputs":
        raise BadInput("folder and dir are two names for one argument. Give only one.")
    found, notes = read_sources([Path(folder if dir is None else dir).expanduser()])
    all_series = group_runs(found)
    notes += [note for series in all_series for note in run_caveats(series)]
    for note in notes + difference_notes(find_differences(all_series)):
        warnings.warn(note, stacklevel=2)
    runs = [run for series in all_series for run in series.runs]
    about = pd.DataFrame(
        [(s.env, s.experiment, run.seed, run.status, str(run.path)) for s in all_series for run in s.runs],
        columns=["env", "experiment", "seed", "status", "path"],
    )
    frame = about.loc[about.index.repeat([len(run.steps) for run in runs])].reset_index(drop=True)
    for name in EVAL_COLUMNS:
        frame[name] = np.concatenate([run.columns[name] for run in runs])
    return frame.astype({"step": "int64"})[["env", "experiment", "seed", *EVAL_COLUMNS, "status", "path"]]
