"""Reads configs that earlier releases saved."""

from __future__ import annotations

from typing import Any

from rl_runner.config.tree import Config, assign, flatten, lookup

# Each key added since the first release: the value that gives the behaviour from before it existed, and the
# classes of its part that have it (none named: all). Without an entry, old runs would count as another experiment.
LATER_KEYS: dict[str, tuple[Any, tuple[str, ...]]] = {}


def upgraded(config: Config) -> Config:
    for key, (old_behaviour, classes) in LATER_KEYS.items():
        applies = not classes or lookup(config, f"{key.partition('.')[0]}.class") in classes
        if applies and key not in flatten(config):
            assign(config, key, old_behaviour)
    return config
