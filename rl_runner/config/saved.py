"""Reads the config that a run saved, and notices one that is cut short."""

from pathlib import Path

from rl_runner.config.declarations import option_rules
from rl_runner.config.registry import KINDS, is_builtin
from rl_runner.config.tree import Config, flatten, lookup
from rl_runner.config.upgrade import later_keys
from rl_runner.config.yaml_files import read_standard
from rl_runner.errors import BadInput

REMEDY = "Copy the file again from where it came, or redo the run with resume=false."


def read_saved(file: Path) -> Config:
    try:
        config, marks_its_end = read_standard(file)
    except BadInput as error:
        raise BadInput(f"{error} {REMEDY}") from error
    if missing := _missing_key(config, marks_its_end):
        raise BadInput(f"{file} has no {missing}: it is cut short, or not a run's config. {REMEDY}")
    return config


def _missing_key(config: Config, marks_its_end: bool) -> str | None:
    """Shows a cut in a config from before they marked their end."""
    for key in ("env.id", "algo.name"):
        if not isinstance(lookup(config, key), str):
            return key
    # A cut file keeps its opening sections; one without them was put together by hand.
    if "checkpoint" not in config or marks_its_end:
        return None
    flat = later_keys(config, of_users=False) | flatten(config)
    ours = {part: {"class": name} for part in KINDS if is_builtin(part, name := str(flat.get(f"{part}.class")))}
    return next((key for key in option_rules(ours) if key not in flat), None)
