"""Decides which of a recording's episodes terminated, and which were only cut."""

import numpy as np

from rl_runner.demos.choices import Choices
from rl_runner.demos.recording import Recording, counted


def limit_text(time_limit: int | None) -> str:
    return f"the time limit of {time_limit:,} steps" if time_limit else ""


def read_ends(
    recording: Recording, every_length: np.ndarray, taken: int, time_limit: int | None, shuffled: bool, choices: Choices
) -> np.ndarray:
    """Whether each of the first `taken` episodes terminated. The others count as evidence."""
    lengths, limit, repairs = every_length[:taken], limit_text(time_limit), recording.repairs
    last = np.cumsum(lengths) - 1
    timed_out = np.zeros(taken, bool) if recording.timeouts is None else recording.timeouts[last]
    # An episode with a stored return ran to its end.
    stored_returns = 0 if recording.returns is None else len(recording.returns)
    last_is_whole = recording.whole_episodes or stored_returns >= len(every_length)
    common, shared_by_all = _common_length(every_length, last_is_whole)
    inferred: list[str] = []
    if recording.terminals is not None:
        terminated = recording.terminals[last]
        mistaken = terminated & (timed_out if shuffled else lengths == time_limit) & (not recording.exact_flags)
        if recording.gymnasium_flags:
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
    if recording.exact_flags or recording.gymnasium_flags or (flags_timeouts and (terminated == unsure).all()):
        unsure[:] = False
    elif shuffled:
        doubt = "Its rows are shuffled or thinned"
    elif recording.terminals is None and recording.returns is None:
        doubt = f"It has {counted(unsure.sum(), 'episode')} with no end flag"
    # From here on the environment said that each was done, perhaps under a time limit of the recorder's own.
    elif common not in (0, time_limit):
        unsure &= lengths == common
        doubt = f"{unsure.sum():,} of its episodes last exactly {common:,} steps and none longer"
    elif (recording.terminals is None or recording.dones) and time_limit not in every_length:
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
