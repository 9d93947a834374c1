"""W&B and MLflow. A process of its own sends the rows, so that a tracker cannot slow, fail or change a run."""

from __future__ import annotations

import os
import subprocess
import sys
from contextlib import suppress
from typing import Any

from rl_runner.callbacks.base import Callback, Run

_SECONDS_TO_FINISH = 60


class Tracker(Callback):
    def __init__(self, name: str) -> None:
        self._name = name

    def on_start(self, run: Run) -> None:
        with (run.folder / f"{self._name}.log").open("a") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "rl_runner.callbacks.sending", self._name, str(run.folder)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=run.started_in,  # where a relative store is meant to be
                env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                start_new_session=True,  # so that it outlives Ctrl-C
            )

    def on_log(self, run: Run, values: Any) -> None:
        if self._process.poll():
            self._warn(run)

    def on_end(self, run: Run, status: str) -> None:
        run.flush()
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(status.encode(), _SECONDS_TO_FINISH)
        self._process.kill()
        if self._process.wait():
            self._warn(run)

    def _warn(self, run: Run) -> None:
        command = f"python -m rl_runner.callbacks.sending {self._name} RUN < {os.devnull}"
        run.warn(f"{self._name} has not received all of this run: see {self._name}.log. To send the rest: {command}")
