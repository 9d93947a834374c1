"""One update: sample, reward, fold to n steps, update, reprioritise."""

from __future__ import annotations

from collections.abc import Callable

import torch

from rl_runner.algorithms.base import Algorithm, Metrics
from rl_runner.buffers.batch import Batch, first_steps, fold
from rl_runner.buffers.replay import ReplayBuffer
from rl_runner.errors import RunFailed
from rl_runner.nn.normalizer import Normalizer
from rl_runner.part import Setup
from rl_runner.rewards.base import RewardSource
from rl_runner.state import Stateful
from rl_runner.training.meter import Meter

TimedCall = tuple[str, object, str]  # a section of the profile, and the owner and name of a call that belongs to it


class Learner(Stateful):
    """Keeps count of the updates it owes, so that a run can stop and resume inside a long burst."""

    def __init__(
        self,
        setup: Setup,
        algorithm: Algorithm,
        buffer: ReplayBuffer,
        reward: RewardSource,
        normalizer: Normalizer | None,
    ) -> None:
        self._algorithm, self._buffer, self._reward, self._normalizer = algorithm, buffer, reward, normalizer
        self._options, self._adapter = algorithm.options, setup.adapter
        self._target_range = buffer.target_range()
        self._update: Callable[[Batch], Metrics] = algorithm.update
        self.meter = Meter()
        self.owed = 0
        self.owed_to_reward = 0
        self.owe(algorithm.schedule.before_start())

    def owe(self, updates: int) -> None:
        self.owed += updates
        if self._reward.update_rows:
            self.owed_to_reward += updates

    def work(self, step: int) -> None:
        """Pay off one update."""
        if self.owed_to_reward:
            self.owed_to_reward -= 1
            self._update_reward(step)
        else:
            self.owed -= 1
            self._update_algorithm(step)
        if self._reward._metrics:
            self.meter.add(step, self._reward._take_metrics())

    def timed_calls(self) -> list[TimedCall]:
        sampling = [("sampling", self._buffer, name) for name in ("sample", "sample_uniformly", "update_priorities")]
        rewards = [("reward", self._reward, name) for name in ("rewards", "update")]
        return [*sampling, *rewards, ("update", self, "_update")]

    def _update_reward(self, step: int) -> None:
        self._reward.update(self._buffer.sample_uniformly(self._reward.update_rows))

    def _update_algorithm(self, step: int) -> None:
        self._algorithm._begin_update(step)
        metrics = self._update(self.next_batch(step)) or {}
        self.meter.add(step, metrics)
        if self._buffer.priorities is not None:
            if not {"q", "target"} <= metrics.keys():
                raise RunFailed("priorities need the algorithm's update to return 'q' and 'target'")
            self._buffer.update_priorities(metrics["q"], metrics["target"])

    def next_batch(self, step: int) -> Batch:
        options = self._options
        steps = self._buffer.sample(options.batch_size, step)
        if options.terminal_reward is not None:
            steps.reward = torch.where(steps.terminated > 0, options.terminal_reward, steps.reward)
        steps.reward = self._reward.rewards(steps)
        if steps.reward.shape != steps.terminated.shape:
            raise RunFailed(f"rewards must have shape {tuple(steps.terminated.shape)}, not {tuple(steps.reward.shape)}")
        if options.reward_scale != 1:
            steps.reward = steps.reward * options.reward_scale
        batch = self._prepared(fold(steps, options.gamma))
        if self._algorithm.needs_one_step:
            batch.one_step = self._prepared(first_steps(steps, options.gamma))
        return batch

    def _prepared(self, batch: Batch) -> Batch:
        batch.target_range = self._target_range
        if self._adapter.discrete:
            batch.action = batch.action.long()
        if self._adapter.absorbing:
            batch.absorbing, batch.next_absorbing = batch.obs[:, -1:], batch.next_obs[:, -1:]
        if self._normalizer is not None:
            batch.obs, batch.next_obs = (
                self._normalizer.tensor(batch.obs),
                self._normalizer.tensor(batch.next_obs),
            )
        return batch
