"""Reads configs that earlier releases saved."""

from copy import copy

from rl_runner.config.declarations import added_options
from rl_runner.config.tree import Config, assign, lookup

# Each general key added since the first release, with the value that gives the behaviour from before it existed.
# Without an entry, old runs would count as another experiment. Parts declare theirs in `added_options`.
LATER_KEYS: Config = {
    "network.class": "auto",
    "network.name": "auto",
    "eval.on": "copy",
    "eval.success": "last",
    "device.precision": "float32",
    "demos.rescale_actions": False,
    **dict.fromkeys(("demos.zero_rows", "demos.ends")),
    "eval.epsilon": 0.0,
    "callbacks": [],
    **dict.fromkeys(("stop.at_return", "stop.at_success", "stop.patience", "init.sha256")),
    **dict.fromkeys(("init.buffer", "init.paired"), False),
    **dict.fromkeys(("env.frame_stack", "env.action_repeat", "env.count"), 1),
    **dict.fromkeys(("env.channels", "env.atari", "env.action_bounds", "env.actor_sees", "env.critic_sees")),
    "env.pixels": False,
    "env.pixel_size": 84,
    "env.action_mask": "none",
    **dict.fromkeys(("env.mission", "env.own_startup", "env.clears_on_seed"), False),
    "env.standardize": [],
    "env.vector": "copies",
    "eval.actions": "greedy",
}

# The same for keys that are no part of an experiment's identity.
LATER_INCIDENTAL_KEYS: Config = {
    "env.parallel": False,
    "env.timeout_seconds": 300.0,
    "log.wandb": False,
    "log.mlflow": False,
    "stop.after_minutes": None,
    "init.from": None,
    "eval.envs": {},
    "eval.first_episodes": None,
    "log.info": [],
    "eval.at_once": 1,
    "eval.cut": "scored",
    "env.check_goals": False,
    "settled": True,
}

_ABSENT = object()


def later_keys(config: Config, of_users: bool = True) -> Config:
    return LATER_KEYS | added_options(config, of_users)


def filled(config: Config, values: Config) -> Config:
    """`config`, given those of the flat `values` that it lacks."""
    for key, value in values.items():
        if lookup(config, key, _ABSENT) is _ABSENT:
            assign(config, key, copy(value))
    return config


def upgraded(config: Config, of_users: bool = False) -> Config:
    """With `of_users` the config's own classes are imported, for the keys that they have added."""
    if "settled" not in config:
        if lookup(config, "env.atari") and lookup(config, "env.kwargs.obs_type") == "rgb":
            config["env"]["kwargs"]["obs_type"] = "grayscale"  # which is what the run saw
        if lookup(config, "device.graphs") is True:
            config["device"]["graphs"] = "auto"
    return filled(config, later_keys(config, of_users) | LATER_INCIDENTAL_KEYS)
