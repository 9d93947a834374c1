"""What a report is made from: runs, and the seeds of one experiment on one task."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_runner.config.tree import Config

Array = NDArray[np.float64]


@dataclass(eq=False)
class Run:
    """One seed's evaluations. A curve from a CSV or a bare text file has no config and no record."""

    env: str
    name: str  # the experiment's folder, or its name in a CSV
    seed: int
    path: Path
    columns: dict[str, Array]  # by the names of eval.csv, in order of step; NaN where unknown
    status: str = "finished"
    config: Config = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict)
    baseline: bool = False
    origin: str = ""  # the file or folder named on the command line
    added_options: Config = field(default_factory=dict)  # as any run of its parts' classes recorded them

    @property
    def steps(self) -> Array:
        return self.columns["step"]

    @property
    def last_step(self) -> int:
        return int(self.steps[-1]) if len(self.steps) else -1

    def has(self, column: str) -> bool:
        return bool(np.isfinite(self.columns[column]).any())


@dataclass(eq=False)
class Series:
    """The seeds of one experiment on one task."""

    env: str
    experiment: str
    runs: list[Run]
    # The task it is shown with: its own, except for a baseline on another version of one of our tasks.
    panel: str
    # Further copies of a seed, which are not independent of it and so are not counted.
    repeats: list[Run] = field(default_factory=list)

    @property
    def baseline(self) -> bool:
        return self.runs[0].baseline

    @property
    def title(self) -> str:
        return f"{self.env}, {self.experiment}"

    @property
    def tuned(self) -> dict[str, Any]:
        return tuned_values(self.runs)


def tuned_values(runs: list[Run]) -> dict[str, Any]:
    """What tuned files replaced in an experiment. A seed that has not started does not know yet."""
    return max((run.record.get("tuned") or {} for run in runs), key=len)


def by_panel(all_series: list[Series]) -> dict[str, list[Series]]:
    panels: dict[str, list[Series]] = {}
    for series in all_series:
        panels.setdefault(series.panel, []).append(series)
    return panels
