"""Resolves `${...}`. OmegaConf works a reference out anew at each use, so a few lines could take hours."""

import re
from collections.abc import Callable
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rl_runner.config.tree import Config
from rl_runner.errors import BadInput

MOST_REFERENCES, MOST_WAITING, MOST_CHARACTERS = 200, 16, 10_000
_TOO_LONG = f"repeat more than {MOST_CHARACTERS:,} characters"
_LONG_LIST = 100  # OmegaConf is slow to build one, so it gets it only if something refers to it
_NOT_HERE = {
    "now": "A run is found again by its settings, so a time in them would stop it from resuming. "
    "For a dated folder let the shell write the date: out=outputs/$(date +%F).",
    "hydra": "Refer to the config's own keys, such as ${algo.name}, ${env.id} or ${seed}; "
    "the current folder is ${oc.env:PWD}.",
}
Place = tuple[Any, ...]  # the keys and indices that lead to a value


def _env_count(root: Any) -> int:
    count = root.env.count
    return int(count) if isinstance(count, int | float) and 1 <= count <= 2**31 else 1  # its rule refuses any other


# conf/algo/ppo.yaml explains the first two. `${whole_rounds:N}` rounds N up to a multiple of the count.
_RESOLVERS: dict[str, Any] = {
    "for_envs": lambda least, each, *, _root_: max(least, int(each * _env_count(_root_))),
    "from_envs": lambda count, below, above, *, _root_: below if _env_count(_root_) < count else above,
    "whole_rounds": lambda steps, *, _root_: steps + -steps % _env_count(_root_),
}


def interpolated(tree: Config) -> Config:
    resolution = _Resolution(tree)
    return dict(_mapped(tree, lambda at, value: resolution.value(at) if isinstance(value, str) else deepcopy(value)))


def escaped(value: Any) -> Any:
    """For what is resolved already, so that a `${` in it stays text."""
    return _mapped(value, lambda _, text: re.sub(r"(\\*)\$\{", r"\1\1\\${", text) if isinstance(text, str) else text)


def _mapped(value: Any, change: Callable[[Place, Any], Any], at: Place = ()) -> Any:
    """A copy in which each text with a `${`, and each long list without one, is changed."""
    if isinstance(value, dict):
        return {key: _mapped(item, change, (*at, key)) for key, item in value.items()}
    if isinstance(value, list) and (len(value) < _LONG_LIST or "${" in str(value)):
        return [_mapped(item, change, (*at, index)) for index, item in enumerate(value)]
    return change(at, value) if isinstance(value, list) or (isinstance(value, str) and "${" in value) else value


def _key(at: Place) -> str:
    return ".".join(map(str, at))


class _Resolution:
    """Each interpolation waits behind a stand-in, which works it out at its first use and leaves the result there."""

    def __init__(self, tree: Config) -> None:
        self._written: dict[Place, Any] = {}
        self._results: dict[Place, Any] = {}
        self._references = self._waiting = self._characters = 0
        self._failure: BadInput | None = None
        for name, resolver in (_RESOLVERS | {"rlrun.once": self._stand_in}).items():
            OmegaConf.register_new_resolver(name, resolver, replace=True)
        try:
            self._config = OmegaConf.create(_mapped(tree, self._put_aside))
        except OmegaConfBaseException as error:
            raise BadInput(f"{error.full_key}: {str(error).splitlines()[0]}") from error

    def _put_aside(self, at: Place, value: Any) -> str:
        for name in re.findall(r"(?<!\\)\$\{\s*(?:(\w+)\s*:)?", str(value)):
            if name in _NOT_HERE:
                raise BadInput(f"{_key(at)}: rlrun does not have Hydra's ${{{name}:}}. {_NOT_HERE[name]}")
            self._references += 1
            self._require(at, self._references <= MOST_REFERENCES, f"number more than {MOST_REFERENCES}")
        self._written[at] = value
        return f"${{rlrun.once:{len(self._written) - 1}}}"

    def _stand_in(self, index: int) -> Any:
        self.value(at := list(self._written)[index])
        return reduce(getitem, at, self._config)

    def value(self, at: Place) -> Any:
        if at not in self._results:
            try:
                self._results[at] = self._work_out(at)
            except (OmegaConfBaseException, RecursionError) as error:
                # OmegaConf wraps an error once for each reference that led to it, and the innermost is the cause.
                self._failure = self._failure or BadInput(f"{_key(at)}: {str(error).splitlines()[0]}")
                raise self._failure from error
        return self._results[at]

    def _work_out(self, at: Place) -> Any:
        parent, written = reduce(getitem, at[:-1], self._config), self._written[at]
        if isinstance(written, list):
            self._require(at, len(str(written)) <= MOST_CHARACTERS, _TOO_LONG)
        self._waiting += 1
        self._require(at, self._waiting <= MOST_WAITING, f"lead through more than {MOST_WAITING} others")
        parent[at[-1]] = written
        found = parent[at[-1]]
        result = OmegaConf.to_container(found, resolve=True) if OmegaConf.is_config(found) else found
        self._waiting -= 1
        self._characters += max(0, len(str(result)) - len(str(written)))
        self._require(at, self._characters <= MOST_CHARACTERS, _TOO_LONG)
        parent[at[-1]] = escaped(result)
        return result

    def _require(self, at: Place, within: bool, excess: str) -> None:
        if not within:
            self._failure = BadInput(f"{_key(at)}: interpolations {excess}, which is the limit. Write the value out.")
            raise self._failure
