"""The latest rollout, for algorithms that learn only from their current policy's steps."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from rl_runner.buffers.batch import Transitions
from rl_runner.buffers.replay import ReplayBuffer
from rl_runner.config.declarations import declarations
from rl_runner.config.tree import Config
from rl_runner.parts.base import Setup

NO_STEP = 2  # in the column of ends


class RolloutBuffer(ReplayBuffer):
    """A ring that one rollout fills exactly. Each epoch deals out all its rows, in a new order."""

    on_policy = True

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        buffer = config["buffer"]
        if buffer["capacity"] != config["algo"].get("rollout_steps"):
            yield "buffer=rollout holds exactly one rollout. Set algo.rollout_steps, and leave buffer.capacity."
        if buffer["n_step"] > 1 or buffer["prioritized"]:
            yield "A rollout is learned from evenly, by algo.gae_lambda: drop buffer.n_step and buffer.prioritized."
        if config["demos"]["path"] is not None and not declarations(config)["reward"].replaces_reward:
            yield "A rollout holds only the current policy's steps. Drop demos.path, or use reward=adversarial."
        if config["reward"].get("absorbing") is True:
            yield "A rollout has no room for absorbing states. Add reward.absorbing=false."

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._minibatch = torch.zeros(setup.config["algo"]["batch_size"], dtype=torch.long, device=self.device)
        self.order, self.dealt, self._epoch = np.arange(self._capacity), 0, self._capacity
        self.notes, self.noted_at = torch.zeros(0, device=self.device), 0

    @property
    def awaits_review(self) -> bool:
        return self.written % self._capacity == 0 and self.noted_at != self.written

    def void(self, serials: np.ndarray) -> None:
        self._table[self.slot(serials), self._layout.ended] = NO_STEP

    def _uniform_slots(self, count: int) -> Tensor:
        if self._lanes == 1:  # all its rows are steps
            return super()._uniform_slots(count)
        is_step = self._rows[:, self._layout.ended] != NO_STEP
        return torch.multinomial(is_step.float(), count, replacement=True, generator=self.generator)

    def in_order(self, rows: int) -> Iterator[Transitions]:
        """A row that is no step has the weight 0."""
        self.catch_up()
        for slots in torch.arange(self._capacity, device=self.device).split(rows):
            steps = self._gather(slots)
            steps.weights = (self._rows[slots, self._layout.ended, None] != NO_STEP).float()
            yield self._delivered(steps)

    def episode_ends(self) -> np.ndarray:
        """A row for each round, and a column for each lane."""
        return (self._table[:, self._layout.ended] > 0).reshape(-1, self._lanes)

    def annotate(self, notes: Tensor) -> None:
        # In place, where a recording reads them.
        self.notes = self.notes.copy_(notes) if self.notes.shape == notes.shape else notes.to(self.device)
        self.noted_at, self.dealt = self.written, 0
        self._deal()

    def _to_deal(self) -> np.ndarray:
        """Minibatches keep their size, so some steps come twice in place of the rows that are none."""
        steps = np.flatnonzero(self._table[:, self._layout.ended] != NO_STEP)
        return self.order if len(steps) == self._capacity == len(self.order) else steps

    def _deal(self) -> None:
        if not self.dealt:
            self.order = self._to_deal()
            self.rng.shuffle(self.order)
        self._show()

    def _show(self) -> None:
        slots = self.order.take(np.arange(len(self._minibatch)) + self.dealt, mode="wrap")
        self._minibatch.copy_(torch.from_numpy(slots))

    def count_update(self) -> None:
        self.dealt += len(self._minibatch)
        self.dealt *= self.dealt < self._epoch
        self._deal()

    def restored(self) -> None:
        super().restored()
        self._show()

    def sample(self, count: int) -> Transitions:
        steps = self._gather(self._minibatch)
        steps.notes = self.notes.index_select(0, self._minibatch)
        return self._delivered(steps)
