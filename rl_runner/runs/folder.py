"""The files of one run. docs/results-format.md describes them."""

from __future__ import annotations

import csv
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from rl_runner.config.tree import Config
from rl_runner.config.upgrade import upgraded
from rl_runner.errors import BadInput
from rl_runner.files import write_atomically
from rl_runner.runs.heartbeat import is_beating

RUN_FORMAT = 1
EVAL_COLUMNS = ("step", "return_mean", "return_std", "length_mean", "success_rate", "wall_time")
_RUN_NAME = re.compile(r"seed_(\d+)")
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def refuse_newer(found: int, known: int, path: Path) -> None:
    if found > known:
        raise BadInput(f"{path} has format {found}, and this rlrun reads up to {known}. Upgrade rlrun.")


@dataclass(frozen=True)
class RunFolder:
    """`<out>/<env>/<experiment>/seed_<n>`."""

    path: Path

    @property
    def seed(self) -> int:
        return int(self.path.name.removeprefix("seed_"))

    @property
    def config_file(self) -> Path:
        return self.path / "config.yaml"

    @property
    def record_file(self) -> Path:
        return self.path / "run.json"

    @property
    def eval_file(self) -> Path:
        return self.path / "eval.csv"

    @property
    def train_file(self) -> Path:
        return self.path / "train.csv"

    @property
    def curve_file(self) -> Path:
        return self.path.parent / f"{self.seed}.txt"

    @property
    def log_file(self) -> Path:
        return self.path / "log.txt"

    @property
    def heartbeat_file(self) -> Path:
        return self.path / "heartbeat.json"

    @property
    def checkpoint_folder(self) -> Path:
        return self.path / "checkpoint"

    def policy_file(self, which: str) -> Path:
        return self.path / f"policy_{which}.pt"

    def read_config(self) -> Config:
        try:
            config = yaml.load(self.config_file.read_bytes(), _Loader)
        except (OSError, yaml.YAMLError) as error:
            raise BadInput(f"Cannot read {self.config_file}: {error}") from error
        if not isinstance(config, dict) or not {"algo", "env"} <= config.keys():
            raise BadInput(f"{self.config_file} is not the config of a run.")
        return upgraded(config)

    def write_config(self, config: Config) -> None:
        write_atomically(self.config_file, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def read_record(self) -> dict[str, Any]:
        """The content of run.json; empty for a run that has not started."""
        try:
            record = json.loads(self.record_file.read_bytes())
            found = int(record["format"])
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise BadInput(f"Cannot read {self.record_file}: {error!r}") from error
        refuse_newer(found, RUN_FORMAT, self.record_file)
        return dict(record)

    def write_record(self, record: dict[str, Any]) -> None:
        write_atomically(self.record_file, json.dumps({"format": RUN_FORMAT, **record}, indent=2) + "\n")

    def has_started(self) -> bool:
        """False for a job of a sweep that is still waiting for its turn."""
        return self.log_file.exists() or self.eval_file.exists()

    def status(self) -> str:
        """pending, running, finished, interrupted or failed. A killed run counts as interrupted."""
        if is_beating(self.heartbeat_file):
            return "running"
        status = self.read_record().get("status", "pending")
        if status == "interrupted" and not self.has_started():
            return "pending"
        return "interrupted" if status == "running" else str(status)

    def last_evaluation(self) -> dict[str, float] | None:
        try:
            rows = list(csv.DictReader(self.eval_file.read_text(encoding="utf-8-sig").splitlines()))
            return {key: float(value) for key, value in rows[-1].items() if value}
        except (OSError, IndexError, TypeError, ValueError):
            return None


def find_runs(root: Path) -> list[RunFolder]:
    """Every run at or below `root`, without those that `resume=false` moved aside."""
    if root.name in ("", ".."):
        root = root.resolve()
    runs = []
    for folder, children, files in os.walk(root):
        if _RUN_NAME.fullmatch(Path(folder).name) and "config.yaml" in files:
            runs.append(RunFolder(Path(folder)))
            children.clear()
        # Hidden folders hold launcher logs and claims in the making; `seed_0.replaced-1` is a run set aside.
        children[:] = [name for name in children if not name.startswith(".") and ".replaced-" not in name]
    return sorted(runs, key=lambda run: (run.path.parent, run.seed))


def single_run(path: Path) -> RunFolder:
    """The one run that `path` is or holds."""
    if (path / "config.yaml").is_file() and (path / "run.json").is_file():
        return RunFolder(path)
    runs = find_runs(path)
    if len(runs) > 1:
        raise BadInput(f"{path} holds {len(runs)} runs. Name one, such as {runs[0].path}.")
    if not runs:
        raise BadInput(f"There is no run at {path}. A run is a folder such as outputs/Hopper-v4/td3/seed_0.")
    return runs[0]


def require_runs(root: Path) -> list[RunFolder]:
    if runs := find_runs(root):
        return runs
    problem = "holds no runs" if root.is_dir() else "is not a folder"
    raise BadInput(f"{root} {problem}. Name the folder that out= pointed to (by default, outputs).")
