"""With several environments, gives each its own value of the attributes that describe the episode under way."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from functools import reduce
from typing import Any

from rl_runner.state import pack, unpack


class Lanes:
    """An owner's `per_env` names those attributes. They hold the values of the lane last switched to."""

    def __init__(self, owners: Iterable[object], count: int) -> None:
        self._places: dict[str, tuple[object, str]] = {}
        for index, owner in enumerate(owners):
            for path in {path for kind in type(owner).__mro__ for path in vars(kind).get("per_env", ())}:
                *parents, name = path.split(".")
                self._places[f"{index}.{path}"] = reduce(getattr, parents, owner), name
        self.current = 0
        self._values = [copy.deepcopy(self._read()) for _ in range(count)]

    def _read(self) -> dict[str, Any]:
        return {key: getattr(*place) for key, place in self._places.items()}

    def switch(self, lane: int) -> None:
        if lane != self.current:
            self._values[self.current], self.current = self._read(), lane
            for key, value in self._values[lane].items():
                setattr(*self._places[key], value)

    def state_dict(self) -> dict[str, Any]:
        """The current lane's values are saved by their owners."""
        public = [key for key in sorted(self._places) if "._" not in key]
        others = {lane: values for lane, values in enumerate(self._values) if lane != self.current}
        packed = {lane: {key: pack(values[key]) for key in public} for lane, values in others.items()}
        return {"current": self.current, "others": packed}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.current = state["current"]
        for lane, values in state["others"].items():
            self._values[lane] |= {key: unpack(saved, self._values[lane][key]) for key, saved in values.items()}
