"""A network with memory that is still a function of its rows, so that algorithms need know nothing of time.

After the observation a row has the previous action and reward, and then says which state comes before it: when acting
by the state itself, and in an update by a place in the batch's `past`, which the network unrolls.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from rl_runner.parts.base import ObservationWidth
from rl_runner.speed.cells import unroll_gru, unroll_lstm
from rl_runner.speed.stages import is_bare

# (steps, sequences, columns): an observation, the previous action and reward, the stored states, and 1 at a start.
_UPDATE = SimpleNamespace(past=None)


@contextmanager
def unrolling(past: Tensor | None) -> Iterator[None]:
    _UPDATE.past = past
    try:
        yield
    finally:
        _UPDATE.past = None


@dataclass
class StateColumns:
    """Where a network's state lies among the stored ones. Its copies, such as a target network, start from the same."""

    width: int
    start: int | None = None  # None for a network that is not run while acting, whose sequences start from zeros

    def __deepcopy__(self, memo: Any) -> StateColumns:
        return self


class LSTMCell(nn.LSTMCell):
    """With its two states side by side, the output first."""

    def forward(self, x: Tensor, state: Tensor) -> Tensor:  # type: ignore[override]
        return torch.cat(super().forward(x, state.chunk(2, 1)), 1)  # type: ignore[arg-type]


_FUSED: dict[type, Any] = {nn.GRUCell: unroll_gru, LSTMCell: unroll_lstm}


@dataclass(frozen=True)
class Widths:
    inputs: ObservationWidth  # as the algorithm counts them, with any others around the observation
    obs: int
    previous: int
    output: int
    state: int
    burn_in: int  # steps that pass no gradient


class Remembering(nn.Module):
    """`body` gets the cell's output, the observation's features, and any other inputs, such as a critic's action."""

    def __init__(self, encoder: nn.Module, cell: nn.Module, body: nn.Module, widths: Widths, fast: bool) -> None:
        super().__init__()
        self.encoder, self.cell, self.body = encoder, cell, body
        self.widths, self.stored, self.fast = widths, StateColumns(widths.state), fast

    def forward(self, x: Tensor) -> Tensor:
        inputs, past = self.widths.inputs, _UPDATE.past
        end = x.shape[1] - (int(inputs) - inputs.start - self.widths.obs)
        rows = x[:, inputs.start : end].detach()
        state = self._stored(rows) if past is None else self._unrolled(past).index_select(0, rows[:, -1].long())
        features, state = self.step(rows, state)
        return self.body(torch.cat([state[:, : self.widths.output], features, x[:, : inputs.start], x[:, end:]], 1))

    def step(self, rows: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The observation's features, and the next state."""
        features = self.encoder(rows[:, : self.widths.obs])
        return features, self.cell(self._input(features, rows), self._stored(rows) if state is None else state)

    def _input(self, features: Tensor, rows: Tensor) -> Tensor:
        return torch.cat([features, rows.narrow(1, self.widths.obs, self.widths.previous)], 1)

    def _stored(self, rows: Tensor) -> Tensor:
        if self.stored.start is None:
            return rows.new_zeros(len(rows), self.stored.width)
        return rows.narrow(1, self.widths.obs + self.widths.previous + self.stored.start, self.stored.width)

    def _unrolled(self, past: Tensor) -> Tensor:
        """The state before each step, and then the state after each."""
        rows = past.flatten(0, 1)
        inputs = self._input(self.encoder(rows[:, : self.widths.obs]), rows).unflatten(0, past.shape[:2])
        goes_on, burn_in, state = 1 - past[:, :, -1:], self.widths.burn_in, self._stored(past[0])
        is_plain = self.fast and getattr(self.cell, "bias", None) is True and is_bare(self.cell)
        unroll: Any = _FUSED.get(type(self.cell), _unroll) if is_plain else _unroll
        with torch.no_grad():
            early = unroll(self.cell, inputs[:burn_in], state, goes_on[:burn_in]) if burn_in else (state[None],) * 2
        late = unroll(self.cell, inputs[burn_in:], early[1][-1], goes_on[burn_in:])
        return torch.cat([early[0][:burn_in], late[0], early[1][:burn_in], late[1]]).flatten(0, 1)


def _unroll(cell: nn.Module, inputs: Tensor, state: Tensor, goes_on: Tensor) -> tuple[Tensor, Tensor]:
    before, after = [], []
    for x, keep in zip(inputs, goes_on, strict=True):
        before.append(state := state * keep)
        after.append(state := cell(x, state))
    return torch.stack(before), torch.stack(after)
