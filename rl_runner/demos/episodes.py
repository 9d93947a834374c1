"""Finds where a recording's episodes end, and which of them terminated."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rl_runner.demos.choices import Choices
from rl_runner.demos.continuity import differing_rows
from rl_runner.demos.lanes import question_time_outs
from rl_runner.demos.recording import Recording, counted, take_rows
from rl_runner.errors import BadInput

_FRAGMENTS_TO_AN_EPISODE = 20


@dataclass(frozen=True)
class Episodes:
    """The episodes taken, which are the recording's first, and any fragments among them."""

    lengths: np.ndarray
    terminated: np.ndarray
    fragment: np.ndarray
    # In shuffled or thinned data, the rows that the following row does not carry on from.
    gaps: np.ndarray | None


def find_episodes(recording: Recording, time_limit: int | None, choices: Choices) -> Episodes:
    if time_limit and not (recording.next_observations or recording.finals):
        question_time_outs(recording, time_limit, choices)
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
    wanted, recording.total_episodes = choices.episodes or available, recording.total_episodes or available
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
        where = "where a row does not carry on from the one before"
        where = where if by_jumps else f"at the time limit of {time_limit:,} steps"
        repairs.append(f"found {counted(found, 'unflagged episode end')} {where}")
    if len(pieces := lengths[:taken][fragment[:taken]]):
        steps = counted(pieces.sum(), "step")
        repairs.append(f"kept the {steps} of {counted(len(pieces), 'fragment')} too short to count as episodes")
    terminated = _read_ends(recording, lengths, taken, time_limit, shuffled, choices)
    gaps = jumps[: last[taken - 1] + 1] if shuffled else None
    return Episodes(lengths[:taken], terminated, fragment[:taken], gaps)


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
    if not reached or recording.flags == "exact" or recording.whole_episodes:
        return np.zeros_like(ends)
    jumps = differing_rows(take_rows(reached, slice(-1)), take_rows(observations, slice(1, None)))
    # A few jumps may be where recordings were joined. Then only flagged time-outs tell: terminations are mended later.
    cut = recording.flagged if recording.timeouts is None and recording.flags == "dones" else recording.timeouts
    seams = np.flatnonzero(ends[:-1] if not jumps.any() else () if cut is None else cut[:-1])
    runs_on = 2 * jumps[seams].sum() < len(seams) and not _are_shuffled(jumps, ends[:-1])
    if runs_on and differing_rows(take_rows(reached, seams), take_rows(observations, seams))[~jumps[seams]].any():
        recording.next_observations = {}
        recording.repairs.append("ignored the next observations, which run on into the following episode")
    return np.append(jumps, False)


def _read_ends(
    recording: Recording, every_length: np.ndarray, taken: int, time_limit: int | None, shuffled: bool, choices: Choices
) -> np.ndarray:
    """Whether each of the first `taken` episodes terminated. The others count as evidence."""
    lengths, repairs = every_length[:taken], recording.repairs
    limit = f"the time limit of {time_limit:,} steps" if time_limit else ""
    last = np.cumsum(lengths) - 1
    timed_out = np.zeros(taken, bool) if recording.timeouts is None else recording.timeouts[last]
    # An episode with a stored return ran to its end.
    stored_returns = 0 if recording.returns is None else len(recording.returns)
    last_is_whole = recording.whole_episodes or stored_returns >= len(every_length)
    common, shared_by_all = _common_length(every_length, last_is_whole)
    inferred: list[str] = []
    if recording.terminals is not None:
        terminated = recording.terminals[last]
        mistaken = terminated & (timed_out if shuffled else lengths == time_limit) & (recording.flags != "exact")
        if recording.flags == "gymnasium":
            mistaken &= ~timed_out
        terminated &= ~mistaken
        if mistaken.any():
            repairs.append(f"{counted(mistaken.sum(), 'episode')} flagged terminal at {limit}: read as truncated")
        unsure = terminated.copy()
    else:
        unsure = ~timed_out & (lengths != time_limit)
        # Thinned episodes are short however they ended.
        terminated = unsure & (lengths < (time_limit or np.inf)) & (not shuffled)
        if unsure[-1] and taken == len(every_length) and not last_is_whole:
            terminated[-1], unsure[-1] = False, taken == 1
            cut_off = "the last episode may be cut off by the file's end: read as truncated"
            (inferred if unsure[-1] else repairs).append(cut_off)
        if terminated.any():
            cause = f"shorter than {limit}" if limit else "in a task with no time limit"
            cause = f"all {common:,} steps long: read as truncated" if shared_by_all else f"{cause}: read as terminated"
            inferred.append(f"{counted(terminated.sum(), 'episode')} with no end flag, {cause}")
            terminated &= not shared_by_all

    flags_timeouts = recording.timeouts is not None and recording.timeouts.any()
    doubt = None
    if recording.flags in ("exact", "gymnasium") or (flags_timeouts and (terminated == unsure).all()):
        unsure[:] = False
    elif shuffled:
        doubt = "Its rows are shuffled or thinned"
    elif recording.terminals is None and recording.returns is None:
        doubt = f"It has {counted(unsure.sum(), 'episode')} with no end flag"
    # From here on the environment said that each was done, perhaps under a time limit of the recorder's own.
    elif common not in (0, time_limit):
        unsure &= lengths == common
        doubt = f"{unsure.sum():,} of its episodes last exactly {common:,} steps and none longer"
    elif (recording.terminals is None or recording.flags == "dones") and time_limit not in every_length:
        doubt = "None of its episodes ends at a time limit of the task"
    if doubt and (unsure.any() or (shuffled and recording.terminals is None)):
        shown = _rewards_stand_out(recording.rewards, last, unsure)
        if not (shown and terminated[unsure].all()):
            choices.ask(
                "ends",
                f"{doubt}, and nothing shows whether the task ended them or they were cut. Set demos.ends=terminated "
                "or demos.ends=truncated (--ends). If there are both kinds, flag them in 'terminals' and 'timeouts'.",
                "terminated" if shown else None,
            )
    if choices.ends and unsure.any():
        terminated[unsure] = choices.ends == "terminated"
        inferred = [f"{counted(unsure.sum(), 'episode')} that may have been cut: read as {choices.ends}"]
    repairs += inferred
    return terminated


def _rewards_stand_out(rewards: np.ndarray | None, last: np.ndarray, unsure: np.ndarray) -> bool:
    """A goal or a crash pays far more or less than any other step, and a cut pays as usual."""
    if rewards is None or not unsure.any() or 2 * len(last) > last[-1]:
        return False
    usual, final = np.delete(rewards[: last[-1] + 1], last).astype(float), rewards[last[unsure]]
    return bool((np.maximum(final - usual.max(), usual.min() - final) > np.ptp(usual)).all())


def _common_length(lengths: np.ndarray, last_is_whole: bool) -> tuple[int, bool]:
    """The greatest length if it is also the commonest, as where episodes were cut, or 0; and whether all have it."""
    if not last_is_whole and lengths[-1] < lengths.max():
        lengths = lengths[:-1]
    values, counts = np.unique(lengths, return_counts=True)
    piled = values[-1] > 1 and counts[-1] > counts[:-1].max(initial=1)
    return (int(values[-1]), len(values) == 1) if piled else (0, False)
