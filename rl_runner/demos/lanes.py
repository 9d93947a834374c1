"""Refuses a vector environment's rows, which take turns between lanes, where the file proves that they do."""

import numpy as np

from rl_runner.demos.archive import Entry
from rl_runner.demos.choices import Choices
from rl_runner.demos.continuity import differing_rows
from rl_runner.demos.recording import Parts, Recording, take_rows

_PROBES, _MOST_LANES = 100, 2**14
# By how much each of these keys grows from one step of an episode to the next.
_COUNTERS = dict.fromkeys(("env_id", "env_ids", "env_index", "episode_id", "episode_ids", "episode_index"), 0)
_COUNTERS |= dict.fromkeys(("t", "step", "steps", "timestep", "timesteps", "elapsed_step"), 1)
_ADVICE = (
    "From arrays of shape (steps, lanes, ...), store np.concatenate(array.swapaxes(0, 1)), leave out the next "
    "observations, and flag each lane's last row in 'timeouts'."
)


def question_order(recording: Recording, entries: dict[str, Entry], choices: Choices) -> None:
    """By its next observations, counters and episode starts."""
    flagged, reached, whole = recording.flagged, recording.next_observations, recording.whole_episodes
    lanes = _stride(recording.observations, reached, flagged) if reached and not recording.finals else 0
    # Otherwise each row is a true step, and is read as one of shuffled data.
    if lanes > 1 and (whole or _runs_on(recording, lanes, choices)):
        choices.doubt(f"Its next observations are those of {lanes} lanes that take turns and reset. {_ADVICE}")
    for name, entry in entries.items():
        if entry.numbers != len(flagged) or entry.dtype.kind not in "biuf":
            continue
        if (growth := _COUNTERS.get(name.rpartition("/")[2])) is not None and (whole or not reached):
            counter = entry.read().reshape(-1)
            if (lanes := _stride({"": counter}, {"": counter + growth}, flagged)) > 1:
                choices.doubt(f"Its '{name}' shows {lanes} lanes that take turns. {_ADVICE}")
        elif name in ("episode_starts", "episode_start"):
            lanes = int((starts := entry.read().reshape(-1) != 0).argmin())
            together = lanes > 2 and not (starts[:-lanes] & starts[lanes:]).any()
            if (starts[1:] & ~flagged[:-1]).any() or (together and not whole):
                choices.doubt(f"Its '{name}' are those of lanes that run side by side. {_ADVICE}")


def question_time_outs(recording: Recording, limit: int, choices: Choices) -> None:
    """Where most ends come at the time limit only if each lane's steps are counted apart."""
    flagged, timeouts = recording.flagged, recording.timeouts
    cuts = np.flatnonzero(timeouts if timeouts is not None and timeouts.any() else flagged)
    if recording.whole_episodes:
        count, length = len(ends := np.flatnonzero(flagged)), ends[0] + 1
        is_block = recording.layout.startswith("Baselines") and (np.diff(ends) == length).all()
        if is_block and length < count == limit and not choices.states_limit:
            choices.doubt(
                f"It has {count:,} episodes of {length:,} steps, or as many steps of {length:,} lanes. {_ADVICE} "
                f"If they are episodes, set env.max_episode_steps={limit}."
            )
        return
    probes = cuts[:: len(cuts) // _PROBES + 1]

    def lengths(lanes: int, most: int) -> np.ndarray:
        return np.array([np.append(flagged[row::-lanes][1 : most + 1], True).argmax() + 1 for row in probes])

    def share_at_limit(lanes: int) -> float:
        return float(np.isin(lengths(lanes, limit + 1), (limit, limit + 1)).mean())  # a reset may take a step

    # Under any limit, one lane's time-outs would be its longest episodes.
    if len(cuts) and np.mean((alone := lengths(1, len(flagged))) == alone.max()) <= 0.5:
        most = min(cuts[:_PROBES][-1] // max(limit - 1, 1), _MOST_LANES)
        if (lanes := max(range(1, most + 2), key=share_at_limit)) > 1 and share_at_limit(lanes) > 0.5:
            choices.doubt(f"Its episodes end at the time limit only if its rows take turns between lanes. {_ADVICE}")


def _stride(rows: Parts, reached: Parts, flagged: np.ndarray) -> int:
    """How many rows further on it is that a row carries on, or 0."""
    reach = min(len(flagged) // 2, _MOST_LANES)
    if not len(probes := np.flatnonzero(~flagged[:reach])[:_PROBES]):
        return 0
    later = take_rows(rows, slice(probes[0] + 1, probes[0] + 1 + reach))
    first = {path: np.broadcast_to(array[probes[0]], (reach, *array.shape[1:])) for path, array in reached.items()}
    strides = map(int, np.flatnonzero(~differing_rows(first, later)) + 1)
    return next((stride for stride in strides if _share_met(rows, reached, probes, stride) > 0.9), 0)


def _runs_on(recording: Recording, lanes: int, choices: Choices) -> bool:
    """Whether episodes lead into the following ones. That is harmless only after terminations, with no reset rows."""
    ends = np.flatnonzero(recording.flagged[:-lanes])[:_PROBES]
    reached, rewards = recording.next_observations, recording.rewards
    cut = choices.ends == "truncated" or (recording.timeouts is not None and recording.timeouts.any())
    harmless = not cut and rewards is not None and rewards[ends + lanes].any()
    return len(ends) > 0 and not harmless and _share_met(recording.observations, reached, ends, lanes) > 0.5


def _share_met(rows: Parts, reached: Parts, probes: np.ndarray, stride: int) -> float:
    return 1 - float(differing_rows(take_rows(reached, probes), take_rows(rows, probes + stride)).mean())
