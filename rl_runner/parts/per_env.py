"""Gives each lane its own values of the attributes that a user's part lists in `per_env`."""

import copy
from functools import reduce
from operator import attrgetter
from typing import Any

from rl_runner.ground.state import pack, unpack


class PerEnv:
    def __init__(self, part: object, paths: set[str], count: int) -> None:
        self._part, self._paths, self._current = part, sorted(paths), 0
        self._values = [copy.deepcopy(self._read()) for _ in range(count)]

    def _read(self) -> dict[str, Any]:
        return {path: attrgetter(path)(self._part) for path in self._paths}

    def switch(self, lane: int) -> None:
        self._values[self._current], self._current = self._read(), lane
        for path, value in self._values[lane].items():
            *parents, name = path.split(".")
            setattr(reduce(getattr, parents, self._part), name, value)

    def state_dict(self) -> dict[str, Any]:
        public = [path for path in self._paths if "._" not in f".{path}"]
        others = {lane: values for lane, values in enumerate(self._values) if lane != self._current}
        return {"current": self._current, "others": {n: {p: pack(v[p]) for p in public} for n, v in others.items()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._current = state["current"]
        for lane, values in state["others"].items():
            self._values[lane] |= {path: unpack(saved, self._values[lane][path]) for path, saved in values.items()}
