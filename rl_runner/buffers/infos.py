"""The `info` of each stored step, which `compute_reward` may read."""

import json
from typing import Any

import numpy as np

_SHARED_LIMIT = 1024


class Infos:
    """Keeps what JSON and NumPy can hold, so that a resumed run sees what an unbroken one does."""

    def __init__(self, size: int) -> None:
        self.by_slot = np.full(size, {}, object)
        self._shared: dict[Any, Any] = {}

    def resize(self, size: int) -> None:
        self.by_slot = np.append(self.by_slot, np.full(size - len(self.by_slot), {}, object))

    def put(self, slot: int, info: dict[str, Any]) -> None:
        # Most tasks repeat a few small infos; sharing them saves a dict a row.
        key: Any
        try:
            key = (*info.items(), *map(type, info.values()))
            kept = self._shared.get(key)
        except TypeError:
            key = kept = None
        if kept is None:
            kept = _decode(_encode(info))
            if key is not None and len(self._shared) < _SHARED_LIMIT:
                self._shared[key] = kept
        self.by_slot[slot] = kept

    def dump(self, slots: slice) -> bytes:
        infos = self.by_slot[slots]
        distinct = {id(info): info for info in infos}
        position = {identity: index for index, identity in enumerate(distinct)}
        return json.dumps([[*map(_encode, distinct.values())], [position[id(info)] for info in infos]]).encode()

    def restore(self, slots: slice, dumped: bytes) -> None:
        distinct, positions = json.loads(dumped)
        self.by_slot[slots] = np.array([*map(_decode, distinct)], object)[positions]


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return ["array", value.tolist(), value.dtype.str]
    if isinstance(value, dict):
        return ["dict", [[_encode(key), _encode(item)] for key, item in value.items()]]
    if isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", [*map(_encode, value)]]
    return value if isinstance(value, bool | int | float | str) else None


def _decode(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    kind, content = value[:2]
    if kind == "array":
        return np.array(content, value[2])[()]
    if kind == "dict":
        return {_decode(key): _decode(item) for key, item in content}
    return (list if kind == "list" else tuple)(map(_decode, content))
