"""A config is a list of layers, each a file or an override, from the weakest to the strongest."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rl_runner.config.tree import Config, flatten, has, lookup, merge, remove, show
from rl_runner.errors import BadInput

COMMAND_LINE = "the command line"
_INTO_A_LIST = re.compile(r"eval\.envs(?=\.)|.*?(?=\.-?\d+(\.|$))")  # the part of a key before a name or an index
_REFERENCE = re.compile(r"\$\{(?:oc\.select:)?(\.*)([\w.]+)[,}]")


@dataclass(frozen=True)
class Layer:
    source: str
    values: Config  # placed at the config's root
    defaults: list[Any] | None = None
    packaged: bool = True
    removes: str | None = None  # the key of a `~` override
    option: str = ""  # what selects it, such as `algo/td3`

    @cached_property
    def flat(self) -> Config:
        return flatten(self.values)

    @property
    def is_complete(self) -> bool:
        """True for a run's saved config.yaml, which stands without any group file."""
        return self.defaults is None and all(lookup(self.values, f"{part}.class") for part in ("algo", "buffer"))


def merged(layers: Iterable[Layer]) -> Config:
    tree: Config = {}
    for layer in layers:
        for into in filter(None, map(_INTO_A_LIST.match, layer.flat if layer.source == COMMAND_LINE else ())):
            if (whole := lookup(tree, into[0])) and isinstance(whole, list | str):
                raise BadInput(f"{into.string} would replace all of {into[0]}={show(whole)}. Give it all in one value.")
        tree = merge(tree, layer.values)
        if layer.removes:
            if not has(tree, layer.removes):
                raise BadInput(f"Cannot remove {layer.removes}: it is not set.")
            remove(tree, layer.removes)
    return tree


def settings(layers: Iterable[Layer]) -> Config:
    """The last value that each dotted key is given."""
    return {key: value for layer in layers for key, value in layer.flat.items()}


def sources(layers: Iterable[Layer]) -> dict[str, str]:
    """Where that value is from."""
    return {key: layer.source for layer in layers for key in layer.flat}


def with_followers(keys: Iterable[str], flat: Config) -> list[str]:
    """Also the keys whose values refer to these, as actor_lr follows lr."""
    found = list(keys)
    leaders = {key: _leaders(key, value) for key, value in flat.items()} if found else {}
    for leader in found:
        found += [key for key in flat if leader in leaders[key] and key not in found]
    return found


def _leaders(key: str, value: object) -> list[str]:
    """Each leading dot goes up one level."""
    found = _REFERENCE.findall(str(value))
    return [".".join([*key.split(".")[: -len(dots)], name]) if dots else name for dots, name in found]
