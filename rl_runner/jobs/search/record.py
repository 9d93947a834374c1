"""`<out>/search-<id>.yaml`: a search's trials, from which it continues whatever its sampler would propose today."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from rl_runner.config.tree import Config
from rl_runner.config.yaml_files import dump
from rl_runner.errors import BadInput, RunFailed, naming_os_errors
from rl_runner.ground.files import read_text, write_atomically
from rl_runner.runs.folder import find_runs, refuse_newer

# Format 1 has no number, and was written only when a search ended. Format 2 pruned by the inverse percent.
_FORMAT = 3
# For overrides that are a trial of this search, its runs, and the search's file if that trial is the first valid one.
Locate = Callable[[list[str]], tuple[list[Path], Path] | None]


@dataclass
class Record:
    file: Path
    trials: list[Config] = field(default_factory=list)
    format: int = 1
    inverted: bool = False  # whether its prune_keep_percent is the share that is dropped

    def save(self, trials: list[Config], complete: bool) -> None:
        """Later trials than these are kept."""
        self.trials[: len(trials)] = trials
        best = max((t for t in self.trials if t.get("score") is not None), key=lambda t: t["score"], default=None)
        best = best and {key: list(value) if isinstance(value, list) else value for key, value in best.items()}
        with naming_os_errors(f"write to {self.file}", "Repeat the command to save it.", RunFailed):
            content = {"format": _FORMAT, "complete": complete, "best": best, "trials": self.trials}
            content |= {"prune_percent_is_inverted": True} if self.inverted else {}
            write_atomically(self.file, dump(content))


def find_record(first: list[str], file: Path, locate: Locate) -> Record:
    """`first` is the first valid trial that the sampler proposes, and `file` the name that follows from it."""
    found, listed = _read(file) if file.exists() else Record(file), set[tuple[str, ...]]()
    for other in _readable(file.parent):
        listed |= {Path(run).parts[-3:] for trial in other.trials for run in trial["runs"]}
        # Its name follows from its own first trial, which another release of Optuna may have proposed.
        start: list[str] = next((trial["overrides"] for trial in other.trials if trial["runs"]), [])
        if not found.trials and (located := locate(start)) and located[1] == other.file:
            found = other
    if found.format == 1:
        unlisted = _unlisted_trials(file.parent, len(first), listed, locate)
        if found.trials or first in unlisted:  # or else no such search has begun, and they are someone else's runs
            found.trials += [
                {"trial": n, "overrides": o, "runs": []} for n, o in enumerate(unlisted, len(found.trials))
            ]
    return found


def _unlisted_trials(out: Path, keys: int, listed: set[tuple[str, ...]], locate: Locate) -> list[list[str]]:
    """Those of a search that was killed before it wrote format 1, oldest first. A run's command ends with its trial."""
    trials = []
    for run in sorted(find_runs(out), key=lambda run: run.config_file.stat().st_mtime):
        with suppress(BadInput, ValueError):
            overrides = shlex.split(run.read_record().get("command", ""))[-keys:]
            is_new = run.path.parts[-3:] not in listed and overrides not in trials
            if is_new and (located := locate(overrides)) and run.path in located[0]:
                trials.append(overrides)
    return trials


def _readable(out: Path) -> Iterator[Record]:
    for file in sorted(out.glob("search-*.yaml")):
        with suppress(BadInput):
            yield _read(file)


def _read(file: Path) -> Record:
    try:
        content = yaml.safe_load(read_text(file))
        refuse_newer(found := content.get("format", 1), _FORMAT, file)
        for trial in content["trials"]:
            "".join(trial["overrides"] + trial["runs"]), float(trial.get("score") or 0)  # checks their types
        has_pruned = any(trial.get("pruned_at") is not None for trial in content["trials"])
        inverted = has_pruned if found == 2 else bool(content.get("prune_percent_is_inverted"))
        return Record(file, content["trials"], found, inverted)
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise BadInput(f"{file} is damaged. Remove it, and the search finds its trials from their runs.") from error
