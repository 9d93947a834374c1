"""Decides where a recording's episodes end, and which of them terminated."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from rl_runner.demos.continuity import differing_rows
from rl_runner.demos.recording import Recording, counted, take_rows
from rl_runner.errors import BadInput

_FRAGMENTS_TO_AN_EPISODE = 20


@dataclass(frozen=True)
class Episodes:
    """The episodes taken, which are the recording's first, and any fragments among them."""

    lengths: np.ndarray
    terminated: np.ndarray
    fragment: np.ndarray
    # How many the recording has, taken or not.
    available: int
    has_final_observations: bool
    # In shuffled or thinned data, the rows that the following row does not carry on from.
    gaps: np.ndarray | None
    repairs: tuple[str, ...]
    warnings: tuple[str, ...]


@dataclass
class _Boundaries:
    ends: np.ndarray
    has_final_observations: bool
    # Ends that the file does not mark, and what shows them.
    unmarked: np.ndarray
    evidence: str = ""
    gaps: np.ndarray | None = None
    repairs: list[str] = field(default_factory=list)


def find_episodes(recording: Recording, time_limit: int | None, wanted: int | None) -> Episodes:
    boundaries = _find_boundaries(recording, time_limit)
    last = np.flatnonzero(boundaries.ends | boundaries.unmarked)
    pieces, fragment = len(last), _fragments(recording, boundaries, last)
    available = np.count_nonzero(~fragment)
    if wanted is not None and wanted > available:
        raise BadInput(
            f"It has {counted(available, 'episode')}, fewer than the {wanted:,} asked for. "
            f"Set demos.episodes (for rlrun demos: --episodes) to {available} or less."
        )
    common, shared_by_all = _common_length(np.diff(last, prepend=-1), _ends_whole(recording, pieces))
    if wanted is not None and wanted < available:
        taken = np.flatnonzero(~fragment)[wanted - 1] + 1
        last, fragment = last[:taken], fragment[:taken]
    lengths = np.diff(last, prepend=-1)
    repairs = boundaries.repairs
    if found := np.count_nonzero(~boundaries.ends[last]):
        repairs.append(f"found {counted(found, 'unflagged episode end')} {boundaries.evidence}")
    if fragment.any():
        steps = counted(lengths[fragment].sum(), "step")
        repairs.append(f"kept the {steps} of {counted(fragment.sum(), 'fragment')} too short to count as episodes")
    timed_out = np.zeros(len(last), bool) if recording.timeouts is None else recording.timeouts[last]
    if recording.terminals is not None:
        terminated = recording.terminals[last]
        mistaken = terminated & (lengths == time_limit) & (not recording.exact_flags)
        if recording.gymnasium_flags:
            mistaken &= ~timed_out
        terminated &= ~mistaken
        if mistaken.any():
            episodes, limit = counted(mistaken.sum(), "episode"), _limit(time_limit)
            repairs.append(f"{episodes} flagged terminal at {limit}: read as truncated")
    else:
        # Thinned episodes are short however they ended.
        terminated = ~timed_out & (lengths < (time_limit or np.inf)) & (boundaries.gaps is None)
        if terminated[-1] and len(last) == pieces and not _ends_whole(recording, pieces):
            terminated[-1] = False
            repairs.append("the last episode may be cut off by the file's end: read as truncated")
        if shared_by_all and terminated.any():
            episodes = counted(terminated.sum(), "episode")
            repairs.append(f"{episodes} with no end flag, all {common:,} steps long: read as truncated")
            terminated[:] = False
        if terminated.any():
            episodes = counted(terminated.sum(), "episode")
            cause = f"shorter than {_limit(time_limit)}" if time_limit else "in a task with no time limit"
            repairs.append(f"{episodes} with no end flag, {cause}: read as terminated")
    gaps = None if boundaries.gaps is None else boundaries.gaps[: last[-1] + 1]
    warnings = []
    if time_limit and lengths.max() > time_limit:
        warnings.append(
            f"episodes last up to {lengths.max():,} steps, beyond the time limit of {time_limit:,}; "
            "check env.max_episode_steps"
        )
    tells_ends_apart = recording.exact_flags or (recording.timeouts is not None and recording.timeouts.any())
    if not (tells_ends_apart or recording.gymnasium_flags) and (terminated & (lengths == common)).any():
        warnings.append(
            f"Most demonstrations last {common:,} steps and none longer, yet they count as terminated. "
            "If they were cut there, flag those ends in 'timeouts' alone."
        )
    has_final = boundaries.has_final_observations
    return Episodes(lengths, terminated, fragment, int(available), has_final, gaps, tuple(repairs), tuple(warnings))


def _fragments(recording: Recording, boundaries: _Boundaries, last: np.ndarray) -> np.ndarray:
    """Pieces that break off with no flag, in a file that flags terminations, long before any time limit."""
    if recording.terminals is None or recording.whole_episodes or boundaries.gaps is not None:
        return np.zeros(len(last), bool)
    lengths = np.diff(last, prepend=-1)
    flags = [marks[last] for marks in (recording.terminals, recording.timeouts, recording.ends) if marks is not None]
    return ~np.any(flags, axis=0) & (lengths * _FRAGMENTS_TO_AN_EPISODE <= lengths.max())


def _common_length(lengths: np.ndarray, last_is_whole: bool) -> tuple[int, bool]:
    """The length at which most episodes seem to have been cut, or 0; and whether all were."""
    longest = int(lengths.max())
    if not last_is_whole and lengths[-1] < longest:
        lengths = lengths[:-1]
    count = np.count_nonzero(lengths == longest)
    return (longest, count == len(lengths)) if longest > 1 and count > max(1, len(lengths) / 2) else (0, False)


def _find_boundaries(recording: Recording, time_limit: int | None) -> _Boundaries:
    ends = np.zeros(len(recording.actions), bool)
    for flags in (recording.terminals, recording.timeouts, recording.ends):
        if flags is not None:
            ends |= flags
    ends[-1] = True
    found = _Boundaries(ends, bool(recording.next_observations or recording.final_observations), np.zeros_like(ends))
    if recording.exact_flags or recording.whole_episodes:
        return found
    if recording.ends is None and recording.timeouts is None and time_limit:
        # Older D4RL files flag terminations alone.
        for before, last in pairwise([-1, *np.flatnonzero(ends)]):
            found.unmarked[before + time_limit : last + 1 : time_limit] = True
        found.evidence = f"at {_limit(time_limit)}"
    if recording.next_observations is None:
        return found

    observations, reached = recording.observations, recording.next_observations
    jumps = differing_rows(take_rows(reached, slice(-1)), take_rows(observations, slice(1, None)))
    if not jumps.any():
        seams = np.flatnonzero((ends | found.unmarked)[:-1])
        if differing_rows(take_rows(reached, seams), take_rows(observations, seams)).any():
            found.has_final_observations = False
            found.repairs.append("ignored the next observations, which run on into the following episode")
        return found
    jumps = np.append(jumps, False)
    if (jumps & ~ends).sum() > (~ends).sum() / 2:
        found.gaps = jumps
        found.repairs.append("the rows are not consecutive steps: n-step returns and goals stop at each gap")
    else:
        found.unmarked, found.evidence = jumps, "where a row does not carry on from the one before"
    return found


def _ends_whole(recording: Recording, episodes: int) -> bool:
    """Whether the last episode is known to have run to its end, as one with a stored return has."""
    return recording.whole_episodes or (recording.returns is not None and len(recording.returns) >= episodes)


def _limit(time_limit: int | None) -> str:
    return f"the time limit of {time_limit:,} steps"
