"""Finds where a recording's episodes end."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rl_runner.demos.choices import Choices
from rl_runner.demos.continuity import differing_rows
from rl_runner.demos.ends import limit_text, read_ends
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
    # In shuffled or thinned data, the rows that the following row does not carry on from.
    gaps: np.ndarray | None


def find_episodes(recording: Recording, time_limit: int | None, choices: Choices) -> Episodes:
    marked, repairs = np.append(recording.flagged[:-1], True), recording.repairs
    counted_out = _counted_out(recording, marked, time_limit)
    jumps = _jumps(recording, marked | counted_out)
    if shuffled := _are_shuffled(jumps, marked):
        repairs.append("the rows are not consecutive steps: n-step returns and goals stop at each gap")
    by_jumps = jumps.any() and not shuffled
    last = np.flatnonzero(marked | (jumps if by_jumps else counted_out))
    lengths, fragment = np.diff(last, prepend=-1), np.zeros(len(last), bool)
    if recording.terminals is not None and not shuffled:
        # Pieces that break off with no flag, in a file that flags terminations, long before any time limit.
        fragment = ~recording.flagged[last] & (lengths * _FRAGMENTS_TO_AN_EPISODE <= lengths.max())
    available = int(np.count_nonzero(~fragment))
    wanted = choices.episodes or available
    if wanted > available:
        raise BadInput(
            f"It has {counted(available, 'episode')}, fewer than the {wanted:,} asked for. "
            f"Set demos.episodes (for rlrun demos: --episodes) to {available} or less."
        )
    taken = np.flatnonzero(~fragment)[wanted - 1] + 1 if wanted < available else len(last)
    if found := np.count_nonzero(~marked[last[:taken]]):
        if not (jumps.any() or choices.states_limit):
            choices.doubt(
                "It does not show where its episodes ran out of time. Add 'timeouts', or set "
                f"env.max_episode_steps to the limit under which they were recorded (the task's is {time_limit})."
            )
        where = "where a row does not carry on from the one before" if by_jumps else f"at {limit_text(time_limit)}"
        repairs.append(f"found {counted(found, 'unflagged episode end')} {where}")
    if len(pieces := lengths[:taken][fragment[:taken]]):
        steps = counted(pieces.sum(), "step")
        repairs.append(f"kept the {steps} of {counted(len(pieces), 'fragment')} too short to count as episodes")
    terminated = read_ends(recording, lengths, taken, time_limit, shuffled, choices)
    gaps = jumps[: last[taken - 1] + 1] if shuffled else None
    return Episodes(lengths[:taken], terminated, fragment[:taken], available, gaps)


def _are_shuffled(jumps: np.ndarray, ends: np.ndarray) -> bool:
    return bool((jumps & ~ends).sum() > (~ends).sum() / 2)


def _counted_out(recording: Recording, marked: np.ndarray, time_limit: int | None) -> np.ndarray:
    """The ends that the time limit implies. Older D4RL files flag terminations alone."""
    ends = np.zeros_like(marked)
    if recording.ends is None and recording.timeouts is None and time_limit:
        for before, last in pairwise([-1, *np.flatnonzero(marked)]):
            ends[before + time_limit : last + 1 : time_limit] = True
    return ends


def _jumps(recording: Recording, ends: np.ndarray) -> np.ndarray:
    """The rows that the following row does not carry on from. Next observations that ignore the `ends` are let go."""
    observations, reached = recording.observations, recording.next_observations
    if reached is None or recording.exact_flags or recording.whole_episodes:
        return np.zeros_like(ends)
    jumps = differing_rows(take_rows(reached, slice(-1)), take_rows(observations, slice(1, None)))
    # A few jumps may be where recordings were joined. Then only flagged time-outs tell: terminations are mended later.
    cut = recording.flagged if recording.timeouts is None and recording.dones else recording.timeouts
    seams = np.flatnonzero(ends[:-1] if not jumps.any() else () if cut is None else cut[:-1])
    runs_on = 2 * jumps[seams].sum() < len(seams) and not _are_shuffled(jumps, ends[:-1])
    if runs_on and differing_rows(take_rows(reached, seams), take_rows(observations, seams))[~jumps[seams]].any():
        recording.next_observations = None
        recording.repairs.append("ignored the next observations, which run on into the following episode")
    return np.append(jumps, False)
