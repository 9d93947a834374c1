"""Names experiments by the settings in which they differ."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from rl_runner.config.registry import SUPPORTING_KINDS
from rl_runner.config.tree import Config, show

T = TypeVar("T")
_ABSENT = object()
# Followers whose name does not end in their leader's.
_LEADERS = {
    "algo.learning_starts": "algo.warmup_steps",
    "algo.target_every": "algo.actor_every",
    "buffer.refresh_every": "algo.target_every",
    "reward.batch_size": "algo.batch_size",
}


def frozen(value: Any) -> Hashable:
    """A dictionary key under which 1 is 1.0, but neither true nor "1"."""
    if isinstance(value, dict):
        return frozenset((key, frozen(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(frozen, value))
    return (bool, value) if isinstance(value, bool) else (float, "nan") if value != value else value


def varying_keys(settings: Sequence[Config]) -> list[str]:
    """The keys that do not have one value throughout, in the configs' own order."""
    keys = dict.fromkeys(key for one in settings for key in one)
    return [key for key in keys if len({frozen(one.get(key, _ABSENT)) for one in settings}) > 1]


def _leader(key: str) -> str:
    """The key whose value this one may take unless it is set: `algo.lr` for `algo.actor_lr`."""
    section, _, name = key.rpartition(".")
    return _LEADERS.get(key, f"{section}.{name.partition('_')[2]}")


def follows(settings: Config, key: str) -> bool:
    return frozen(settings.get(_leader(key), _ABSENT)) == frozen(settings[key])


def chosen_values(settings: Config, keys: Sequence[str]) -> Config:
    """The values of `keys`, without those that merely followed another of them."""
    present = (key for key in keys if key in settings)
    return {key: settings[key] for key in present if not (_leader(key) in keys and follows(settings, key))}


def short_key(key: str) -> str:
    return key.removeprefix("algo.").removesuffix(".name") if key != "algo.name" else "algo"


def describe(values: Config) -> str:
    return " ".join(f"{short_key(key)}={rounded(value)}" for key, value in values.items())


def rounded(value: Any) -> str:
    """A search's value to three figures; for a discount and the like, three of its distance from 1."""
    if not isinstance(value, float) or not math.isfinite(value) or float(f"{value:.6g}") == value:
        return show(value)
    return f"{1 - float(f'{1 - value:.3g}') if 0.9 < value < 1 else float(f'{value:.3g}'):.12g}"


def telling_values(settings: Sequence[Config], folders: Sequence[set[str]], name_algo: bool) -> list[Config]:
    """What to put in the label of each of several distinct experiments, given the names of the folders that hold it."""
    values: list[Config] = [{} for _ in settings]
    for members in _groups(settings, ["algo.name"]):
        group = [settings[index] for index in members]
        shared = [key for key in varying_keys(group) if key.partition(".")[0] not in SUPPORTING_KINDS]
        for part in SUPPORTING_KINDS:
            key = f"{part}.name"
            differs = len({one.get(key) for one in group}) > 1
            # A folder is named after the algorithm and then the parts that are not its defaults.
            defaults = [settings[i].get(key) for i in members if settings[i]["algo.name"] in folders[i]]
            for index in members:
                name = settings[index].get(key)
                picked = any(name in folder.split("-")[1:] for folder in folders[index])
                if (differs or (name_algo and picked)) and not (name_algo and [name] == defaults[:1]):
                    values[index][key] = name
        for index in members:
            values[index] |= chosen_values(settings[index], shared)
    # A part's options are compared only among its users; the others come with the choice of part.
    for part in SUPPORTING_KINDS:
        for members in _groups(settings, ["algo.name", f"{part}.name"]):
            keys = varying_keys([settings[index] for index in members])
            for index in members:
                chosen = chosen_values(settings[index], keys)
                values[index] |= {key: value for key, value in chosen.items() if key.startswith(f"{part}.")}
    return values


def split(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _groups(settings: Sequence[Config], keys: list[str]) -> list[list[int]]:
    return split(range(len(settings)), lambda index: frozen([settings[index].get(key) for key in keys]))


def make_unique(labels: Iterable[str]) -> list[str]:
    """Labels fit for one line, numbered where two would otherwise be the same."""
    taken: dict[str, None] = {}
    for label in labels:
        stem = unique = printable(label)
        number = 1
        while unique in taken:
            number += 1
            unique = f"{stem} #{number}"
        taken[unique] = None
    return list(taken)


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)
