"""Rows of zeros that were allocated and never written, as in a replay buffer saved before it was full."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rl_runner.demos.recording import Recording, counted, take_rows
from rl_runner.errors import BadInput


def without_unwritten_rows(recording: Recording) -> Recording:
    if recording.exact_flags:
        return recording
    blank = _blank_rows(recording)
    if len(blank) > 1 and blank.all():
        raise BadInput("It holds only zeros, like a buffer that was never written to. Record at least one episode.")
    end = len(blank) - int(blank[::-1].argmin())
    if recording.whole_episodes and recording.ends is not None:
        end += int(recording.ends[end - 1 :].argmax())
    # Among discrete observations, a real step can be all zeros.
    continuous = any(array.dtype.kind == "f" for array in recording.observations.values())
    if continuous and (blank[1:end] & blank[: end - 1]).any():
        warning = (
            f"{counted(blank[:end].sum(), 'row')} of the demonstrations hold only zeros, like padding, and count as "
            "steps. Remove them, or add the episodes' 'lengths'."
        )
        recording = replace(recording, warnings=(*recording.warnings, warning))
    if end == len(blank):
        return recording
    arrays = {name: getattr(recording, name) for name in ("actions", "rewards", "terminals", "timeouts", "ends")}
    reached = recording.next_observations
    return replace(
        recording,
        observations=take_rows(recording.observations, slice(end)),
        next_observations=None if reached is None else take_rows(reached, slice(end)),
        repairs=(*recording.repairs, f"dropped {counted(len(blank) - end, 'never-written row')} of zeros at the end"),
        **{name: array[:end] for name, array in arrays.items() if array is not None},
    )


def _blank_rows(recording: Recording) -> np.ndarray:
    observed = [*recording.observations.values(), *(recording.next_observations or {}).values()]
    blank = np.ones(len(recording.actions), bool)
    # The narrow arrays first, which usually leave no need to look at the wide ones.
    for array in (recording.rewards, recording.terminals, recording.timeouts, recording.actions, *observed):
        if array is not None and blank.any():
            blank &= ~array.any(axis=tuple(range(1, array.ndim)))
    return blank
