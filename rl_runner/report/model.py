"""What a report is made from: the seeds of one experiment on one task."""

from dataclasses import dataclass, field
from typing import Any

from rl_runner.config.tree import Config, lookup
from rl_runner.report.labels import split
from rl_runner.runs.model import Run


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
    own_label: str = ""  # before a style replaced it
    look: Config = field(default_factory=dict)  # what the style sets

    @property
    def baseline(self) -> bool:
        return self.runs[0].baseline

    @property
    def settings(self) -> Config:
        return self.runs[0].settings

    @property
    def title(self) -> str:
        return f"{self.env}, {self.experiment}"

    @property
    def offline_steps(self) -> float:
        return float(str(lookup(self.runs[0].config, "algo.offline_steps") or 0).replace("all", "inf"))


def tuned_values(runs: list[Run]) -> dict[str, Any]:
    """What tuned files replaced in an experiment. A seed that has not started does not know yet."""
    return max((run.record.get("tuned") or {} for run in runs), key=len)


def by_panel(all_series: list[Series]) -> dict[str, list[Series]]:
    return {panel[0].panel: panel for panel in split(all_series, lambda series: series.panel)}
