"""Decides where a recording's episodes end, and which of them terminated."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rl_runner.demos.recording import Parts, Recording, counted
from rl_runner.errors import BadInput


@dataclass(frozen=True)
class Episodes:
    """The episodes taken, which are the recording's first."""

    lengths: np.ndarray
    terminated: np.ndarray
    # How many the recording has, taken or not.
    available: int
    repairs: tuple[str, ...]


def find_episodes(recording: Recording, time_limit: int | None, wanted: int | None) -> Episodes:
    marked = np.zeros(len(recording.actions), bool)
    for flags in (recording.terminals, recording.timeouts, recording.ends):
        if flags is not None:
            marked |= flags
    ends = marked.copy()
    ends[-1] = True
    unmarked, evidence = _unmarked_ends(recording, ends, time_limit)
    last = np.flatnonzero(ends | unmarked)
    available = len(last)
    if wanted is not None and wanted > available:
        raise BadInput(
            f"It has {counted(available, 'episode')}, fewer than the {wanted:,} asked for. "
            f"Set demos.episodes (for rlrun demos: --episodes) to {available} or less."
        )
    last = last[:wanted]
    lengths = np.diff(last, prepend=-1)
    repairs = []
    if found := np.count_nonzero(~ends[last]):
        repairs.append(f"found {counted(found, 'unflagged episode end')} {evidence}")

    timed_out = np.zeros(len(last), bool) if recording.timeouts is None else recording.timeouts[last]
    if recording.terminals is not None:
        terminated = recording.terminals[last]
        mistaken = terminated & (lengths == time_limit) & (not recording.exact_flags)
        if recording.gymnasium_flags:
            mistaken &= ~timed_out
        terminated &= ~mistaken
        if count := np.count_nonzero(mistaken):
            repairs.append(
                f"{counted(count, 'episode')} flagged terminal at the time limit of {time_limit:,} steps: "
                "read as truncated"
            )
    else:
        terminated = ~timed_out & (lengths < (time_limit or np.inf))
        if terminated[-1] and len(last) == available and not _ends_whole(recording, available):
            terminated[-1] = False
            repairs.append("the last episode may be cut off by the file's end: read as truncated")
        if count := np.count_nonzero(terminated):
            cause = (
                f"shorter than the time limit of {time_limit:,} steps" if time_limit else "and no time limit"
            )
            repairs.append(f"{counted(count, 'episode')} with no end flag, {cause}: read as terminated")
    return Episodes(lengths, terminated, available, tuple(repairs))


def _unmarked_ends(recording: Recording, ends: np.ndarray, time_limit: int | None) -> tuple[np.ndarray, str]:
    """Ends that a stream of steps does not flag, as older D4RL files omit time limits, and what shows them."""
    found = np.zeros_like(ends)
    if recording.ends is not None:
        return found, ""
    if recording.next_observations is not None:
        found[:-1] = _jumps(recording.observations, recording.next_observations, len(ends))
        return found, "where the next row does not continue from the next observation"
    if recording.timeouts is None and time_limit:
        rows = np.arange(len(ends))
        starts = np.maximum.accumulate(np.where(np.roll(ends, 1), rows, 0))
        return (rows - starts + 1) % time_limit == 0, f"at the time limit of {time_limit:,} steps"
    return found, ""


def _jumps(observations: Parts, next_observations: Parts, steps: int) -> np.ndarray:
    jumps = np.zeros(steps - 1, bool)
    for path, array in observations.items():
        if path not in next_observations or next_observations[path].shape != array.shape:
            raise BadInput("Its observations and next observations differ in shape. Store them alike.")
        reached, following = next_observations[path].reshape(steps, -1)[:-1], array.reshape(steps, -1)[1:]
        # The exact test is fast, and leaves few rows for the one that forgives a difference in precision.
        rows = np.flatnonzero((reached != following).any(axis=1))
        jumps[rows] |= ~np.isclose(reached[rows], following[rows], equal_nan=True).all(axis=1)
    return jumps


def _ends_whole(recording: Recording, episodes: int) -> bool:
    """Whether the last episode is known to have run to its end, as one with a stored return has."""
    return recording.whole_episodes or (recording.returns is not None and len(recording.returns) >= episodes)
