"""The numbers in a round's infos, as a column for each name."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rl_runner.envs.simulator import Infos, on_host

_OF_LAST_STEPS = ("final_info", "final_obs", "final_observation")


def info_columns(infos: Any, ended: Any) -> dict[str, np.ndarray]:
    """NaN where a lane has no such number."""
    if not isinstance(infos, Infos):
        return _columns(infos, len(infos))
    columns, last = (_columns(info, len(infos)) for info in (infos.batch, infos.batch.get("final_info", {})))
    return columns | {name: np.where(ended, column, columns.get(name, np.nan)) for name, column in last.items()}


def _columns(info: Any, count: int) -> dict[str, np.ndarray]:
    """From one dict for the batch, or one for each lane."""
    if isinstance(info, Mapping):
        return {name: value.ravel() + np.zeros(count) for name, value in _numbers(info) if value.size in (1, count)}
    columns: dict[str, np.ndarray] = {}
    for lane, own in enumerate(info):
        for name, value in _numbers(own or {}):
            if value.size == 1:
                columns.setdefault(name, np.full(count, np.nan))[lane] = value.item()
    return columns


def _numbers(info: Mapping[Any, Any], prefix: str = "", given: Any = True) -> Iterator[tuple[str, np.ndarray]]:
    for key, value in info.items():
        if str(key).startswith("_") or key in _OF_LAST_STEPS:
            continue
        mask = np.logical_and(given, on_host(info.get(f"_{key}", True)))  # Gymnasium's
        if isinstance(value, Mapping):
            yield from _numbers(value, f"{prefix}{key}/", mask)
        elif (isinstance(value, int | float) or hasattr(value, "shape")) and (
            array := on_host(value)
        ).dtype.kind in "biuf":
            yield f"{prefix}{key}", np.where(mask if array.ndim == 1 else True, array, np.nan)
