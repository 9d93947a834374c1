"""What makes two runs seeds of one experiment."""

from typing import Any

from rl_runner.config.keys import is_incidental
from rl_runner.config.tree import Config, distinct_leaves, flatten
from rl_runner.config.upgrade import later_keys


def experiment_settings(config: Config) -> Config:
    """The flat settings that identify a run's experiment."""
    return {key: value for key, value in distinct_leaves(config).items() if not is_incidental(key)}


def lasting_settings(config: Config) -> Config:
    """The same without later keys that keep the earlier behaviour, so that a digest outlives releases."""
    later = later_keys(config)
    settings = ((key, value) for key, value in flatten(config).items() if not is_incidental(key))
    return {key: value for key, value in settings if key not in later or not same_value(value, later[key])}


def same_value(first: Any, second: Any) -> bool:
    """Equality of typed values: 1 is 1.0, but neither true nor "1"."""
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same_value, first, second))
    if isinstance(first, dict) and isinstance(second, dict):
        return not differing_keys(first, second)
    both_nan = first != first and second != second
    return both_nan or (isinstance(first, bool) == isinstance(second, bool) and bool(first == second))


def differing_keys(first: Config, second: Config) -> list[str]:
    keys = first.keys() | second.keys()
    shared = first.keys() & second.keys()
    return sorted((key for key in keys if key not in shared or not same_value(first[key], second[key])), key=str)
