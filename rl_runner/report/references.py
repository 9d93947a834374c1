"""Puts returns on the scale of reference scores: Atari's human and random, D4RL's, or the user's."""

from __future__ import annotations

import math
import re
from pathlib import Path

from rl_runner.errors import BadInput
from rl_runner.report.model import Series
from rl_runner.runs.spreadsheet import read_csv

_SHIPPED = {"atari": ("human-normalised", 1), "d4rl": ("D4RL-normalised", 100)}


def normalise(all_series: list[Series], source: str, column: str) -> str:
    """Rescales the runs' column, and says what to call the scale."""
    if column not in ("return_mean", "episode_return"):
        raise BadInput(f"Reference scores are returns, so they cannot normalise {column}. Leave out --normalize.")
    scale, top = _SHIPPED.get(source.lower(), ("normalised", 1))
    shipped = Path(__file__).parents[1] / "reference_scores" / f"{source.lower()}.csv"
    sheet = read_csv(shipped if source.lower() in _SHIPPED else Path(source).expanduser(), ("env", "random", "expert"))
    references: dict[str, tuple[float, ...]] = {}
    for row, (env, low, high) in enumerate(
        zip(sheet.cells["env"], *sheet.numbers(("random", "expert")).values(), strict=True)
    ):
        if math.isnan(high - low) or high == low or references.setdefault(env.lower(), (low, high)) != (low, high):
            task = env or "each task"
            raise sheet.problem(row, f"{task} needs one row, with two different numbers for random and expert.")
    for series in all_series:
        env = series.runs[0].env.rpartition(":")[2]
        names = [
            series.env,
            series.runs[0].env,
            env,
            re.sub(r"^ALE[/_]|(-ram)?(NoFrameskip|Deterministic)?-v\d+$", "", env),
        ]
        found = next((references[name.lower()] for name in names if name.lower() in references), None)
        if found is None:
            raise BadInput(
                f"--normalize {source} has no reference for {series.env}. Choose other tasks with --env, "
                "or give a CSV with a row of env, random, expert for each."
            )
        for run in series.runs:
            run.columns[column] = top * (run.columns[column] - found[0]) / (found[1] - found[0])
    return scale
