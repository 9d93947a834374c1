"""W&B and MLflow. A process of its own sends the rows, so that a tracker cannot slow, fail or change a run."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rl_runner.callbacks.base import Callback, LiveRun
from rl_runner.config.tree import Config
from rl_runner.errors import BadInput, missing_extra

FAILURE = "rlrun cannot send: "  # begins the sender's line with the cause
_PATIENCE_SECONDS = 60
_REMEDIES = {
    "wandb": "Run `wandb login`, or set WANDB_MODE=offline",
    "mlflow": "Check MLFLOW_TRACKING_URI (unset, the store is ./mlflow.db) and that the mlflow extra is installed",
}


def require_trackers(config: Config, local: bool = True) -> None:
    """Refuses a tracker that cannot work. Unless the run is `local`, its login and network are unknown here."""
    for name in ("tensorboard", *_REMEDIES):
        if config["log"][name] and find_spec(name) is None:
            raise missing_extra(f"log.{name}=true", name)
        if config["log"][name] and local and name in _REMEDIES:
            _try_out(name, Path.cwd(), tuple(_environment().items()))


@cache
def _try_out(name: str, folder: Path, environment: tuple[tuple[str, str], ...]) -> None:
    try:
        done = subprocess.run(
            _sender(name), input=b"", capture_output=True, cwd=folder, env=dict(environment), timeout=_PATIENCE_SECONDS
        )
    except subprocess.TimeoutExpired:
        cause = f"it gave no answer in {_PATIENCE_SECONDS} seconds"
    else:
        if not done.returncode:
            return
        cause = _cause(done.stderr) or f"it ended with status {done.returncode}"
    raise BadInput(f"log.{name}=true cannot work: {cause}.\n{_REMEDIES[name]}, or train with log.{name}=false.")


def _sender(*arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", "rl_runner.callbacks.sending", *arguments]


def _environment() -> dict[str, str]:
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


def _cause(output: bytes) -> str | None:
    found = re.search(f"{FAILURE}(.*)\n", output.decode(errors="replace"))
    return found[1].rstrip(".\r") if found else None


class Tracker(Callback):
    def __init__(self, name: str) -> None:
        self._name, self._has_failed = name, False

    def on_start(self, run: LiveRun) -> None:
        self._log = run.folder / f"{self._name}.log"
        with self._log.open("ab") as log:
            self._earlier_bytes = log.tell()
            self._process = subprocess.Popen(
                _sender(self._name, str(run.folder)),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=run.started_in,  # where a relative store is meant to be
                env=_environment(),
                start_new_session=True,  # so that it outlives Ctrl-C
            )

    def on_log(self, run: LiveRun, values: Any) -> None:
        if self._process.poll():
            self._warn_of_rest(run)
        elif not self._has_failed:
            with suppress(OSError):
                if cause := _cause(self._log.read_bytes()[self._earlier_bytes :]):
                    self._has_failed = True
                    run.warn(f"Sending to {self._name} failed: {cause}. It is tried again every minute.")

    on_evaluation = on_log

    def on_end(self, run: LiveRun, status: str) -> None:
        run.flush()
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(status.encode(), _PATIENCE_SECONDS)
        self._process.kill()
        if self._process.wait():
            self._warn_of_rest(run)

    def _warn_of_rest(self, run: LiveRun) -> None:
        command = f"python -m rl_runner.callbacks.sending {self._name} RUN < {os.devnull}"
        run.warn(f"{self._name} has not received all of this run: see {self._name}.log. To send the rest: {command}")
