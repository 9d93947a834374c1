"""The numbers in a round's infos, as a column for each name."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from rl_runner.envs.simulator import LaneInfos, as_floats, on_host

_OF_LAST_STEPS = ("final_info", "final_obs", "final_observation")


def info_columns(infos: Any, ended: Any, valid: np.ndarray | None) -> dict[str, np.ndarray]:
    """NaN where a lane has no such number, or took no step."""
    if not isinstance(infos, LaneInfos):
        return _columns(infos, len(infos))
    parts, given = (infos.batch, infos.batch.get("final_info", {})), valid is None or valid
    columns, last = (_columns(info, len(infos), given) for info in parts)
    return columns | {name: np.where(ended, column, columns.get(name, np.nan)) for name, column in last.items()}


def _columns(info: Any, count: int, given: Any = True) -> dict[str, np.ndarray]:
    """From one dict for the batch, or one for each lane."""
    if isinstance(info, Mapping):
        return dict(_numbers(info, count, given=given))
    columns: dict[str, np.ndarray] = {}
    for lane, own in enumerate(info):
        for name, value in _numbers(own or {}, 1):
            columns.setdefault(name, np.full(count, np.nan))[lane] = value.item()
    return columns


def _numbers(info: Mapping[Any, Any], count: int, prefix: str = "", given: Any = True) -> Iterator[tuple[str, Any]]:
    for key, value in info.items():
        if str(key).startswith("_") or key in _OF_LAST_STEPS:
            continue
        mask = np.logical_and(given, on_host(info.get(f"_{key}", True))) if count > 1 else True  # Gymnasium's
        if isinstance(value, Mapping):
            yield from _numbers(value, count, f"{prefix}{key}/", mask)
        elif isinstance(value, int | float) or hasattr(value, "shape"):
            with suppress(TypeError, ValueError):  # it holds no numbers
                if math.prod(np.shape(value)) in (1, count):
                    yield f"{prefix}{key}", np.where(mask, as_floats(value), np.full(count, np.nan))
