"""Rows that are no steps: an episode's padding, a reset, or the rest of a buffer that was saved before it was full."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from rl_runner.demos.choices import Choices
from rl_runner.demos.recording import Parts, Recording, counted, is_text, take_rows
from rl_runner.errors import BadInput


def without_padding(recording: Recording, choices: Choices) -> Recording:
    if choices.zero_rows == "steps":
        return recording
    idle = _zeros([recording.rewards, recording.actions], np.ones(len(recording.actions), bool))
    if idle.any() and recording.finals:
        recording = _with_next_observations(recording)
    idle = _zeros((recording.next_observations or recording.observations).values(), idle)
    if not idle.any():
        return recording
    unflagged = _zeros([recording.terminals, recording.timeouts], np.ones_like(idle))
    unseen = _zeros(recording.observations.values(), np.ones_like(idle))
    blank = idle & unseen & unflagged
    if len(blank) > 1 and blank.all():
        raise BadInput("It holds only zeros, like a buffer that was never written to. Record at least one episode.")
    end = len(blank) - int(blank[::-1].argmin())
    if recording.whole_episodes and recording.ends is not None:
        end += int(recording.ends[end - 1 :].argmax())
    kept, repairs = np.arange(len(blank)) < end, recording.repairs
    if end < len(blank):
        repairs.append(f"dropped {counted(len(blank) - end, 'never-written row')} of zeros at the end")

    # Among discrete observations, many a real step is all zeros.
    rich = any(array.dtype.kind == "f" or array.ndim > 2 for array in recording.observations.values())
    # Padding may be flagged, and its first row may hold the final observation.
    empty = kept & (idle & (unseen | unflagged) if rich else blank)
    ends = np.zeros_like(kept) if recording.ends is None else recording.ends
    first = np.flatnonzero(empty & ~np.append(False, (empty & ~ends)[:-1]))
    last = np.flatnonzero(empty & (ends | ~np.append(empty[1:], False)))
    suspect = ends[last] | (rich & (last > first))
    if suspect.any():
        first, last = first[suspect], last[suspect]
        # An episode that begins by waiting at the origin also sets off from there.
        follow_ends = (first > 0) & ~unflagged[first - 1] & (ends[last] | ~np.append(unseen & kept, False)[last + 1])
        rows = counted((last - first + 1).sum(), "row")
        choices.ask(
            "zero_rows",
            f"It has {rows} of only zeros, from row {first[0] + 1:,} on, that may be padding. Set "
            "demos.zero_rows=padding to drop them, or demos.zero_rows=steps to keep them (--zero-rows).",
            "padding" if follow_ends.all() else None,
        )
        if choices.zero_rows == "padding":
            for start, stop in zip(first, last + 1, strict=True):
                kept[start:stop] = False
            repairs.append(f"dropped {rows} of padding")
            before, padded_end = first[first > 0] - 1, last[first > 0]
            # A flag on the padding alone, such as one for the whole episode, tells how the episode ended.
            unmarked = ~recording.flagged[before]
            for flags in (flags for flags in (recording.terminals, recording.timeouts) if flags is not None):
                flags[before] |= unmarked & flags[padded_end]
            if recording.ends is not None or unflagged[before].any():
                ends[before] = True
                recording.ends = ends
    if not kept.any():
        raise BadInput("It holds only padding. Record at least one episode.")
    # A slice copies nothing.
    return _rows(recording, slice(end) if kept[:end].all() else kept)


def without_resets(recording: Recording, choices: Choices) -> Recording:
    """By default, Gymnasium's vector environments spend the step after an episode's end on a reset, and pay 0."""
    flagged, rewards = recording.flagged, recording.rewards
    if recording.ends is not None or rewards is None:
        return recording
    after = np.flatnonzero(flagged[:-1]) + 1
    # Where lanes were joined, a real first step may follow a flag.
    ends, after = len(after), after[rewards[after] == 0]
    if 2 * np.count_nonzero(~flagged[after]) <= ends:
        return recording
    unpaid_only_there = rewards[0] != 0 and np.delete(rewards, after).astype(bool).mean() > 0.9
    if not (unpaid_only_there or _leap_late(recording.observations, after[after + 1 < len(flagged)][:200])):
        return recording
    choices.ask(
        "zero_rows",
        f"The row after {'each' if len(after) == ends else 'most'} of its {counted(ends, 'end flag')} pays 0, as when "
        "a vector environment only resets. Set demos.zero_rows=padding to drop those rows, or demos.zero_rows=steps "
        "to keep them (--zero-rows).",
    )
    if choices.zero_rows != "padding":
        return recording
    recording.repairs.append(f"dropped {counted(len(after), 'row')} that only reset")
    return _rows(recording, np.delete(np.arange(len(flagged)), after))


def _leap_late(observations: Parts, rows: np.ndarray) -> bool:
    """Whether nearly all of these rows lie further from the following one than from the one before."""
    numbers = [array for array in observations.values() if not is_text(array)]
    if len(rows) < 5 or not numbers:
        return False
    before, own, following = (
        np.hstack([array[rows + shift].reshape(len(rows), -1) for array in numbers], dtype=np.float32)
        for shift in (-1, 0, 1)
    )
    return bool((abs(following - own).sum(1) > abs(own - before).sum(1)).mean() >= 0.9)


def _with_next_observations(recording: Recording) -> Recording:
    """Since an episode's final observation may itself be padding."""
    ends = np.asarray(recording.ends)
    own = np.arange(len(ends)) + np.cumsum(ends) - ends
    seen, reached = (take_rows(recording.observations, rows) for rows in (own, own + 1))
    masks = None if recording.masks is None else recording.masks[own]
    return replace(recording, observations=seen, next_observations=reached, masks=masks, finals=False)


def _zeros(arrays: Iterable[np.ndarray | None], among: np.ndarray) -> np.ndarray:
    for array in arrays:
        if array is not None and not is_text(array) and among.any():
            among = among & ~array.any(axis=tuple(range(1, array.ndim)))
    return among


def _rows(recording: Recording, rows: np.ndarray | slice) -> Recording:
    names = "actions", "rewards", "terminals", "timeouts", "lost_lives", "ends", "masks"
    arrays = {name: array[rows] for name in names if (array := getattr(recording, name)) is not None}
    seen, reached = (take_rows(parts, rows) for parts in (recording.observations, recording.next_observations))
    return replace(recording, observations=seen, next_observations=reached, **arrays)
