"""Gives each lane its own values of the attributes that a user's part lists in `per_env`."""

import copy
from functools import reduce
from operator import attrgetter
from typing import Any

from rl_runner.ground.packing import pack_attributes, unpack
from rl_runner.ground.seeds import derive_seed, reseed
from rl_runner.parts.changes import GENERATORS


class PerEnv:
    def __init__(self, part: object, paths: set[str], count: int, seed: int) -> None:
        self._part, self._paths, self._current = part, sorted(paths), 0
        self._values = [self._copies(derive_seed(seed, lane)) for lane in range(count)]

    def _copies(self, seed: int) -> dict[str, Any]:
        """They share what they use of the part, such as its policy and `rng`. Their own generators get other seeds."""
        values = self._read()
        own = set(map(id, values.values()))
        shared = {id(one): one for one in (self._part, *vars(self._part).values()) if id(one) not in own}
        copies = copy.deepcopy(values, made := dict(shared))
        for index, one in enumerate(one for key, one in made.items() if key not in shared):
            if isinstance(one, GENERATORS):
                reseed(one, derive_seed(seed, index))
        return copies

    def _read(self) -> dict[str, Any]:
        return {path: attrgetter(path)(self._part) for path in self._paths}

    def switch(self, lane: int) -> None:
        self._values[self._current], self._current = self._read(), lane
        for path, value in self._values[lane].items():
            *parents, name = path.split(".")
            setattr(reduce(getattr, parents, self._part), name, value)

    def state_dict(self) -> dict[str, Any]:
        public = [path for path in self._paths if "._" not in f".{path}"]
        others = {
            lane: pack_attributes(self._part, {path: values[path] for path in public})
            for lane, values in enumerate(self._values)
            if lane != self._current
        }
        return {"current": self._current, "others": others}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._current = state["current"]
        for lane, values in state["others"].items():
            self._values[lane] |= {path: unpack(saved, self._values[lane][path]) for path, saved in values.items()}
