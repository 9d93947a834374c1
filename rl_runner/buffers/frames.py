"""Keeps each frame of an image once. Replay's rows hold the frames' places, and stacks are gathered when sampled.

A frame is shared only where its pixels are seen to be equal, so a sampled stack is always what the policy saw.
"""

import io
from collections.abc import Callable
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import torch
from torch import Tensor

from rl_runner.buffers.rows import Layout
from rl_runner.envs.spaces import Adapter, Leaf
from rl_runner.errors import RunFailed
from rl_runner.speed.passes import live

_MOST_FRAMES = 2**24  # the whole numbers that a float32 column holds
_SLACK = 128  # a sweep leaves at least one place in this many free

Stack = tuple[np.ndarray, list[int]]  # the frames' values, and their places


class _Pool:
    """One image's frames. Place 0 is blank, for the absorbing state. A place is free once no row names it."""

    def __init__(self, leaf: Leaf, rows: int, lanes: int, named_places: Callable[[], np.ndarray]) -> None:
        self.leaf, self._named_places = leaf, named_places
        self.pixels = np.zeros((rows + 1, leaf.size // leaf.frames), np.uint8 if leaf.in_bytes else np.float32)
        self._free: list[int] = []
        self._latest: list[Stack | None] = [None] * lanes

    def add(self, obs: np.ndarray, next_obs: np.ndarray, lane: int) -> tuple[list[int], list[int]]:
        if len(self._free) < 2 * self.leaf.frames:
            self._sweep()
        first, second = (flat[self.leaf.columns].reshape(self.leaf.frames, -1) for flat in (obs, next_obs))
        latest = self._latest[lane]
        places = latest[1] if latest and np.array_equal(first, latest[0]) else self._first_stack(first)
        slid = len(first) == 1 or np.array_equal(first[1:], second[:-1])
        next_places = [*places[1:], self._store(second[-1])] if slid else [*map(self._store, second)]
        self._latest[lane] = second.copy(), next_places
        return places, next_places

    def _first_stack(self, frames: np.ndarray) -> list[int]:
        places = [self._store(frames[0])]
        for before, frame in pairwise(frames):
            places.append(places[-1] if np.array_equal(before, frame) else self._store(frame))
        return places

    def _store(self, frame: np.ndarray) -> int:
        place = self._free.pop()
        self.pixels[place] = frame if self.leaf.pixel_scale == 1 else np.rint(frame / self.leaf.pixel_scale)
        return place

    def _sweep(self) -> None:
        used = np.zeros(len(self.pixels), bool)
        used[self._named_places().astype(np.int32)] = used[0] = True
        used[[place for latest in self._latest if latest for place in latest[1]]] = True
        wanted = len(used) // _SLACK + 16 * self.leaf.frames
        self.make_room(int(used.sum()) + wanted)
        # The lowest first, so that pages which were never needed are never touched.
        free = np.r_[np.flatnonzero(~used), len(used) : len(self.pixels)]
        self._free = free[: 8 * wanted][::-1].tolist()

    def make_room(self, frames: int) -> None:
        if frames > _MOST_FRAMES:
            raise RunFailed(f"replay would need more than {_MOST_FRAMES:,} frames. Lower buffer.capacity")
        if frames > len(self.pixels):
            self.pixels.resize((frames, self.pixels.shape[1]), refcheck=False)  # in place, as a copy may not fit

    def gather(self, places: Tensor, into: Tensor) -> None:
        self.pixels.take(places.numpy().astype(np.int32), 0, into.numpy(), "clip")


class Frames:
    """Turns flat observations into packed ones and back. `table` gives replay's rows."""

    def __init__(self, adapter: Adapter, layout: Layout, lanes: int, table: Callable[[], np.ndarray]) -> None:
        self._layout, rows = layout, len(table())
        self._before, self._after = adapter.images[0].offset, int(adapter.absorbing)  # the columns around the images
        ends = (self._before + np.cumsum([leaf.frames for leaf in adapter.images])).tolist()
        self._columns = [slice(end - leaf.frames, end) for leaf, end in zip(adapter.images, ends, strict=True)]
        self._pools = [
            _Pool(leaf, rows, lanes, lambda columns=columns: self._places(table(), columns))  # type: ignore[misc]
            for leaf, columns in zip(adapter.images, self._columns, strict=True)
        ]
        self._lanes, self._added = lanes, 0

    def _places(self, rows: np.ndarray, columns: slice) -> np.ndarray:
        return np.hstack([rows[:, self._layout.obs][:, columns], rows[:, self._layout.next_obs][:, columns]])

    def pack(self, obs: np.ndarray, next_obs: np.ndarray, in_turn: bool = True) -> np.ndarray:
        """A row for each. Write them to the table before the next call. Lanes are taken to come in turn."""
        packed = np.empty((2, self._layout.sizes[0]), np.float32)
        if self._before:
            packed[:, : self._before] = obs[: self._before], next_obs[: self._before]
        if self._after:
            packed[:, -1] = obs[-1], next_obs[-1]
        for pool, columns in zip(self._pools, self._columns, strict=True):
            packed[:, columns] = pool.add(obs, next_obs, self._added % self._lanes)
        self._added += in_turn
        return packed

    def unpack(self, packed: Tensor, device: torch.device) -> Tensor:
        parts = [packed[:, : self._before].to(device)] if self._before else []
        for pool, columns in zip(self._pools, self._columns, strict=True):
            leaf = pool.leaf
            shape = len(packed), leaf.frames, leaf.size // leaf.frames
            frames = torch.empty(shape, dtype=torch.uint8 if leaf.in_bytes else torch.float32)
            live(pool.gather, packed[:, columns], frames)
            values = frames.view(len(packed), -1).to(device).float()  # as bytes, a quarter as much goes to a GPU
            parts.append(values if leaf.pixel_scale == 1 else values.mul_(float(leaf.pixel_scale)))
        parts += [packed[:, -1:].to(device)] if self._after else []
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)

    def dump(self, rows: np.ndarray) -> bytes:
        """The frames that these rows name."""
        file = io.BytesIO()
        for pool, columns in zip(self._pools, self._columns, strict=True):
            np.save(file, places := np.unique(self._places(rows, columns).astype(np.int32)))
            np.save(file, pool.pixels[places])
        return file.getvalue()

    def restore(self, file: BinaryIO) -> None:
        for pool in self._pools:
            pool.make_room(int((places := np.load(file)).max()) + 1)
            pool.pixels[places] = np.load(file)
            pool._free.clear()
