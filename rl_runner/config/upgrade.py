"""Reads the config that a run saved, which may be cut short or from an earlier release."""

from copy import copy
from pathlib import Path

from rl_runner.config.declarations import added_options, option_rules
from rl_runner.config.keys import EARLIER, is_incidental
from rl_runner.config.registry import KINDS, is_builtin
from rl_runner.config.tree import Config, assign, flatten, has, lookup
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
    ours = {part: {"class": name} for part in KINDS if is_builtin(part, name := str(lookup(config, f"{part}.class")))}
    flat = later_keys(ours) | flatten(config)
    return next((key for key in option_rules(ours) if key not in flat), None)


def later_keys(config: Config, of_users: bool = True) -> Config:
    """The keys of an experiment that the first release lacked, with the values that give its behaviour."""
    general = {key: value for key, value in EARLIER.items() if not is_incidental(key)}
    return {"network.class": "auto", "network.name": "auto"} | general | added_options(config, of_users)


def filled(config: Config, values: Config) -> Config:
    """`config`, given those of the flat `values` that it lacks."""
    for key, value in values.items():
        if not has(config, key):
            assign(config, key, copy(value))
    return config


def upgraded(config: Config, of_users: bool = False) -> Config:
    """With `of_users` the config's own classes are imported, for the keys that they have added."""
    if "settled" not in config:
        if lookup(config, "env.atari") and lookup(config, "env.kwargs.obs_type") == "rgb":
            config["env"]["kwargs"]["obs_type"] = "grayscale"  # which is what the run saw
        if lookup(config, "device.graphs") is True:
            config["device"]["graphs"] = "auto"
    return filled(config, later_keys(config, of_users) | EARLIER | {"eval.envs": {}})
