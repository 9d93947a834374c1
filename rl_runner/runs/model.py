"""One seed's results, as they are read."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_runner.config.identity import experiment_settings
from rl_runner.config.tree import Config
from rl_runner.runs.evaluations import EVAL_COLUMNS

Array = NDArray[np.float64]


def as_columns(table: Any) -> dict[str, Array]:
    """From a dict of lists or a data frame, with all the columns of eval.csv."""
    arrays = {name: np.where(np.isfinite(table[name]), table[name], np.nan) for name in table}
    return dict.fromkeys(EVAL_COLUMNS, arrays["step"] * np.nan) | arrays


@dataclass(eq=False)
class Run:
    """One seed's evaluations. A curve from a CSV or a bare text file has no config and no record."""

    env: str  # empty while a baseline's is unknown
    name: str  # the experiment's folder, or its name in a CSV
    seed: int  # -1 until one whose file does not say has been numbered
    path: Path
    columns: dict[str, Array]  # by the names of eval.csv, in order of step; NaN where unknown
    status: str = "finished"
    config: Config = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict)
    baseline: bool = False
    origin: str = ""  # the file or folder named on the command line
    added_options: Config = field(default_factory=dict)  # as any run of its parts' classes recorded them
    window: int = 0  # the steps that a row covers, where means from training stand for evaluations
    extended_to: int = 0  # the steps of the runs beside it, which it would have had unless it stopped early

    @cached_property
    def settings(self) -> Config:
        return experiment_settings(self.config)

    @property
    def steps(self) -> Array:
        return self.columns["step"]

    @property
    def last_step(self) -> int:
        return int(self.steps[-1]) if len(self.steps) else -1

    def has(self, column: str) -> bool:
        return bool(np.isfinite(self.columns[column]).any())

    @property
    def stopped(self) -> str | None:
        """Why it finished early, if it did."""
        return self.record.get("stopped") if self.status == "finished" and len(self.steps) else None

    @property
    def horizon(self) -> int:
        """The last step at which it has a score. To leave out those that stopped early would bias the rest."""
        return max(self.last_step, self.config["total_steps"], self.extended_to) if self.stopped else self.last_step
