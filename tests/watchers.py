"""Callbacks for the tests."""

import os

import numpy as np

from rl_runner import Callback


class Tally(Callback):
    def __init__(self, stop_after=None):
        self._stop_after, self.episodes, self.events = stop_after, 0, []

    def on_episode(self, run, values):
        self.episodes += 1
        if self.episodes == self._stop_after:
            run.stop("enough episodes")

    def on_log(self, run, values):
        run.log(episodes=self.episodes, updates=run.algorithm.updates)

    def on_evaluation(self, run, values):
        self.events.append(values["step"])

    def on_end(self, run, status):
        (run.folder / "events.txt").write_text(f"{status} {run.resumed} {self.events}")


class Fragile(Callback):
    def on_evaluation(self, run, values):
        if run.step == 40 and os.environ.get("TOY_FAULTS"):
            raise ValueError("no luck")


class Misspelt(Callback):
    def on_update(self, run):
        pass


class Late(Callback):
    def on_start(self, run):
        self.rng = np.random.default_rng(run.config["seed"])

    def on_log(self, run, values):
        run.log(drawn=self.rng.random())
