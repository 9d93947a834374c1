"""Deep deterministic policy gradient (Lillicrap et al. 2016)."""

import torch
from torch import Tensor, nn

from rl_runner.algorithms.base import Metrics
from rl_runner.algorithms.deterministic import NoisyActing
from rl_runner.buffers.batch import Batch
from rl_runner.nn.heads import Actor
from rl_runner.parts.base import Setup


class DDPG(NoisyActing):
    added_options = {"critics": 1}

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.policy, self.critics = self.make_actor(), self.make_critics()
        self.actor_target, self.critics_target = self.target(self.policy), self.target(self.critics)
        self.actor_optimizer = self.optimizer(self.policy, "actor")
        self.critic_optimizer = self.optimizer(self.critics, "critic")

    def make_actor(self) -> nn.Module:
        return Actor(self.network(self.obs_dim, self.action_dim, self.options.actor_hidden), self.options.actor_output)

    def update(self, batch: Batch) -> Metrics:
        metrics = self.update_critics(batch)
        if self.actor_is_due():
            metrics |= self.update_actor(batch)
        if self.due(self.options.target_every):
            self.critics_target.follow(self.options.tau)
            self.actor_target.follow(self.options.tau)
        return metrics

    def next_value(self, batch: Batch) -> Tensor:
        return self.target_value(batch.next_obs, batch.unless_absorbed(self.actor_target(batch.next_obs)))

    def update_critics(self, batch: Batch) -> Metrics:
        with torch.no_grad():
            target = batch.target(self.next_value(batch))
        return self.fit_critics(self.critics(batch.obs, batch.action), target, batch)

    def actor_value(self, obs: Tensor, action: Tensor) -> Tensor:
        """What the actor maximises."""
        return self.critics(obs, action, first_only=True)

    def update_actor(self, batch: Batch) -> Metrics:
        loss = -batch.actor_mean(self.actor_value(batch.obs, self.policy(batch.obs)))
        self.actor_optimizer.minimize(loss)
        return {"actor_loss": loss}
