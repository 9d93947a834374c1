"""Whether each row carries on from the one before, and what to do where final observations are missing."""

from __future__ import annotations

import numpy as np

from rl_runner.demos.recording import Parts, counted
from rl_runner.errors import BadInput


def differing_rows(first: Parts, second: Parts) -> np.ndarray:
    """A mask of the rows that differ by more than their precision."""
    if {path: array.shape for path, array in first.items()} != {path: array.shape for path, array in second.items()}:
        raise BadInput("Its observations and next observations differ in shape. Store them alike.")
    differing = np.zeros(len(next(iter(first.values()))), bool)
    for path, array in first.items():
        other, axes = second[path], tuple(range(1, array.ndim))
        # The exact test is fast, and usually leaves few rows for the forgiving one.
        rows = np.flatnonzero((array != other).any(axis=axes))
        left, right = array[rows], other[rows]
        # A NaN or the like is refused later, and must not pass for an episode's end on the way.
        sound = np.maximum(np.abs(left), np.abs(right)) <= np.finfo(np.float32).max
        differing[rows] |= (sound & ~np.isclose(left, right, rtol=1e-6)).any(axis=axes)
    return differing


def do_without_final_observations(
    obs: np.ndarray, ended: np.ndarray, terminated: np.ndarray, repairs: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Next observations, a mask of the rows to keep, and where episodes end among those."""
    next_obs = np.roll(obs, -1, axis=0)
    # Nothing bootstraps from a terminated step, so it needs no true next observation. A truncated one does.
    next_obs[ended] = obs[ended]
    dropped = ended & ~terminated
    if dropped.all():
        raise BadInput("No step has a next observation. Add 'next_observations', or record longer episodes.")
    if dropped.any():
        episodes = counted(dropped.sum(), "truncated episode")
        repairs.append(f"no final observation: dropped the last step of {episodes}")
    if terminated.any():
        episodes = counted(terminated.sum(), "terminated episode")
        repairs.append(f"no final observation: paired the last step of {episodes} with its own observation")
    return next_obs, ~dropped, ended | np.roll(dropped, -1)
