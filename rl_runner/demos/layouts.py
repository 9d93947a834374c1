"""Recognises how a file arranges its episodes, and lays them end to end."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from rl_runner.demos.archive import Entry, open_archive, require_room
from rl_runner.demos.choices import Choices
from rl_runner.demos.fields import PER_STEP, Fields, unpickled
from rl_runner.demos.lanes import question_order
from rl_runner.demos.padding import without_padding, without_resets
from rl_runner.demos.recording import OWN_FORMAT, OWN_FORMAT_KEY, Parts, Recording, counted, episode_ends, join_path
from rl_runner.errors import BadInput

_EPISODE_MARKS = ("terminals", "timeouts", "episode_starts", "lengths", "next_observations", "episode_ends")
# These keep each episode in arrays of its own.
_BY_EPISODE = {
    "robomimic": re.compile(r"data/demo_(?P<episode>\d+)/(?P<key>(next_)?obs|actions|rewards|dones)(/(?P<part>.+))?"),
    "d3rlpy": re.compile(r"(?P<key>observations|actions|rewards|terminated)_(?P<episode>\d+)(_(?P<part>\d+))?"),
}


def read_layout(path: Path, choices: Choices, mask_names: tuple[str, ...]) -> Recording:
    with open_archive(path, choices.allow_pickle) as (kind, entries):
        if not (recording := _read_by_episode(entries, mask_names)):
            recording = _read_arrays(entries, mask_names)
            if recording.flags != "exact":
                question_order(recording, entries, choices)
                recording = without_resets(without_padding(recording, choices), choices)
    # As from a vector environment, whose axes are (steps, environments) and would be misread.
    if recording.whole_episodes and (recording.flagged != recording.ends).any():
        raise BadInput(
            "The arrays look like (episodes, length, ...), but an end is flagged inside an episode. "
            "Store one row a step, with the episodes one after another."
        )
    recording.layout += f" {kind} ({', '.join(recording.keys)})"
    return recording


def _read_by_episode(entries: dict[str, Entry], mask_names: tuple[str, ...]) -> Recording | None:
    for layout, pattern in _BY_EPISODE.items():
        episodes: dict[int, dict[str, Entry]] = {}
        for match in filter(None, map(pattern.fullmatch, entries)):
            name = join_path(match["key"], match["part"] or "")
            episodes.setdefault(int(match["episode"]), {})[name] = entries[match[0]]
        names = {name for episode in episodes.values() for name in episode}
        if "actions" not in names or "actions" in entries:
            continue
        if layout == "robomimic" and not any(name.startswith("obs") for name in names):
            raise BadInput(
                "It has robomimic's layout, but no 'obs'. Extract them with robomimic's dataset_states_to_obs.py."
            )
        require_room([entry for episode in episodes.values() for entry in episode.values()])
        read = ((n, {name: entry.read() for name, entry in episodes[n].items()}) for n in sorted(episodes))
        return read_episodes(layout, read, mask_names)
    return None


def _read_arrays(entries: dict[str, Entry], mask_names: tuple[str, ...]) -> Recording:
    def read(names: list[str]) -> Parts:
        require_room([entries[name] for name in names])
        return {name: entries[name].read() for name in names}

    fields = Fields(entries, read, mask_names)
    if "indices" in fields and len(fields.first("observations")) != len(fields.first("actions")):
        return _read_imitation(fields)
    if _has_a_row_per_episode(fields):
        return _read_episode_rows(fields)
    return _read_step_rows(fields, entries)


def _has_a_row_per_episode(fields: Fields) -> bool:
    actions = fields.first("actions")
    if "lengths" in fields:
        return len(fields.first("lengths")) == len(actions)
    # A field of one number a step shows most plainly whether there is an axis to spare.
    for field in ("rewards", "terminals", "timeouts", "episode_starts"):
        if field in fields:
            rows = fields.first(field)
            if rows.dtype.hasobject and rows.ndim == 1:
                return any(isinstance(row, list | np.ndarray) and np.size(row) > 1 for row in rows)
            return rows.ndim > 1 and rows.shape[1] > 1
    if "episode_returns" in fields:
        return len(fields.first("episode_returns")) == len(actions)
    shape = fields.first("observations").shape
    return actions.dtype.hasobject or (len(shape) > 2 and shape[1] > 1)


def _read_step_rows(fields: Fields, entries: dict[str, Entry]) -> Recording:
    """D4RL, Stable-Baselines and our own: one stream of steps."""
    fields.require("key that shows where episodes end", _EPISODE_MARKS)
    recording = fields.as_steps("D4RL-style")
    steps = len(recording.actions)
    fields.require_rows(("episode_starts", "episode_ends"), steps)
    if "episode_starts" in fields:
        recording.layout, recording.ends = "Stable-Baselines", np.append(fields.flags("episode_starts")[1:], True)
    elif "episode_ends" in fields:
        recording.layout, recording.ends = "d3rlpy 1", fields.flags("episode_ends")
    elif "lengths" in fields:
        lengths = fields.whole_numbers("lengths")
        if lengths.sum() != steps:
            raise BadInput(
                f"'{fields.keys['lengths']}' adds up to {lengths.sum():,} steps, but there are {steps:,}. "
                "Write the file again."
            )
        recording.ends = episode_ends(lengths)
    if OWN_FORMAT_KEY in entries:
        if not np.array_equal(entries[OWN_FORMAT_KEY].read(), OWN_FORMAT):
            raise BadInput("It was recorded by a newer rlrun, in a format unknown to this one. Upgrade rlrun.")
        recording.layout, recording.flags = "rlrun", "exact"
        recording.action_repeat = int(entries["action_repeat"].read()) if "action_repeat" in entries else None
    return recording


def _read_imitation(fields: Fields) -> Recording:
    """Steps end to end with their split points, an extra observation and one flag for each episode."""
    steps = len(fields.first("actions"))
    lengths = np.diff([0, *fields.whole_numbers("indices"), steps])
    if (lengths < 1).any():
        raise BadInput(f"'indices' must rise and stay below the {steps:,} steps. Write the file again.")
    fields.require_rows(["observations"], steps + len(lengths))
    recording = fields.as_episodes("imitation", lengths)
    recording.flags = "dones"
    return recording


def _read_episode_rows(fields: Fields) -> Recording:
    """Baselines and GAIL: arrays of (episodes, length, ...), padded or pickled where lengths differ."""
    actions, count = fields.keys["actions"], len(fields.first("actions"))
    fields.require_rows(PER_STEP, count)
    stated = fields.whole_numbers("lengths") if "lengths" in fields else None
    stored = {name: fields.arrays.pop(name) for field in PER_STEP for name in fields.names(field, fields.arrays)}

    def episode(index: int) -> Parts:
        arrays = unpickled({name: rows[index] for name, rows in stored.items()})
        if stated is None:
            return arrays
        room = _count_steps(arrays, actions)
        if (padding := room - stated[index]) < 0:
            raise BadInput(f"Episode {index + 1} has length {stated[index]} and {room} actions. Write the file again.")
        return {name: rows[: len(rows) - padding] if rows.ndim else rows for name, rows in arrays.items()}

    arrays, lengths = _end_to_end(enumerate(map(episode, range(count)), start=1), actions)
    fields.arrays |= arrays
    return fields.as_episodes("GAIL" if fields.keys.get("lengths") == "len_B" else "Baselines GAIL", lengths)


def read_episodes(layout: str, episodes: Iterable[tuple[int, Parts]], mask_names: tuple[str, ...]) -> Recording:
    arrays, lengths = _end_to_end(episodes)
    recording = Fields(arrays, lambda _: arrays, mask_names).as_episodes(layout, lengths)
    # Datasets of continuing tasks flag each success, though the episode goes on.
    if early := np.count_nonzero(recording.flagged != recording.ends):
        recording.repairs.append(f"ignored {counted(early, 'end flag')} inside episodes")
    for flags in (recording.terminals, recording.timeouts):
        if flags is not None:
            flags &= recording.ends
    return recording


def _end_to_end(episodes: Iterable[tuple[int, Parts]], actions: str = "actions") -> tuple[Parts, np.ndarray]:
    """The arrays of numbered episodes, and their lengths. A single value becomes a row."""
    stacks, dtypes, counts = defaultdict[str, bytearray](bytearray), dict[str, np.dtype](), Counter[str]()
    first, lengths = None, []
    for number, episode in episodes:
        if not (steps := _count_steps(episode, actions)):
            raise BadInput(f"Episode {number} has no steps in '{actions}'. Give each episode a step or more.")
        # How many rows each array has beyond the steps, and the shape of one.
        forms = {name: rows.shape and (len(rows) - steps, rows.shape[1:]) for name, rows in episode.items()}
        first = first or forms
        if odd := [name for name in first | forms if forms.get(name) != first.get(name)]:
            found = f"has shape {episode[odd[0]].shape}" if odd[0] in episode else "is missing"
            raise BadInput(
                f"In episode {number}, of {steps:,} steps, '{odd[0]}' {found}, unlike in the first. "
                "Keep one task to a file, and store each episode alike."
            )
        lengths.append(steps)
        for name, rows in episode.items():
            if rows.dtype.kind not in "biufUS":
                raise BadInput(f"It holds {rows.dtype} values. Store numbers there.")
            if (wider := np.promote_types(dtypes.setdefault(name, rows.dtype), rows.dtype)) != dtypes[name]:
                stacks[name], dtypes[name] = bytearray(np.frombuffer(stacks[name], dtypes[name]).astype(wider)), wider
            # Joined as they come, so that they are never held twice.
            stacks[name] += rows.astype(wider, copy=False).tobytes()
            counts[name] += len(np.atleast_1d(rows))
    shapes = {name: (count, *episode[name].shape[1:]) for name, count in counts.items()}
    return {name: np.ndarray(shapes[name], dtypes[name], stacks[name]) for name in shapes}, np.array(lengths)


def _count_steps(episode: Parts, actions: str) -> int:
    """By the array of this name, or by its first part."""
    return next((len(rows) for name, rows in episode.items() if name.split("/")[0] == actions and rows.ndim), 0)
