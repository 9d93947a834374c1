"""The one reader of eval.csv."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from rl_runner.config.tree import Config, lookup
from rl_runner.runs.cells import read_text

EVAL_COLUMNS = ("step", "return_mean", "return_std", "length_mean", "success_rate", "wall_time")
Columns = dict[str, list[float]]  # in order of step; NaN where unknown


def read_evaluations(path: Path, finished: bool) -> Columns:
    lines = _whole_lines(read_text(path) if path.exists() else "", finished)
    if len(lines) < 2:
        return {name: [] for name in EVAL_COLUMNS}
    names = lines[0].split(",")  # further columns, as for eval.envs, follow ours
    # The file as rlrun wrote it needs none of the slower reader's care.
    if tuple(names[: len(EVAL_COLUMNS)]) == EVAL_COLUMNS and '"' not in lines[0]:
        with suppress(ValueError):
            rows = ([float(cell or "nan") for cell in line.split(",")] for line in lines[1:])
            columns: Columns = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
            if all(first < second for first, second in pairwise([-1, *columns["step"], math.inf])):
                return columns
    from rl_runner.runs.spreadsheet import read_csv  # late, so that rlrun status does not wait for pandas

    sheet = read_csv(path, ("step", "return_mean"), "\n".join(lines), optional=EVAL_COLUMNS)
    further = [name for name in sheet.cells if any(mark in name for mark in EVAL_COLUMNS[1:5])]
    return sheet.curve(sheet.numbers([*EVAL_COLUMNS, *further])).to_dict("list")


def due_steps(steps: Iterable[float], config: Config, period: str = "eval.every") -> list[float]:
    """Rising steps, each as the one at which its row was due: a multiple of the period, or the run's end.

    Environments that step together pass such a step by less than their number, and each seed by another amount.
    """
    count, every, total = (lookup(config, key) or 1 for key in ("env.count", period, "total_steps"))
    due = []
    for before, step in pairwise([-1, *steps]):
        passed = total if step >= total else step - step % every
        due.append(passed if passed > max(before, step - count) else step)
    return due


def _whole_lines(text: str, finished: bool) -> list[str]:
    """A last line without its end may be cut anywhere, so its last cell is never believed."""
    lines = text.splitlines()
    if lines and not text.endswith(("\n", "\r")):
        last = lines.pop()
        mark = re.search(r"[,;\t|]", lines[0]) if lines and finished else None
        if mark and last.count(mark[0]) >= lines[0].count(mark[0]):
            lines.append(last[: last.rfind(mark[0]) + 1])
    return lines
