"""Lays episodes end to end, as they are read one by one."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from rl_runner.demos.fields import Fields
from rl_runner.demos.recording import Parts, Recording, counted
from rl_runner.errors import BadInput


def read_episodes(layout: str, episodes: Iterable[tuple[int, Parts]], mask_names: tuple[str, ...]) -> Recording:
    arrays, lengths = end_to_end(episodes)
    recording = Fields(arrays, lambda _: arrays, mask_names).as_episodes(layout, lengths)
    # Datasets of continuing tasks flag each success, though the episode goes on.
    if early := np.count_nonzero(recording.flagged != recording.ends):
        recording.repairs.append(f"ignored {counted(early, 'end flag')} inside episodes")
    for flags in (recording.terminals, recording.timeouts):
        if flags is not None:
            flags &= recording.ends
    return recording


def end_to_end(episodes: Iterable[tuple[int, Parts]], actions: str = "actions") -> tuple[Parts, np.ndarray]:
    """The arrays of numbered episodes, and their lengths. A single value becomes a row."""
    stacks: dict[str, _Stack] = defaultdict(_Stack)
    first, lengths = None, []
    for number, episode in episodes:
        if not (steps := count_steps(episode, actions)):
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
            stacks[name].add(np.atleast_1d(rows))
    return {name: stack.array() for name, stack in stacks.items()}, np.array(lengths)


def count_steps(episode: Parts, actions: str) -> int:
    """By the array of this name, or by its first part."""
    return next((len(rows) for name, rows in episode.items() if name.split("/")[0] == actions and rows.ndim), 0)


class _Stack:
    """Rows of one shape, joined as they come so that they are never held twice."""

    def __init__(self) -> None:
        self._bytes, self._rows = bytearray(), 0
        self._dtype, self._shape = np.dtype(bool), tuple[int, ...]()

    def add(self, rows: np.ndarray) -> None:
        if rows.dtype.kind not in "biufUS":
            raise BadInput(f"It holds {rows.dtype} values. Store numbers there.")
        wider = np.promote_types(self._dtype, rows.dtype) if self._rows else rows.dtype
        if wider != self._dtype:
            self._bytes, self._dtype = bytearray(self.array().astype(wider)), wider
        self._bytes += rows.astype(wider, copy=False).tobytes()
        self._rows, self._shape = self._rows + len(rows), rows.shape[1:]

    def array(self) -> np.ndarray:
        return np.frombuffer(self._bytes, self._dtype).reshape(self._rows, *self._shape)
