"""Soft actor-critic for discrete actions (Christodoulou 2019), in which every expectation is an exact sum."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms.base import Metrics
from rl_runner.algorithms.sac import SAC
from rl_runner.buffers.batch import Batch
from rl_runner.config.tree import Config
from rl_runner.nn.choices import FORBIDDEN, Streams
from rl_runner.nn.mlp import outputs
from rl_runner.parts.base import batched


class DiscreteSAC(SAC):
    """With several branches, an action's value is the mean of theirs, and its log-probability the sum."""

    option_rules = {"entropy_share": rules.SHARE}
    takes_masks = takes_branches = True
    _skipped_steps = ("make_critic", "target_value", "actor_value", "update_actor")

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["target_entropy"] is not None:
            yield "With discrete actions the target is a share of the most entropy possible: set algo.entropy_share."

    @property
    def _logits(self) -> Any:
        return self._trained_in_policy("q", self.actor_optimizer)

    def make_actor(self) -> Any:
        self._last_trained = self.masked(self.network(self.obs_dim, self.action_dim, self.options.actor_hidden))
        return self.best_of(self._last_trained)

    def make_critics(self) -> nn.Module:
        count, hidden = self.options.critics, self.options.critic_hidden
        return Streams(self.network(self.obs_dim, self.action_dim, hidden) for _ in range(count))

    def usual_entropy(self) -> float:
        return 0.0  # `update_policy` gives the excess over a target that depends on the mask

    @batched
    def act(self, obs: np.ndarray, step: int) -> Any:
        return self.draw(outputs(self._logits, obs))

    def expected(self, obs: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The policy's mean of the critics' smallest values, its entropy, and the most that it could have."""
        logits = self._branches.split(self._logits(obs))
        log_chances = logits.log_softmax(2)
        chances, smallest = log_chances.exp(), values.unflatten(1, (-1, self.action_dim)).amin(1)
        value = (chances * self._branches.split(smallest)).sum(2).mean(1, keepdim=True)
        most = (logits > FORBIDDEN).sum(2).clamp(min=1).log().sum(1, keepdim=True)
        return value, -(chances * log_chances).sum((1, 2))[:, None], most

    def update_critics(self, batch: Batch, temperature: Tensor) -> Metrics:
        with torch.no_grad():
            value, entropy, _ = self.expected(batch.next_obs, values := self.critics_target(batch.next_obs))
            if batch.next_absorbing is not None:  # which has only the first action
                value = torch.where(batch.next_absorbing > 0, values[:, :: self.action_dim].amin(1, True), value)
            target = batch.target(value + temperature * batch.unless_absorbed(entropy))
        values = self.critics(batch.obs).unflatten(1, (-1, self.action_dim))
        q = values.gather(2, batch.action[:, None].expand(-1, values.shape[1], -1)).mean(2)
        return self.fit_critics(q, target, batch)

    def update_policy(self, batch: Batch, temperature: Tensor) -> Metrics:
        if not self.actor_is_due():
            return {}
        with torch.no_grad():
            values = self.critics(batch.obs)
        value, entropy, most = self.expected(batch.obs, values)
        loss = -batch.actor_mean(value + temperature * entropy)
        self.actor_optimizer.minimize(loss)
        if self.options.learn_temperature:
            self.update_temperature(batch.actor_mean(entropy.detach() - self.options.entropy_share * most))
        return {"actor_loss": loss, "entropy": batch.actor_mean(entropy.detach())}
