"""Where replay's rows lie: demonstrations that stay for good, then a ring of the agent's own transitions."""

import io
import math
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np
import torch

from rl_runner.buffers.frames import Frames
from rl_runner.buffers.rows import Layout, lengthened, planned_rows, row_bytes, with_absorbing_states
from rl_runner.parts.base import Setup
from rl_runner.parts.options import as_attributes

_SPAN_BYTES = 32_000_000
_DONOR_ROUNDS = 100


class Ring:
    """The table is as long as the run needs, and grows if more comes. No number depends on its length.

    Each round adds a row for each lane, so an episode's next row lies that many further on.
    Checkpoints save and restore the rows a span at a time.
    """

    rng: np.random.Generator

    def __init__(self, setup: Setup) -> None:
        self._layout, self._lanes = Layout(setup.adapter, True, setup.recalled), setup.config["env"]["count"]
        self._demo_rows = 0 if setup.demos is None else len(setup.demos.table)
        self._capacity = int(as_attributes(setup.config["buffer"], "buffer", setup.unread).capacity)
        # A window looks ahead of the newest row, and one step may add two.
        self._spare = setup.config["buffer"]["n_step"] * self._lanes + 2
        length = self._length_for(planned_rows(setup.config, setup.adapter))
        self._table = np.zeros((length, self._layout.width), np.float32)
        self._frames = None
        if setup.adapter.images:
            self._frames = Frames(setup.adapter, self._layout, self._lanes, lambda: self._table)
        if setup.demos is not None:
            self._add_demonstrations(setup.demos.table, Layout(setup.adapter))
        # Frames are copied on their way to a checkpoint.
        self._longest_span = max(_SPAN_BYTES // row_bytes(setup.adapter), 1) if self._frames else self._capacity
        self._absorbing, self._room = setup.adapter.absorbing, self._room_in_table()
        self.written = 0  # rows that the agent has ever added
        self.cuts: list[int] = []  # rows at which an episode was abandoned after they had been saved

    def _add_demonstrations(self, table: np.ndarray, layout: Layout) -> None:
        if self._frames is None:
            self._table[: len(table)] = table
            return
        for row, stored in zip(table, self._table, strict=False):
            obs, next_obs = self._frames.pack(row[layout.obs], row[layout.next_obs], in_turn=False)
            stored[:] = np.r_[obs, row[layout.obs.stop : layout.next_obs.start], next_obs, row[layout.terminated :]]

    def _length_for(self, rows: int) -> int:
        return int(self._demo_rows + min(rows + self._spare, self._capacity))

    def _room_in_table(self) -> float:
        rows = len(self._table) - self._demo_rows
        return math.inf if rows == self._capacity else rows - self._spare

    def _grow(self, rows: int) -> None:
        """Makes room for twice as many of the agent's rows."""
        self._table = lengthened(self._table, self._length_for(2 * rows))
        self._room = self._room_in_table()

    def __len__(self) -> int:
        return self._demo_rows + min(self.written, self._capacity)

    def add(self, obs: Any, action: Any, reward: Any, next_obs: Any, terminated: Any, ended: Any, info: Any) -> None:
        """One step, or a row for each lane."""
        if self._frames is not None:
            if obs.ndim > 1:  # a frame's place is taken only once its row is written
                for row in zip(obs, action, reward, next_obs, terminated, ended, repeat(None)):
                    Ring.add(self, *row)
                return
            obs, next_obs = self._frames.pack(obs, next_obs)
        layout, alone = self._layout, obs.ndim == 1 and not self._absorbing
        # A lone row is written in its place, which is ready for it.
        shape = *obs.shape[:-1], layout.width
        rows = self._table[self.slot(self.written)] if alone else np.empty(shape, np.float32, like=obs)
        columns = rows.T
        columns[layout.obs], columns[layout.action], columns[layout.next_obs] = obs.T, action.T, next_obs.T
        columns[layout.reward], columns[layout.terminated] = reward, terminated
        columns[layout.ended] = terminated | ended
        if alone and self.written < self._room:
            self.written += 1
        else:
            rows = rows.reshape(-1, layout.width)
            self._append(with_absorbing_states(rows, layout) if self._absorbing else rows)

    def _append(self, rows: np.ndarray) -> None:
        end, first = self.written + len(rows), self.slot(self.written)
        if end > self._room:
            self._grow(end)
        wraps = first + len(rows) > len(self._table)
        self._table[self.slot(np.arange(self.written, end)) if wraps else slice(first, first + len(rows))] = rows
        self.written = end

    def void(self, serials: np.ndarray) -> None:
        """These rows of the latest round are no steps: their lanes were only reset.

        Each becomes a copy of a recent step, on its own, so that rounds stay whole and any way of sampling is safe.
        """
        first = int(serials[0])
        recent = self.rng.integers(max(self.oldest, first - _DONOR_ROUNDS * self._lanes), first, len(serials))
        self._copy(self.slot(recent), self.slot(serials))

    def _copy(self, sources: np.ndarray, slots: np.ndarray) -> None:
        self._table[slots] = self._table[sources]
        self._table[slots, self._layout.ended] = 1

    def finish_round(self) -> int:
        """For a checkpoint of format 1, which could fall between two lanes' steps. Returns the rows that it adds."""
        if missing := 0 if self._absorbing else -self.written % self._lanes:
            self.cuts += range(max(self.written - self._lanes, 0), self.written - self._lanes + missing)
            self._append(np.tile(self._table[self.slot(self.written - 1)], (missing, 1)))
            self.void(np.arange(self.written - missing, self.written))
            self.restored()
        return missing

    def slot(self, serial: Any) -> Any:
        """Where the agent's `serial`-th row goes."""
        return self._demo_rows + serial % self._capacity

    def stored_steps(self, first: int, end: int) -> Iterator[tuple[Any, ...]]:
        """The arguments of `add` that would store these rows of the agent's again."""
        layout, host = self._layout, torch.device("cpu")
        for slot in self.slot(np.arange(first, end)):
            row = self._table[slot]
            pair = np.stack([row[layout.obs], row[layout.next_obs]])
            obs, next_obs = self._frames.unpack(torch.from_numpy(pair), host).numpy() if self._frames else pair
            ending = bool(row[layout.terminated]), bool(row[layout.ended])
            yield obs, row[layout.action], row[layout.reward], next_obs, *ending, self._info(slot)

    def _info(self, slot: int) -> dict[str, Any]:
        return {}

    @property
    def oldest(self) -> int:
        return max(self.written - self._capacity, 0)

    def spans(self, since: int) -> Iterator[tuple[int, int]]:
        """The rows from `since` on that are still stored, as ranges that do not wrap."""
        first = max(since, self.oldest)
        while first < self.written:
            end = min(self.written, first - first % self._capacity + self._capacity, first + self._longest_span)
            yield first, end
            first = end

    def span_bytes(self, first: int, end: int) -> memoryview:
        """The rows' own memory, to write out or read into without a copy."""
        if end > self._room:
            self._grow(end)
        return self._table[self.slot(first) : self.slot(end - 1) + 1].data.cast("B")

    def span_extras(self, first: int, end: int) -> bytes:
        return self._frames.dump(self._table[self.slot(first) : self.slot(end - 1) + 1]) if self._frames else b""

    def restore_extras(self, first: int, end: int, extras: bytes) -> bytes:
        """Returns what follows its own share, for a subclass."""
        if self._frames is None:
            return extras
        self._frames.restore(file := io.BytesIO(extras))
        return file.read()

    def restored(self) -> None:
        """Called once the rows and the state are back."""
        self.cuts = [serial for serial in self.cuts if serial >= self.oldest]
        ends, slots = self._table[:, self._layout.ended], self.slot(np.array(self.cuts, int))
        ends[slots] = np.maximum(ends[slots], 1)

    def abandon_episode(self) -> None:
        """End the episodes of all lanes' newest rows, as a time limit would."""
        self.cuts += range(max(self.written - self._lanes, 0), self.written)
        self.restored()
