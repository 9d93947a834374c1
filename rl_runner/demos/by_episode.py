"""HDF5 files that keep each episode in arrays of its own: robomimic's and d3rlpy's."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial

import numpy as np

from rl_runner.demos.archive import Archive, Entry
from rl_runner.demos.recording import Stack, join_path
from rl_runner.errors import BadInput

_NAMES = {
    "robomimic": re.compile(r"data/demo_(?P<episode>\d+)/(?P<key>(next_)?obs|actions|rewards|dones)(/(?P<part>.+))?"),
    "d3rlpy": re.compile(r"(?P<key>observations|actions|rewards|terminated)_(?P<episode>\d+)(_(?P<part>\d+))?"),
}


def joined_episodes(archive: Archive) -> tuple[str, Archive, np.ndarray] | None:
    """The layout, the archive as it would be with one row a step, and the episodes' lengths."""
    for layout, pattern in _NAMES.items():
        found: dict[int, dict[str, Entry]] = {}
        for name, entry in archive.entries.items():
            if match := pattern.fullmatch(name):
                found.setdefault(int(match["episode"]), {})[join_path(match["key"], match["part"] or "")] = entry
        if any("actions" in episode for episode in found.values()) and "actions" not in archive.entries:
            entries, lengths = _join(layout, dict(sorted(found.items())))
            return layout, replace(archive, entries=entries), lengths
    return None


def _join(layout: str, episodes: dict[int, dict[str, Entry]]) -> tuple[dict[str, Entry], np.ndarray]:
    keys = list(dict.fromkeys(key for episode in episodes.values() for key in episode))
    if layout == "robomimic" and not any(key.startswith("obs") for key in keys):
        raise BadInput(
            "It has robomimic's layout, but no 'obs'. Extract them with robomimic's dataset_states_to_obs.py."
        )
    first = next(iter(episodes.values()))
    lengths = []
    for number, episode in episodes.items():
        if lacking := [key for key in keys if key not in episode]:
            raise BadInput(f"{layout}'s episode {number} has no '{lacking[0]}'. Write the file again.")
        lengths.append((*episode["actions"].shape, 0)[0])
        for key, entry in episode.items():
            wanted = () if key == "terminated" else (lengths[-1], *first[key].shape[1:])
            if entry.shape != wanted or not lengths[-1]:
                raise BadInput(
                    f"In {layout}'s episode {number}, of {lengths[-1]:,} steps, '{key}' has shape {entry.shape}. "
                    "Give each episode a step or more, and each step a row of the same shape."
                )
    entries = {}
    for key in keys:
        pieces = [episode[key] for episode in episodes.values()]
        shape, size = (sum(lengths), *pieces[0].shape[1:]), sum(piece.stored_bytes for piece in pieces)
        entries[key] = Entry(shape, size, False, partial(_end_to_end, pieces, lengths))
    return entries, np.array(lengths)


def _end_to_end(pieces: list[Entry], lengths: list[int]) -> np.ndarray:
    stack = Stack()
    for piece, length in zip(pieces, lengths, strict=True):
        # One flag for the whole episode goes on its last row.
        stack.add(piece.read() if piece.shape else (np.arange(length) == length - 1) & bool(piece.read()))
    return stack.array()
