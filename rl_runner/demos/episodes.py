"""Finds where a recording's episodes end."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from rl_runner.demos.choices import Choices
from rl_runner.demos.continuity import differing_rows
from rl_runner.demos.ends import read_ends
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


@dataclass
class _Boundaries:
    ends: np.ndarray
    has_final_observations: bool
    # Ends that the file does not mark: counted out by the time limit, or else shown by a jump.
    unmarked: np.ndarray
    only_counted: bool = True
    gaps: np.ndarray | None = None
    repairs: list[str] = field(default_factory=list)


def find_episodes(recording: Recording, time_limit: int | None, choices: Choices) -> Episodes:
    boundaries, wanted = _find_boundaries(recording, time_limit), choices.episodes
    last = np.flatnonzero(boundaries.ends | boundaries.unmarked)
    every_length, fragment = np.diff(last, prepend=-1), _fragments(recording, boundaries, last)
    available = np.count_nonzero(~fragment)
    if wanted is not None and wanted > available:
        raise BadInput(
            f"It has {counted(available, 'episode')}, fewer than the {wanted:,} asked for. "
            f"Set demos.episodes (for rlrun demos: --episodes) to {available} or less."
        )
    if wanted is not None and wanted < available:
        taken = np.flatnonzero(~fragment)[wanted - 1] + 1
        last, fragment = last[:taken], fragment[:taken]
    lengths = np.diff(last, prepend=-1)
    repairs = boundaries.repairs
    if found := np.count_nonzero(~boundaries.ends[last]):
        where = "where a row does not carry on from the one before"
        if boundaries.only_counted:
            where = f"at the time limit of {time_limit:,} steps"
            if boundaries.gaps is None and not choices.states_limit:
                choices.doubt(
                    "It does not show where its episodes ran out of time. Add 'timeouts', or set "
                    f"env.max_episode_steps to the limit under which they were recorded (the task's is {time_limit})."
                )
        repairs.append(f"found {counted(found, 'unflagged episode end')} {where}")
    if fragment.any():
        steps = counted(lengths[fragment].sum(), "step")
        repairs.append(f"kept the {steps} of {counted(fragment.sum(), 'fragment')} too short to count as episodes")
    gaps = None if boundaries.gaps is None else boundaries.gaps[: last[-1] + 1]
    terminated = read_ends(recording, every_length, len(last), time_limit, gaps is not None, choices, repairs)
    has_final = boundaries.has_final_observations
    return Episodes(lengths, terminated, fragment, int(available), has_final, gaps, tuple(repairs))


def _fragments(recording: Recording, boundaries: _Boundaries, last: np.ndarray) -> np.ndarray:
    """Pieces that break off with no flag, in a file that flags terminations, long before any time limit."""
    if recording.terminals is None or recording.whole_episodes or boundaries.gaps is not None:
        return np.zeros(len(last), bool)
    lengths = np.diff(last, prepend=-1)
    flags = [marks[last] for marks in (recording.terminals, recording.timeouts, recording.ends) if marks is not None]
    return ~np.any(flags, axis=0) & (lengths * _FRAGMENTS_TO_AN_EPISODE <= lengths.max())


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
        found.unmarked, found.only_counted = jumps, False
    return found
