"""For networks with memory: buffers whose batches are windows of one lane's steps, with the steps that led to them.

A window runs on across the ends of episodes, where the state is cleared, so nothing is padded.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_runner.buffers.batch import Transitions, last_rows
from rl_runner.buffers.replay import ReplayBuffer
from rl_runner.buffers.rollout import NO_STEP, RolloutBuffer
from rl_runner.errors import BadInput
from rl_runner.parts.base import Setup
from rl_runner.speed.passes import live, unwatched

_WORST_STEPS_SHARE = 0.9  # of a window's priority; the rest is its mean error (Kapturowski et al. 2019)


class Sequences(ReplayBuffer):
    """Each row also holds what was remembered before its step, whether it began an episode, and what after it."""

    _samples_on_host = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        network, memory = setup.network, setup.memory
        assert network is not None and memory is not None
        self._previous, self._before = memory.previous, memory.rows.shape[1]
        rounds = max(self._capacity // self._lanes, 1)
        self._window = min(network.options.window, rounds)
        if self.on_policy:  # of equal length, and overlapping as little as can be
            self._window = math.ceil(rounds / math.ceil(rounds / self._window))
        self._burn_in = 0 if self.on_policy else network.options.burn_in
        count = -(-setup.config["algo"]["batch_size"] // self._window)
        self._past = torch.zeros(self._burn_in + self._window + self.options.n_step - 1, count, dtype=torch.long)
        self._places = torch.zeros(self._window * count, dtype=torch.long)  # of the batch's rows, in `_past`

    def _copy(self, sources: np.ndarray, slots: np.ndarray) -> None:
        super()._copy(sources, slots)
        self._table[slots, self._layout.ended] = NO_STEP  # out of its place, it has the wrong past

    def _gather(self, slots: Tensor, length: Tensor | None = None) -> Transitions:
        steps = super()._gather(slots, length)
        steps.action = steps.action[:, : self._setup.adapter.action_width]
        return steps

    def _plan(self, begin: np.ndarray, lane: np.ndarray) -> None:
        """For windows from these rounds on. Where one holds fewer steps than it has rows, some come twice."""
        oldest, newest = -(-self.oldest // self._lanes), self.written // self._lanes - 1
        begin = begin.clip(oldest, newest)
        rounds = np.maximum(begin - self._burn_in, oldest) + np.arange(len(self._past))[:, None]
        slots = self.slot(rounds.clip(max=newest) * self._lanes + lane)
        is_step = (rounds >= begin) & (rounds < begin + self._window) & (rounds <= newest)
        is_step &= self._table[slots, self._layout.ended] != NO_STEP
        turns = np.arange(self._window)[:, None] % is_step.sum(0).clip(1)
        steps = np.take_along_axis(np.argsort(~is_step, 0, kind="stable"), turns, 0)
        self._past.numpy()[:], self._places.numpy()[:] = slots, (steps * len(lane) + np.arange(len(lane))).ravel()

    def _plan_around(self, slots: Tensor) -> None:
        rounds, lane = np.divmod(self.written - 1 - (self.written - 1 - slots.numpy()) % self._capacity, self._lanes)
        self._plan(rounds - rounds % self._window, lane)

    def sample(self, count: int) -> Transitions:
        unwatched(self.catch_up)
        drawn = torch.as_tensor(self.choose(self._past.shape[1]))
        live(lambda: self._plan_around(drawn))
        steps = self._windows(slots := self._past.take(self._places))
        if self.priorities is not None:
            self._keep_sampled(torch.cat([slots, drawn]))  # which may be no step, and so not among them
            weights = self.priorities.importance_weights(drawn, lambda: self._step)
            steps.weights = None if weights is None else weights.repeat(self._window, 1)
        return self._with_past(steps)

    def _with_past(self, steps: Transitions) -> Transitions:
        rows = self._rows.index_select(0, self._past.view(-1))
        obs, recalled = rows[:, self._layout.obs], rows[:, self._layout.recalled].to(self._batch_device)
        obs = self._frames.unpack(obs, self._batch_device) if self._frames else obs.to(self._batch_device)
        later = torch.arange(self.options.n_step).unsqueeze(1) * self._past.shape[1]
        places = (self._places + later).view(-1).to(self._batch_device)
        own, place = recalled.index_select(0, places), places.unsqueeze(1).float()
        before = torch.cat([own[:, : self._previous], place], 1)
        after = torch.cat([own.narrow(1, self._before + 1, self._previous), place + len(rows)], 1)
        steps = self._beside(self._delivered(steps), before, after)
        steps.past = torch.cat([obs, recalled[:, : self._before + 1]], 1).unflatten(0, self._past.shape)
        return steps

    @staticmethod
    def _beside(steps: Transitions, before: Tensor, after: Tensor) -> Transitions:
        steps.obs = torch.cat([steps.obs, before[: len(steps.obs)]], 1)
        steps.next_obs = torch.cat([steps.next_obs, after[: len(steps.next_obs)]], 1)
        if steps.last_obs is not None and steps.length is not None:
            steps.last_obs = torch.cat([steps.last_obs, after[last_rows(steps.length)]], 1)
        return steps

    def _errors(self, q: Tensor, target: Tensor, rows: int) -> Tensor:
        """A window's, for each of its steps and for the row that it was drawn by."""
        errors = super()._errors(q, target, len(self._places)).view(self._window, -1)
        return torch.lerp(errors.mean(0), errors.amax(0), _WORST_STEPS_SHARE).repeat(self._window + 1)


class RolloutSequences(Sequences, RolloutBuffer):
    """Deals out all lanes' windows, again and again. The stored states are fresh, so none is burnt in."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        rounds = self._capacity // self._lanes
        begins = np.arange(0, rounds, self._window).clip(max=rounds - self._window)
        self.order = (begins[:, None] * self._lanes + np.arange(self._lanes)).ravel()
        self._minibatch = torch.zeros(self._past.shape[1], dtype=torch.long)
        self._epoch = len(self.order)

    def in_order(self, rows: int) -> Iterator[Transitions]:
        memories = self._rows[:, self._layout.recalled].split(rows)
        for steps, recalled in zip(super().in_order(rows), memories, strict=True):
            recalled = recalled.to(self._batch_device)
            yield self._beside(steps, recalled[:, : self._before], recalled[:, self._before + 1 :])

    def _to_deal(self) -> np.ndarray:
        return super()._to_deal() if self._window == 1 else self.order  # a longer window always holds a step

    def _show(self) -> None:
        super()._show()
        if self.noted_at == self.written > 0:
            begin, lane = np.divmod(self._minibatch.numpy(), self._lanes)
            self._plan(begin + self.oldest // self._lanes, lane)

    def sample(self, count: int) -> Transitions:
        steps = self._gather(slots := self._past.take(self._places))
        steps.notes = self.notes.index_select(0, slots)
        return self._with_past(steps)


def in_sequences(kind: Any) -> Any:
    """The class of buffer, a user's too, for a network with memory."""
    if kind.sample not in (ReplayBuffer.sample, RolloutBuffer.sample):
        raise BadInput(f"With memory, {kind.__name__}.sample would never be called. Define choose(count) instead.")
    return type(kind.__name__, (RolloutSequences if kind.on_policy else Sequences, kind), {})
