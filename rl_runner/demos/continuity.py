"""Whether each row carries on from the one before, and what to do where final observations are missing."""

import numpy as np

from rl_runner.demos.recording import Parts, blocks, counted, is_text, keep_rows
from rl_runner.errors import BadInput

_PAIRED = "paired the last step of {} with its own observation"


def differing_rows(first: Parts, second: Parts) -> np.ndarray:
    """A mask of the rows that differ by more than their precision."""
    if {path: array.shape for path, array in first.items()} != {path: array.shape for path, array in second.items()}:
        raise BadInput("Its observations and next observations differ in shape. Store them alike.")
    differing = np.zeros(len(next(iter(first.values()))), bool)
    for path, array in first.items():
        axes = tuple(range(1, array.ndim))
        if is_text(array):
            differing |= (array.astype(str) != second[path].astype(str)).any(axis=axes)
            continue
        for block in blocks(array):
            # The exact test is fast, and usually leaves few rows for the forgiving one.
            rows = block.start + np.flatnonzero((array[block] != second[path][block]).any(axis=axes))
            left, right = array[rows], second[path][rows]
            # A NaN or the like is refused later, and must not pass for an episode's end on the way.
            sound = np.maximum(np.abs(left), np.abs(right)) <= np.finfo(np.float32).max
            differing[rows] |= (sound & ~np.isclose(left, right, rtol=1e-6)).any(axis=axes)
    return differing


def do_without_final_observations(rows: Parts, repairs: list[str]) -> Parts:
    """The columns of the demonstrations with `next_obs`, and without the steps for which it cannot be known."""
    obs, ended, terminated = rows["obs"], rows["ended"], rows["terminated"]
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
        repairs.append("no final observation: " + _PAIRED.format(counted(terminated.sum(), "terminated episode")))
    rows = rows | {"next_obs": next_obs, "ended": ended | np.roll(dropped, -1)}
    return {name: keep_rows(column, ~dropped) for name, column in rows.items()}


def replace_reset_states(obs: np.ndarray, next_obs: np.ndarray, ended: np.ndarray, terminated: np.ndarray) -> list[str]:
    """In D4RL's training form, what follows a termination is the start of an episode, in this file or not."""

    def distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.linalg.norm(np.subtract(first, second, dtype=float).reshape(len(first), -1), axis=1)

    if not terminated.any() or ended.all():
        return []
    last, starts, inside = (_sample(rows) for rows in (terminated, np.roll(ended, 1), ~ended))
    leap = distance(next_obs[last], obs[last])
    runs_on = distance(next_obs[last], obs[(last + 1) % len(obs)]) == 0
    at_start = 10 * distance(next_obs[last], np.median(obs[starts], axis=0)) < leap
    too_far = leap > 2 * np.median(distance(next_obs[inside], obs[inside]))
    if np.mean((runs_on & (leap > 0)) | (at_start & too_far)) <= 0.5:
        return []
    next_obs[terminated] = obs[terminated]
    return ["terminations lead to reset states: " + _PAIRED.format(counted(terminated.sum(), "terminated episode"))]


def _sample(mask: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(mask)
    return rows[:: len(rows) // 200 + 1].copy()
