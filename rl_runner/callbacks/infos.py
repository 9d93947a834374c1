"""`log.info`: the means of numbers that the environment reports in its steps' `info`."""

from fnmatch import fnmatchcase
from functools import cache

import numpy as np

from rl_runner.callbacks.base import Callback, LiveRun
from rl_runner.envs.batch import Round


@cache
def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*")


class InfoMeans(Callback):
    def __init__(self) -> None:
        self.totals: dict[str, tuple[float, int]] = {}
        self.matched: set[str] = set()

    def on_step(self, run: LiveRun, step: Round) -> None:
        for name, column in step.info.items():
            patterns = [pattern for pattern in run.config["log"]["info"] if _matches(name, pattern)]
            if patterns and len(given := column[np.isfinite(column)]):
                total, count = self.totals.get(name, (0.0, 0))
                self.totals[name] = total + float(given.sum()), count + len(given)
                self.matched.update(patterns)

    def on_log(self, run: LiveRun, values: dict[str, float]) -> None:
        run.log(**{f"info/{name}": total / count for name, (total, count) in self.totals.items()})
        self.totals = {}

    def on_end(self, run: LiveRun, status: str) -> None:
        if status == "finished" and run.step:
            self.on_log(run, {})
            for pattern in sorted(set(run.config["log"]["info"]) - self.matched):
                run.warn(f"No step's info had a number named {pattern}, which log.info asks for.")
