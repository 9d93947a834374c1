"""Recognises how an npz or HDF5 file arranges its episodes, and lays them end to end."""

from __future__ import annotations

import numpy as np

from rl_runner.demos.archive import Archive
from rl_runner.demos.by_episode import joined_episodes
from rl_runner.demos.choices import Choices
from rl_runner.demos.fields import DONE_SPELLINGS, Fields
from rl_runner.demos.padding import without_padding
from rl_runner.demos.recording import (
    OWN_FORMAT,
    OWN_FORMAT_KEY,
    Parts,
    Recording,
    concatenate_parts,
    keep_end_flags_at,
    last_rows,
    pair_observations,
    require_rows,
)
from rl_runner.errors import BadInput

_PER_STEP = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts", "masks")
_EPISODE_MARKS = ("terminals", "timeouts", "episode_starts", "lengths", "next_observations", "episode_ends")


def read_layout(archive: Archive, choices: Choices, mask_names: tuple[str, ...]) -> Recording:
    joined = joined_episodes(archive)
    fields = Fields(joined[1] if joined else archive, mask_names)
    if joined:
        recording = _assemble(fields, joined[0], _step_rows(fields))
        keep_end_flags_at(last_rows(joined[2]), recording)
    elif "indices" in fields and not _observes_once_a_step(fields):
        recording = _read_imitation(fields)
    elif _has_a_row_per_episode(fields):
        recording = _read_episode_rows(fields)
    else:
        recording = _read_step_rows(fields)
    if "episode_returns" in fields:
        recording.returns = fields.vector("episode_returns")
    recording.dones |= fields.keys.get("terminals") in DONE_SPELLINGS
    if recording.dones and recording.terminals is not None and recording.timeouts is not None:
        recording.terminals = recording.terminals & ~recording.timeouts
    recording.layout += f" {archive.kind} ({', '.join(fields.keys.values())})"
    recording.repairs += tuple(fields.repairs)
    if not joined:
        recording = without_padding(recording, choices)
    for flags in (recording.terminals, recording.timeouts):
        # As from a vector environment, whose axes are (steps, environments) and would be misread.
        if (
            recording.whole_episodes
            and flags is not None
            and recording.ends is not None
            and flags[~recording.ends].any()
        ):
            raise BadInput(
                "The arrays look like (episodes, length, ...), but an end is flagged inside an episode. "
                "Store one row a step, with the episodes one after another."
            )
    return recording


def _observes_once_a_step(fields: Fields) -> bool:
    return fields.header("observations").shape[0] == fields.header("actions").shape[0]


def _has_a_row_per_episode(fields: Fields) -> bool:
    actions = fields.header("actions")
    if "lengths" in fields:
        return fields.header("lengths").shape[0] == actions.shape[0]
    # A field of one number a step shows most plainly whether there is an axis to spare.
    for field in ("rewards", "terminals", "timeouts", "episode_starts"):
        if field in fields:
            header = fields.header(field)
            if header.objects and len(header.shape) == 1:
                rows = fields.array(field, fields.parts(field))
                return any(isinstance(row, list | np.ndarray) and np.size(row) > 1 for row in rows)
            return len(header.shape) > 1 and header.shape[1] > 1
    if "episode_returns" in fields:
        return fields.header("episode_returns").shape[0] == actions.shape[0]
    shape = fields.header("observations").shape
    return actions.objects or (len(shape) > 2 and shape[1] > 1)


def _assemble(fields: Fields, layout: str, rows: dict[str, Parts]) -> Recording:
    """A recording from fields that have one row a step."""
    rows = {field: fields.numbers(field, parts) for field, parts in rows.items()}
    actions = fields.array("actions", rows["actions"])
    for field, parts in rows.items():
        require_rows(fields.keys.get(field, field), parts, len(actions))
    return Recording(
        layout,
        rows["observations"],
        actions,
        rewards=fields.vector("rewards", rows["rewards"]) if "rewards" in rows else None,
        next_observations=rows.get("next_observations"),
        terminals=fields.flags("terminals", rows["terminals"]) if "terminals" in rows else None,
        timeouts=fields.flags("timeouts", rows["timeouts"]) if "timeouts" in rows else None,
        masks=fields.array("masks", rows["masks"]) if "masks" in rows else None,
    )


def _step_rows(fields: Fields) -> dict[str, Parts]:
    return {field: fields.parts(field) for field in _PER_STEP if field in fields}


