"""Sends a run's rows to a tracker until standard input ends, or without RUN only tries the tracker.

Usage: python -m rl_runner.callbacks.sending wandb|mlflow [RUN]
"""

import json
import os
import re
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from filelock import FileLock

from rl_runner.callbacks.rows import NewRows, Point
from rl_runner.callbacks.trackers import FAILURE
from rl_runner.config.tree import flatten, show
from rl_runner.ground.files import write_atomically
from rl_runner.runs.folder import RunFolder

_SECONDS_BETWEEN = 10


def _experiment(run: RunFolder) -> str:
    return "/".join(run.path.parts[-3:-1])


class _WandB:
    @staticmethod
    def try_out() -> None:
        import wandb

        wandb.login(verify=True)  # does nothing in offline mode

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
    @staticmethod
    def try_out() -> None:
        import mlflow

        database = _database(mlflow.get_tracking_uri())
        if database is None or database.exists():
            mlflow.MlflowClient().search_experiments(max_results=1)
        if database is not None:  # opening a new one would write it, which a dry run must not
            import_module("alembic")
            nearest = next(path for path in (database, *database.parents) if path.exists())
            if not os.access(nearest, os.W_OK) or (nearest != database and not nearest.is_dir()):
                raise PermissionError(f"{database} cannot be written")

    def __init__(self, run: RunFolder, known_id: str | None) -> None:
        import mlflow

        self._mlflow, config = mlflow, run.read_config()
        database = _database(mlflow.get_tracking_uri())
        # The jobs of a sweep would all create its tables at once, and leave it broken.
        with FileLock(f"{database}.lock") if database else nullcontext():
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


def _database(uri: str) -> Path | None:
    """The file of an SQLite store, which is MLflow's default."""
    found = re.match(r"sqlite:///([^?]+)", uri)
    return Path(unquote(found[1])).absolute() if found else None


def _mlflow_name(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name)


_TRACKERS: dict[str, type[_WandB | _MLflow]] = {"wandb": _WandB, "mlflow": _MLflow}


class _Sender:
    """What has arrived is noted in the run's folder, so a resumed run goes on in the same tracked one."""

    def __init__(self, name: str, run: RunFolder) -> None:
        self._kind, self._run, self._file = _TRACKERS[name], run, run.path / f"{name}.json"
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


def _follow(name: str, run: RunFolder) -> None:
    sender, ending = _Sender(name, run), ThreadPoolExecutor(1).submit(sys.stdin.read)
    while not wait([ending], _SECONDS_BETWEEN if sender.tracker else 1).done:
        try:
            sender.send()
        except Exception as error:  # it may be back later
            _report(error)
            wait([ending], 6 * _SECONDS_BETWEEN)
    sender.send()
    sender.tracker.finish(ending.result() or run.status())


def _report(error: Exception) -> None:
    print(f"{FAILURE}{' '.join(str(error).split())[:600] or type(error).__name__}", file=sys.stderr, flush=True)


def main(name: str, folder: str | None = None) -> None:
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")  # its own would hide a failure for minutes
    try:
        _follow(name, RunFolder(Path(folder).absolute())) if folder else _TRACKERS[name].try_out()
    except Exception as error:
        _report(error)
        raise


if __name__ == "__main__":
    main(*sys.argv[1:])
