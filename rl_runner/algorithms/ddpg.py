"""Deep deterministic policy gradient (Lillicrap et al. 2016)."""

from __future__ import annotations

import torch
from torch import Tensor

from rl_runner.algorithms.base import Metrics
from rl_runner.algorithms.deterministic import NoisyActing
from rl_runner.buffers.batch import Batch
from rl_runner.nn.heads import Actor, Critics
from rl_runner.part import Setup


class DDPG(NoisyActing):
    _critic_count = 1

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        options, pair_dim = self.options, self.obs_dim + self.action_dim
        self.policy = Actor(self.mlp(self.obs_dim, self.action_dim, options.actor_hidden), options.actor_output)
        self.critics = Critics(self.mlp(pair_dim, 1, options.critic_hidden) for _ in range(self._critic_count))
        self.actor_target, self.critics_target = self.target(self.policy), self.target(self.critics)
        self.actor_optimizer = self.optimizer(self.policy, "actor")
        self.critic_optimizer = self.optimizer(self.critics, "critic")

    def update(self, batch: Batch) -> Metrics:
        metrics = self.update_critics(batch)
        if self.due(self.options.actor_every, after=self.options.actor_starts):
            metrics |= self.update_actor(batch)
        if self.due(self.options.target_every):
            self.critics_target.follow(self.options.tau)
            self.actor_target.follow(self.options.tau)
        return metrics

    def next_value(self, batch: Batch) -> Tensor:
        next_action = batch.unless_absorbed(self.actor_target(batch.next_obs))
        return self.critics_target(batch.next_obs, next_action)

    def update_critics(self, batch: Batch) -> Metrics:
        with torch.no_grad():
            target = batch.target(self.next_value(batch))
        q = self.critics(batch.obs, batch.action)
        loss = self.value_loss(q, target, batch)
        self.critic_optimizer.minimize(loss)
        return {"critic_loss": loss, "q": q, "target": target}

    def update_actor(self, batch: Batch) -> Metrics:
        loss = -batch.actor_mean(self.critics(batch.obs, self.policy(batch.obs), first_only=True))
        self.actor_optimizer.minimize(loss)
        return {"actor_loss": loss}
