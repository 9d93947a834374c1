"""`eval.envs`: further environments to evaluate on, each named and given by how it differs from `env`."""

import re
from collections.abc import Callable
from typing import Any

from rl_runner.config import schema
from rl_runner.config.layers import Layer
from rl_runner.config.tree import Config, merge, show
from rl_runner.errors import BadInput

# The keys of `env` that an evaluation does not read, and why.
_TRAINING_ONLY = {
    **dict.fromkeys(("normalize_obs", "standardize"), "the policy carries its own normalisation. Drop it"),
    **dict.fromkeys(("actor_sees", "critic_sees"), "the policy was built for its own keys. Drop it"),
    **dict.fromkeys(("count", "vector", "stagger", "parallel", "timeout_seconds"), "it belongs to training"),
    "check_goals": "it belongs to training",
    "train_wrappers": "those apply in training only. Use env.wrappers",
}
_AS_IN_TRAINING = {*_TRAINING_ONLY, "own_startup", "clears_on_seed"}


def by_name(config: Config, section_named: Callable[[str], Config]) -> Config:
    """From any way to write it. `section_named` gives what `env=NAME` would set."""
    given: Any = config["eval"]["envs"]
    if not isinstance(given, dict):
        names = given if isinstance(given, list) else [given] * (given is not None)
        given = {re.sub(r"[^\w.-]", "_", str(name)).replace(".", "_"): name for name in names}
    envs = {}
    for name, entry in given.items():
        if isinstance(entry, str):
            entry = {key: value for key, value in section_named(entry).items() if key not in _AS_IN_TRAINING}
        if not (re.fullmatch(r"\w[\w-]*", str(name)) and isinstance(entry, dict) and entry):
            raise BadInput(
                f"eval.envs.{name} is {show(entry)}. Give each a plain name and an id, or the keys of env that differ, "
                "as in eval.envs.heavy.kwargs.g=15."
            )
        if idle := sorted(entry.keys() & _AS_IN_TRAINING):
            raise BadInput(f"eval.envs.{name}.{idle[0]} would have no effect: it belongs to training.")
        schema.check_keys(Layer(f"eval.envs.{name}", {"env": entry}), config)
        checked = schema.check_values(merge(config, {"env": entry}), {})["env"]
        envs[str(name)] = {key: entry[key] if key == "kwargs" else checked[key] for key in entry}
    return envs


def refuse_training_changes(saved: Config, config: Config) -> None:
    for key, reason in _TRAINING_ONLY.items():
        sizes_the_batch = key == "count" and saved["eval"]["at_once"] == "batch"
        if config["env"][key] != saved["env"][key] and not sizes_the_batch:
            raise BadInput(f"env.{key} would have no effect: {reason}.")


def evaluated_configs(config: Config) -> dict[str, Config]:
    """The whole config with each as its `env`. Another id does not inherit `env.kwargs`."""
    found, own = {}, config["env"]
    for name, entry in config["eval"]["envs"].items():
        inherited = own if entry.get("id", own["id"]) == own["id"] else own | {"kwargs": {}}
        found[name] = config | {"env": merge(inherited, entry), "eval": config["eval"] | {"fixed_level": True}}
    return found
