"""Which runs a search has pruned. Its file alone knows: a run is only told to stop, and may never have begun."""

from functools import lru_cache
from pathlib import Path, PureWindowsPath

import yaml

from rl_runner.errors import BadInput
from rl_runner.ground.files import read_text


def was_pruned(run: Path) -> bool:
    *out, env, experiment, seed = "/", "/", *run.resolve().parts
    searches = (file for file in Path(*out).glob("search-*.yaml") if file.is_file())
    return any((env, experiment, seed) in _pruned_runs(file, file.stat().st_mtime_ns) for file in searches)


@lru_cache(64)
def _pruned_runs(search: Path, modified: int) -> set[tuple[str, ...]]:
    try:
        trials = yaml.safe_load(read_text(search))["trials"]
        runs = (run for trial in trials if trial.get("pruned_at") is not None for run in trial["runs"])
        return {PureWindowsPath(run).parts[-3:] for run in runs}  # which takes both kinds of slash
    except (BadInput, yaml.YAMLError, AttributeError, KeyError, TypeError):  # repeating the search names the damage
        return set()
