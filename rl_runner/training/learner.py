"""One update: sample, reward, fold to n steps, update, reprioritise."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from rl_runner.algorithms.base import Algorithm, Metrics
from rl_runner.buffers.batch import Batch, Transitions, first_steps, fold
from rl_runner.buffers.replay import ReplayBuffer
from rl_runner.errors import RunFailed
from rl_runner.ground.state import Stateful
from rl_runner.nn.optimizer import Optimizer
from rl_runner.nn.remembering import unrolling
from rl_runner.parts.base import Setup
from rl_runner.rewards.base import RewardSource
from rl_runner.speed.graphs import recorder_for
from rl_runner.speed.precision import at_precision
from rl_runner.speed.recording import Recorded
from rl_runner.training.meter import Meter, Sums, sums_of

_REVIEWED_ROWS, _REVIEWED_NUMBERS = 2048, 1 << 19  # in one batch of a review
_LOGGED_ROWS = 16  # the latest observations, at which the action's deviation is read


class Learner(Stateful):
    """Keeps count of the updates it owes, so that a run can stop and resume inside a long burst.

    It records the whole of an update if it can, and else the algorithm's share alone.
    """

    _saved = ("meter", "owed", "owed_to_reward")

    def __init__(self, setup: Setup, algorithm: Algorithm, buffer: ReplayBuffer, reward: RewardSource) -> None:
        self._algorithm, self._buffer, self._reward = algorithm, buffer, reward
        self._adapter, self._device, self._normalizer = setup.adapter, setup.device, setup.normalizer
        self._target_range = buffer.target_range()
        options = setup.config["device"]
        self._precision = options["precision"]
        recorder = recorder_for(setup.device) if options["graphs"] and options["fast"] else None
        self.whole = Recorded(self._learn, recorder)
        self.update = Recorded(self._update_algorithm, recorder)
        self.reward_update = Recorded(self._update_reward, recorder)
        self.meter = Meter(self._vitals)
        self.owed = 0
        self.owed_to_reward = 0
        self.owe(algorithm.schedule.before_start())
        self._timed_update = self.update  # which a profile wraps

    def owe(self, updates: int) -> None:
        self.owed += updates
        if self._reward.update_rows:
            self.owed_to_reward += updates

    def after_steps(self, before: int, step: int, returns: dict[int, float]) -> None:
        self.owe(self._algorithm.schedule.after_steps(before, step, returns))

    def work(self, step: int) -> None:
        """Pay off one update. What changes from one to the next is done here, outside the recordings."""
        self._buffer.catch_up(step)
        if self._normalizer is not None:
            self._normalizer.send(self._device)
        if self.owed_to_reward:
            self.owed_to_reward -= 1
            self.meter.add(step, self.reward_update())
        else:
            self.owed -= 1
            self._algorithm.begin_update(step)
            self.meter.add(step, self.whole())
            self._buffer.count_update()
            if not self.owed:
                self._algorithm.schedule.after_updates()

    @torch.no_grad()
    def _vitals(self) -> dict[str, float]:
        optimizers = {name: one for name, one in vars(self._algorithm).items() if isinstance(one, Optimizer)}
        vitals: dict[str, float] = {}
        for name, optimizer in optimizers.items():
            prefix = f"{name.removesuffix('_optimizer')}_" * (len(optimizers) > 1)
            vitals |= {prefix + key: value for key, value in optimizer.vitals().items()}
        if self._adapter.discrete:
            return vitals
        obs = self._buffer.latest_inputs(_LOGGED_ROWS)
        if self._normalizer is not None:
            obs = self._normalizer.tensor(obs)
        deviation = self._algorithm.action_deviation(obs)
        return vitals if deviation is None else vitals | {"action_std": deviation.mean().item()}

    def _update_reward(self) -> Sums:
        self._reward.update(self._buffer.sample_uniformly(self._reward.update_rows))
        return sums_of(self._reward.take_metrics(), self._device)

    def _update_algorithm(self, batch: Batch) -> Metrics:
        with unrolling(batch.past):
            return at_precision(self._precision, self._algorithm.update, batch) or {}

    def _learn(self) -> Sums:
        batch = self.next_batch()
        rows, metrics = len(batch.reward), self._timed_update(batch)
        if self._buffer.priorities is not None:
            self._buffer.update_priorities(*_errors(metrics, rows))
        return sums_of(metrics | self._reward.take_metrics(), self._device)

    def next_batch(self) -> Batch:
        options = self._algorithm.options
        steps = self._buffer.sample(options.batch_size)
        self._pay(steps)
        batch = self._prepared(fold(steps, options.gamma))
        if self._algorithm.needs_one_step:
            batch.one_step = self._prepared(first_steps(steps, options.gamma))
        return batch

    def _pay(self, steps: Transitions) -> None:
        """Puts the rewards to learn from in place of the stored ones."""
        options = self._algorithm.options
        if options.reward_clip is not None and "reward_clip" not in self._algorithm.own_options:
            steps.reward = steps.reward.clamp(-options.reward_clip, options.reward_clip)
        if options.reward_shift and "reward_shift" not in self._algorithm.own_options:
            steps.reward = steps.reward + options.reward_shift
        if options.terminal_reward is not None:
            steps.reward = torch.where(steps.terminated > 0, options.terminal_reward, steps.reward)
        steps.reward = self._reward.rewards(steps.without_memory(self._adapter.obs_dim))
        if steps.reward.shape != steps.terminated.shape:
            raise RunFailed(f"rewards must have shape {tuple(steps.terminated.shape)}, not {tuple(steps.reward.shape)}")
        if options.reward_scale != 1:
            steps.reward = steps.reward * options.reward_scale

    def _prepared(self, batch: Batch) -> Batch:
        batch.target_range = self._target_range
        if self._adapter.discrete:
            batch.action = batch.action.long()
        if self._adapter.absorbing:
            batch.absorbing, batch.next_absorbing = batch.obs[:, -1:], batch.next_obs[:, -1:]
        if self._normalizer is not None:
            batch.obs = self._normalizer.tensor(batch.obs)
            batch.next_obs = self._normalizer.tensor(batch.next_obs)
            batch.past = None if batch.past is None else self._normalizer.tensor(batch.past)
        return batch


class RolloutLearner(Learner):
    """Shows the algorithm each whole rollout, and then feeds it minibatches that carry its notes on their rows."""

    _algorithm: Any
    _buffer: Any
    _normalizer: Any

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        if self._normalizer is not None:
            self._normalizer.hold(self._algorithm.options.rollout_steps)  # learning must see the inputs that acting saw

    def after_steps(self, before: int, step: int, returns: dict[int, float]) -> None:
        if self._buffer.awaits_review:
            options = self._algorithm.options
            self.owe(options.epochs * -(-options.rollout_steps // options.batch_size))

    def work(self, step: int) -> None:
        if self._buffer.awaits_review and not self.owed_to_reward:
            self._review(step)
        updating = not self.owed_to_reward
        super().work(step)
        if updating and self._algorithm.is_done_with_rollout():
            self.owed = 0
        if self._normalizer is not None and not self.owed:
            self._normalizer.refresh()

    def _review(self, step: int) -> None:
        options = self._algorithm.options
        # A reward source may learn from each batch that it pays, so only without one are they larger.
        rows = 0 if self._reward.changes_reward else min(_REVIEWED_ROWS, _REVIEWED_NUMBERS // self._adapter.obs_dim)

        def batches() -> Iterator[Batch]:
            for steps in self._buffer.in_order(max(options.batch_size, rows)):
                with torch.enable_grad():  # a reward source may learn as it pays
                    self._pay(steps)
                self.meter.add(step, sums_of(self._reward.take_metrics(), self._device))
                yield self._prepared(first_steps(steps, options.gamma))

        notes, metrics = self._algorithm.review(batches(), self._buffer.episode_ends())
        self._buffer.annotate(notes)
        self.meter.add(step, sums_of(metrics, self._device))

    def _pay(self, steps: Transitions) -> None:
        """A reward source may learn and log as it pays, so it is not shown the rows that are no steps."""
        if not self._reward.changes_reward or steps.weights is None or steps.weights.all():
            super()._pay(steps)
        elif len(rows := steps.weights.nonzero()[:, 0]):
            obs, action, reward = steps.obs[rows], steps.action[rows], steps.reward[rows]
            real = Transitions(obs, action, reward, steps.next_obs[rows], steps.terminated[rows], len(rows))
            super()._pay(real)
            steps.reward[rows] = real.reward.detach().to(steps.reward)

    def next_batch(self) -> Batch:
        options = self._algorithm.options
        return self._prepared(first_steps(self._buffer.sample(options.batch_size), options.gamma))


def _errors(metrics: Metrics, rows: int) -> tuple[Tensor, Tensor]:
    """Two tensors whose distance is each row's priority."""
    priority = metrics.get("priority")
    if isinstance(priority, Tensor) and priority.shape[:1] == (rows,):
        return priority, torch.zeros_like(priority)
    if not {"q", "target"} <= metrics.keys():
        raise RunFailed("priorities need the algorithm's update to return 'q' and 'target', or each row's 'priority'")
    return metrics["q"], metrics["target"]