def _read_step_rows(fields: Fields) -> Recording:
    """D4RL, Stable-Baselines and our own: one stream of steps."""
    if not any(mark in fields for mark in _EPISODE_MARKS):
        raise fields.missing("key that shows where episodes end", _EPISODE_MARKS)
    recording = _assemble(fields, "D4RL-style", _step_rows(fields))
    steps = len(recording.actions)
    if "episode_starts" in fields:
        starts = fields.flags("episode_starts")
        require_rows(fields.keys["episode_starts"], {"": starts}, steps)
        recording.layout, recording.ends = "Stable-Baselines", np.append(starts[1:], True)
    elif "episode_ends" in fields:
        recording.layout, recording.ends = "d3rlpy 1", fields.flags("episode_ends")
        require_rows(fields.keys["episode_ends"], {"": recording.ends}, steps)
    elif "lengths" in fields:
        lengths = fields.whole_numbers("lengths")
        if lengths.sum() != steps:
            raise BadInput(
                f"'{fields.keys['lengths']}' adds up to {lengths.sum():,} steps, but there are {steps:,}. "
                "Write the file again."
            )
        recording.ends = last_rows(lengths)
    if OWN_FORMAT_KEY in fields.archive.entries:
        if not np.array_equal(fields.archive.read(OWN_FORMAT_KEY)[""], OWN_FORMAT):
            raise BadInput("It was recorded by a newer rlrun, in a format unknown to this one. Upgrade rlrun.")
        recording.layout, recording.exact_flags = "rlrun", True
    return recording


def _read_imitation(fields: Fields) -> Recording:
    """Steps end to end with their split points, an extra observation and one flag for each episode."""
    rows = {field: fields.parts(field) for field in ("observations", "actions", "rewards") if field in fields}
    steps = fields.header("actions").shape[0]
    lengths = np.diff([0, *fields.whole_numbers("indices"), steps])
    if (lengths < 1).any():
        raise BadInput(f"'indices' must rise and stay below the {steps:,} steps. Write the file again.")
    observations = fields.numbers("observations", rows["observations"])
    require_rows(fields.keys["observations"], observations, steps + len(lengths))
    rows["observations"], rows["next_observations"] = pair_observations(observations, lengths)
    recording = _assemble(fields, "imitation", rows)
    recording.ends, recording.whole_episodes = last_rows(lengths), True
    if "terminals" in fields:
        terminal = fields.flags("terminals")
        require_rows(fields.keys["terminals"], {"": terminal}, len(lengths))
        recording.terminals, recording.dones = recording.ends & np.repeat(terminal, lengths), True
    return recording


def _read_episode_rows(fields: Fields) -> Recording:
    """Baselines and GAIL: arrays of (episodes, length, ...), padded or pickled where lengths differ."""
    count = fields.header("actions").shape[0]
    episodes = {field: _episodes(fields, field, count) for field in _PER_STEP if field in fields}
    room = np.array([_length(episode) for episode in episodes["actions"]])
    lengths = fields.whole_numbers("lengths") if "lengths" in fields else room
    if (lengths < 1).any() or (lengths > room).any():
        bad = int(np.argmax((lengths < 1) | (lengths > room)))
        raise BadInput(f"Episode {bad + 1} has length {lengths[bad]} and {room[bad]} actions. Write the file again.")
    final_kept = "next_observations" not in fields and _length(episodes["observations"][0]) == room[0] + 1
    rows = {}
    for field, stacks in episodes.items():
        extra = int(final_kept and field == "observations")
        for index, stack in enumerate(stacks):
            try:
                require_rows(fields.keys[field], stack, room[index] + extra)
            except BadInput as error:
                raise BadInput(f"In episode {index + 1}, {error}") from None
            stacks[index] = {path: array[: lengths[index] + extra] for path, array in stack.items()}
        try:
            rows[field] = concatenate_parts(stacks)
        except (KeyError, TypeError, ValueError) as error:
            raise BadInput(
                f"The episodes of '{fields.keys[field]}' differ in shape. Keep one task to a file."
            ) from error
    if final_kept:
        observations = fields.numbers("observations", rows["observations"])
        rows["observations"], rows["next_observations"] = pair_observations(observations, lengths)
    recording = _assemble(fields, "GAIL" if fields.keys.get("lengths") == "len_B" else "Baselines GAIL", rows)
    recording.ends, recording.whole_episodes = last_rows(lengths), True
    return recording


def _episodes(fields: Fields, field: str, count: int) -> list[Parts]:
    parts = fields.parts(field)
    require_rows(fields.keys[field], parts, count)
    advice = f"'{fields.keys[field]}' must hold an array of steps for each episode. Write the file again."
    try:
        episodes = [{path: np.asarray(array[i]) for path, array in parts.items()} for i in range(count)]
    except ValueError as error:
        raise BadInput(advice) from error
    if any(array.ndim == 0 for episode in episodes for array in episode.values()):
        raise BadInput(advice)
    return episodes


def _length(episode: Parts) -> int:
    return len(next(iter(episode.values())))
