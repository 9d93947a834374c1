"""The files of one run. docs/results-format.md describes them."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from rl_runner.config.tree import Config, lookup
from rl_runner.config.upgrade import REMEDY, read_saved, upgraded
from rl_runner.config.yaml_files import dump_saved
from rl_runner.errors import BadInput
from rl_runner.ground.files import patiently, walk, write_atomically
from rl_runner.runs.evaluations import Columns, read_evaluations
from rl_runner.runs.heartbeat import is_beating, look
from rl_runner.runs.pruning import was_pruned

RUN_FORMAT = 1
_RUN_NAME = re.compile(r"seed_(\d+)")


def refuse_newer(found: int, known: int, path: Path) -> None:
    if found > known:
        raise BadInput(f"{path} has format {found}, and this rlrun reads up to {known}. Upgrade rlrun.")


def _inside(name: str) -> Path:
    """A property that gives a path in the run's folder."""
    return cast(Path, property(lambda run: run.path / name))


@dataclass(frozen=True)
class RunFolder:
    """`<out>/<env>/<experiment>/seed_<n>`."""

    path: Path

    config_file = _inside("config.yaml")
    record_file = _inside("run.json")
    eval_file = _inside("eval.csv")
    train_file = _inside("train.csv")
    log_file = _inside("log.txt")
    heartbeat_file = _inside("heartbeat.json")
    checkpoint_folder = _inside("checkpoint")

    @property
    def seed(self) -> int:
        return int(self.path.name.removeprefix("seed_"))

    @property
    def curve_file(self) -> Path:
        return self.path.parent / f"{self.seed}.txt"

    def policy_file(self, which: str) -> Path:
        return self.path / f"policy_{which}.pt"

    def read_config(self) -> Config:
        return upgraded(read_saved(self.config_file))

    def write_config(self, config: Config) -> None:
        write_atomically(self.config_file, dump_saved(config))

    def misnamed(self, config: Config) -> str | None:
        """Says so if the folder was copied or renamed from another seed's."""
        if config.get("seed", self.seed) == self.seed:
            return None
        return f"{self.path} holds a run of seed {config['seed']}, so it is not seed {self.seed}."

    def read_record(self) -> dict[str, Any]:
        """The content of run.json; empty for a run that has not started."""
        try:
            record = json.loads(patiently(self.record_file.read_bytes))
            found = int(record["format"])
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise BadInput(f"Cannot read {self.record_file}: {error.strerror}.") from error
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise BadInput(f"{self.record_file} is cut short or damaged. {REMEDY}") from error
        refuse_newer(found, RUN_FORMAT, self.record_file)
        return dict(record)

    def write_record(self, record: dict[str, Any]) -> None:
        write_atomically(self.record_file, json.dumps({"format": RUN_FORMAT, **record}, indent=2) + "\n")

    def has_started(self) -> bool:
        """False for a job of a sweep that is still waiting for its turn."""
        return self.log_file.exists() or self.eval_file.exists()

    def status(self) -> str:
        """pending, running, finished, interrupted, pruned or failed. A killed run counts as interrupted."""
        if is_beating(self.heartbeat_file):
            return "running"
        status = self.read_record().get("status", "pending")
        if status in ("interrupted", "running") and was_pruned(self.path):
            return "pruned"
        if status == "interrupted" and not self.has_started():
            return "pending"
        return "interrupted" if status == "running" else str(status)

    def evaluations(self) -> Columns:
        """Raises BadInput for a file that is damaged, or that ends before its finished run did."""
        record = self.read_record()
        finished = record.get("status") == "finished"
        end = record.get("step", -1) if finished else -1
        columns = read_evaluations(self.eval_file, finished)
        last = max(columns["step"], default=-1)
        if last < end and lookup(self.read_config(), "eval.episodes") != 0:
            found = f"its last whole row is at step {last:,.0f}" if last >= 0 else "it has no whole row"
            raise BadInput(f"{self.eval_file} is cut short: {found}, but the run finished at {end:,}. {REMEDY}")
        return columns

    def last_evaluation(self) -> dict[str, float] | None:
        """None if there is none, or none that can be believed."""
        try:
            row = {name: column[-1] for name, column in self.evaluations().items()}
        except (BadInput, IndexError):
            return None
        return {name: value for name, value in row.items() if name == "return_mean" or not math.isnan(value)}


def records_in(experiment: Path, aside_too: bool = False) -> Iterator[tuple[RunFolder, dict[str, Any]]]:
    """Its seeds, each with its record, unless that cannot be read."""
    for path in sorted(experiment.glob("seed_*")):
        with suppress(BadInput):
            if aside_too or _RUN_NAME.fullmatch(path.name):
                yield RunFolder(path), RunFolder(path).read_record()


def result_folders(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """The folders at or below `root`, with their files: none inside a run, and none that was set aside."""
    for folder, children, files in walk(root):
        # A link of any name may lead to a run.
        if "config.yaml" in files and not _RUN_NAME.fullmatch(folder.name) and _is_run(folder.resolve(), files):
            folder = folder.resolve()
        children[:] = [] if _is_run(folder, files) else [name for name in children if ".replaced-" not in name]
        yield folder, files


def _is_run(folder: Path, files: list[str]) -> bool:
    return bool(_RUN_NAME.fullmatch(folder.name)) and "config.yaml" in files


def find_runs(root: Path) -> list[RunFolder]:
    """Every run at or below `root` once, without those that `resume=false` moved aside."""
    if root.name in ("", ".."):
        root = root.resolve()
    runs: dict[Path, RunFolder] = {}
    for folder, files in result_folders(root):
        if _is_run(folder, files):
            real = folder.resolve()
            if real not in runs or links_on_the_way(folder) < links_on_the_way(runs[real].path):
                runs[real] = RunFolder(folder)
                look(runs[real].heartbeat_file)
    return sorted(runs.values(), key=lambda run: (run.path.parent, run.seed))


def links_on_the_way(path: Path) -> int:
    return sum(step.is_symlink() for step in (path, *path.parents))


def broken_links(root: Path) -> list[str]:
    """A sentence for each, since runs may lie behind it on a disk that is not mounted."""
    paths = (folder / name for folder, files in result_folders(root) if not _is_run(folder, files) for name in files)
    broken = (path for path in paths if path.is_symlink() and not path.exists())
    return [f"{path} links to {path.readlink()}, which is not there. Any runs in it are left out." for path in broken]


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
