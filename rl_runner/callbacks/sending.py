"""Sends a run's rows to a tracker until standard input ends. Usage: python -m ... wandb|mlflow RUN"""

from __future__ import annotations

import json
import os
import re
import sys
import time
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import groupby
from pathlib import Path
from typing import Any

from rl_runner.callbacks.rows import NewRows, Point
from rl_runner.config.tree import flatten, show
from rl_runner.files import write_atomically
from rl_runner.runs.folder import RunFolder

_SECONDS_BETWEEN = 10


def _experiment(run: RunFolder) -> str:
    return "/".join(run.path.parts[-3:-1])


class _WandB:
    def __init__(self, run: RunFolder, known_id: str | None) -> None:
        import wandb

        self.id = known_id or uuid.uuid4().hex
        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "rlrun"),
            dir=os.environ.get("WANDB_DIR", run.path),
            id=self.id,
            resume="allow",
            group=_experiment(run),
            name=f"{run.path.parent.name}/{run.path.name}",
        )
        self._run.config.update(run.read_config(), allow_val_change=True)
        self._run.define_metric("*", step_metric="step")  # W&B's own step may never go back

    def send(self, points: list[Point]) -> None:
        for step, group in groupby(points, lambda point: point[2]):
            self._run.log({"step": step} | {tag: value for tag, value, _ in group})

    def finish(self, status: str) -> None:
        self._run.finish(exit_code=int(status != "finished"))


class _MLflow:
    def __init__(self, run: RunFolder, known_id: str | None) -> None:
        import mlflow

        self._mlflow, config = mlflow, run.read_config()
        mlflow.set_experiment(_experiment(run))
        self.id = mlflow.start_run(run_id=known_id, run_name=run.path.name).info.run_id
        settings = {_mlflow_name(key): show(value) for key, value in flatten(config).items()}
        # A parameter can never change, and these can between two parts of a run.
        known = mlflow.get_run(self.id).data.params
        mlflow.log_params({key: value for key, value in settings.items() if key not in known})
        mlflow.set_tags({key: value for key, value in settings.items() if known.get(key, value) != value})

    def send(self, points: list[Point]) -> None:
        now, metric = int(time.time() * 1000), self._mlflow.entities.Metric
        metrics = [metric(_mlflow_name(tag), value, now, step) for tag, value, step in points]
        self._mlflow.MlflowClient().log_batch(self.id, metrics)

    def finish(self, status: str) -> None:
        self._mlflow.end_run({"finished": "FINISHED", "failed": "FAILED"}.get(status, "KILLED"))


def _mlflow_name(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name)


class _Sender:
    """What has arrived is noted in the run's folder, so a resumed run goes on in the same tracked one."""

    def __init__(self, name: str, run: RunFolder) -> None:
        self._kind, self._run, self._file = {"wandb": _WandB, "mlflow": _MLflow}[name], run, run.path / f"{name}.json"
        self._noted: Any = json.loads(self._file.read_bytes()) if self._file.exists() else {"id": None, "rows": [0, -1]}
        self._rows, self._unsent = NewRows(run, tuple(self._noted["rows"])), list[Point]()
        self.tracker: Any = None

    def send(self) -> None:
        if self.tracker is None:
            self.tracker = self._kind(self._run, self._noted["id"])
            self._note(id=self.tracker.id)
        self._unsent += self._rows.take()
        self.tracker.send(self._unsent)
        self._unsent = []
        self._note(rows=self._rows.seen)

    def _note(self, **facts: Any) -> None:
        self._noted |= facts
        write_atomically(self._file, json.dumps(self._noted))


def main(name: str, folder: str) -> None:
    sender = _Sender(name, run := RunFolder(Path(folder).absolute()))
    ending = ThreadPoolExecutor(1).submit(sys.stdin.read)
    while not wait([ending], _SECONDS_BETWEEN if sender.tracker else 1).done:
        try:
            sender.send()
        except Exception:  # it may be back later
            traceback.print_exc(limit=0)
            wait([ending], 6 * _SECONDS_BETWEEN)
    sender.send()
    sender.tracker.finish(ending.result() or run.status())


if __name__ == "__main__":
    main(*sys.argv[1:])
