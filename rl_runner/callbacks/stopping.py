"""`stop.at_return`, `stop.at_success` and `stop.patience`."""

import math
from typing import Any

from rl_runner.callbacks.base import Callback, LiveRun


class EarlyStopping(Callback):
    added_state = ("updates", "learned_at")

    def __init__(self) -> None:
        self.best, self.evaluations_since = -math.inf, 0
        self.updates, self.learned_at = 0, set[int]()

    def note_policy(self, step: int, updates: int) -> None:
        """Only one that has learned since the last uses up patience: many lanes may be evaluated between updates."""
        if updates > self.updates:
            self.updates = updates
            self.learned_at.add(step)

    def on_evaluation(self, run: LiveRun, values: dict[str, Any]) -> None:
        options, score, success = run.config["stop"], values["return_mean"], values["success_rate"]
        if options["at_return"] is not None and score >= options["at_return"]:
            run.stop(f"its return of {score:g} reached stop.at_return={options['at_return']:g}")
        if options["at_success"] is not None:
            if success is None:
                run.warn("stop.at_success has no effect so far: the task's info has had no is_success or success.")
            elif success >= options["at_success"]:
                run.stop(f"its success rate of {success:g} reached stop.at_success={options['at_success']:g}")
        if options["patience"] is not None and values["step"] in self.learned_at:
            self.evaluations_since = 0 if score > self.best else self.evaluations_since + 1
            self.best = max(self.best, score)
            if self.evaluations_since >= options["patience"]:
                run.stop(f"stop.patience={options['patience']} evaluations did not beat its return of {self.best:g}")
