"""The latest rollout, for algorithms that learn only from their current policy's steps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from rl_runner.buffers.batch import Transitions
from rl_runner.buffers.replay import ReplayBuffer
from rl_runner.config.declarations import declarations
from rl_runner.config.tree import Config
from rl_runner.part import Setup


class RolloutBuffer(ReplayBuffer):
    """A ring that one rollout fills exactly. Each epoch deals out all its rows, in a new order."""

    _samples_on_host = True  # so that the order is the same on every device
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
        self._minibatch = torch.zeros(setup.config["algo"]["batch_size"], dtype=torch.long)
        self.order, self.dealt = np.arange(self._capacity), 0
        self.notes, self.noted_at = torch.zeros(0), 0

    @property
    def reviewed(self) -> bool:
        return self.noted_at == self.written

    def in_order(self, rows: int) -> Iterator[Transitions]:
        for slots in torch.arange(self._capacity).split(rows):
            yield self._delivered(self._gather(slots, len(slots)))

    def episode_ends(self) -> np.ndarray:
        """A row for each round, and a column for each environment."""
        return self._table[:, self._layout.ended].reshape(-1, self._lanes) > 0

    def annotate(self, notes: Tensor) -> None:
        # In place, where a recording reads them.
        self.notes = self.notes.copy_(notes) if self.notes.shape == notes.shape else notes.cpu()
        self.noted_at = self.written
        self._deal()

    def _deal(self) -> None:
        if not self.dealt:
            self.rng.shuffle(self.order)
        self._minibatch.numpy()[:] = self.order[self.dealt : self.dealt + len(self._minibatch)]

    def count_update(self) -> None:
        self.dealt = (self.dealt + len(self._minibatch)) % self._capacity
        self._deal()

    def restored(self) -> None:
        super().restored()
        self._minibatch.numpy()[:] = self.order[self.dealt : self.dealt + len(self._minibatch)]

    def sample(self, count: int) -> Transitions:
        steps = self._gather(self._minibatch, count)
        steps.notes = self.notes.index_select(0, self._minibatch)
        return self._delivered(steps)
