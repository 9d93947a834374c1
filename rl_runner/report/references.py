"""Puts returns on the scale of reference scores: Atari's human and random, D4RL's, or the user's."""

import re
from pathlib import Path

from rl_runner.config.identity import differing_keys
from rl_runner.config.tree import Config
from rl_runner.errors import BadInput
from rl_runner.report.model import Series
from rl_runner.runs.sources import OF_EPISODES
from rl_runner.runs.spreadsheet import read_csv
from rl_runner.runs.task import own_rules

_SHIPPED = {"atari": ("human-normalised", 1), "d4rl": ("D4RL-normalised", 100)}
RETURNS = ("return_mean", "episode_return")
_ADVICE = "Choose other tasks with --env, or give a CSV with a row of env (its whole label), random, expert for each."


def normalise(all_series: list[Series], source: str, column: str) -> str:
    """Rescales the runs' column, and says what to call the scale."""
    if column not in RETURNS:
        raise BadInput(f"Reference scores are returns, so they cannot normalise {column}. Leave out --normalize.")
    scale, top = _SHIPPED.get(source.lower(), ("normalised", 1))
    shipped = Path(__file__).parents[1] / "reference_scores" / f"{source.lower()}.csv"
    sheet = read_csv(shipped if source.lower() in _SHIPPED else Path(source).expanduser(), ("env", "random", "expert"))
    rows = sheet.numbers(("random", "expert")).assign(env=sheet.cells["env"].map(str.lower)).drop_duplicates()
    unfit = rows["env"].duplicated() | ~((rows["expert"] - rows["random"]).abs() > 0)
    sheet.refuse_any(unfit, "each task needs one row, with two different numbers for random and expert.")
    references = {env: (low, high) for low, high, env in rows.to_numpy()}
    served: dict[str, Config] = {}  # the rules of the task for which each row is used
    for series in all_series:
        first = series.runs[0]
        if not (name := next((name for name in _names(series) if name in references), None)):
            raise BadInput(f"--normalize {source} has no reference for {series.env}. {_ADVICE}")
        rules = own_rules(first.config, column)
        expected = {} if source.lower() in _SHIPPED else served.setdefault(name, rules) if first.config else rules
        if keys := differing_keys(rules, expected):
            raise BadInput(
                f"--normalize {source} has no reference for {series.env}: the row for {name} cannot hold whatever "
                f"{', '.join(keys)} may be. {_ADVICE}"
            )
        low, high = references[name]
        for run in series.runs:
            run.columns[column] = top * (run.columns[column] - low) / (high - low)
    return scale


def _names(series: Series) -> list[str]:
    """Those that its row may have, the most exact first."""
    own = series.runs[0].env.removesuffix(OF_EPISODES)
    env = own.rpartition(":")[2]
    stem = re.sub(r"^(ALE[/_]|envpool/)|(-ram)?(NoFrameskip|Deterministic)?-v\d+$", "", env)
    return [name.lower() for name in (series.env, own, env, stem)]
