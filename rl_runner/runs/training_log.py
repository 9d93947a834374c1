"""The one reader of train.csv."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from rl_runner.config.tree import Config
from rl_runner.errors import BadInput
from rl_runner.ground.files import read_text
from rl_runner.runs.cells import original_text
from rl_runner.runs.evaluations import due_steps

_TYPES = {"step": "int64", "name": "category", "value": "float64"}
_LONGEST_NAME = 1000


def read_training_log(path: Path) -> pd.DataFrame:
    """The columns step, name and value. A last line without its end may be cut anywhere, and is left out."""
    text = (read_text(path) if path.exists() else "").rpartition("\n")[0]
    while text.count('"') % 2 and '"' in text[-_LONGEST_NAME:]:  # the cut is inside a name of several lines
        text = text[: text.rindex('"')].rpartition("\n")[0]
    try:
        log = pd.read_csv(
            io.StringIO(text or ",".join(_TYPES)),
            dtype=_TYPES,
            keep_default_na=False,
            na_values={"value": ["", "nan"]},
            lineterminator=None if "\r" in text.partition("\n")[0] else "\n",  # a name may hold a bare one
        )[list(_TYPES)]
    except (ValueError, KeyError) as error:
        raise BadInput(f"{path} is damaged ({error}). Copy it again.") from error
    return _with_failures(log.assign(name=log["name"].map(original_text)))


def _with_failures(log: pd.DataFrame) -> pd.DataFrame:
    """A task may report only its successes. As in evaluation, its other episodes have then failed."""
    ends, reports = log["name"] == "episode_length", log["name"] == "episode_success"
    lacks_some = (ends.astype(int) - reports).groupby(log["step"]).transform("sum") > 0  # a callback logs its own later
    reported = ends & reports.shift(-1, fill_value=False)  # unlike a mean that a callback logs by that name
    failed = log[ends & lacks_some & ~reported & reported.any()]
    failures = failed.assign(name="episode_success", value=0.0).astype(log.dtypes)
    return pd.concat([log, failures]).sort_index(kind="stable")


def as_due(log: pd.DataFrame, config: Config) -> pd.DataFrame:
    steps, rows = np.unique(log["step"], return_inverse=True)
    return log.assign(step=np.array(due_steps(steps.tolist(), config, "log.every"), int)[rows])


def window_means(rows: pd.DataFrame, name: str, window: int, end: int) -> pd.Series:
    """The mean `value` of the rows in each window of steps, by the window's last step, which is at most `end`."""
    values, edges = rows["value"], np.minimum(np.ceil(rows["step"] / window) * window, end)
    means = values.groupby(edges).mean().mask((~np.isfinite(values)).groupby(edges).any())
    if name.startswith("episode_") and len(means):
        # An episode may outlast a window, and then the latest ones still stand.
        return means.reindex(np.append(np.arange(means.index[0], end, window), end), method="ffill")
    return means
