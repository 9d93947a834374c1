"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018)."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner.algorithms import declared
from rl_runner.algorithms.actor_critic import ActorCritic
from rl_runner.algorithms.base import Metrics
from rl_runner.buffers.batch import Batch
from rl_runner.nn.heads import GaussianActor
from rl_runner.part import Setup


class SAC(ActorCritic, declared.SAC):
    policy: GaussianActor

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        options = self.options
        self.policy, self.critics = self.make_actor(), self.make_critics()
        self.critics_target = self.target(self.critics)
        self.log_temperature = nn.Parameter(torch.tensor(options.temperature, device=self.device).log())
        self.actor_optimizer = self.optimizer(self.policy, "actor")
        self.critic_optimizer = self.optimizer(self.critics, "critic")
        temperature = nn.ParameterList([self.log_temperature])
        self.temperature_optimizer = self.optimizer(temperature, "temperature", weight_decay=0.0)
        self._target_entropy = -self.action_dim if options.target_entropy is None else options.target_entropy

    def make_actor(self) -> GaussianActor:
        return GaussianActor(self.network(self.obs_dim, 2 * self.action_dim, self.options.actor_hidden))

    def act(self, obs: np.ndarray, step: int) -> np.ndarray:
        return self.policy.explore(obs, self.rng.standard_normal(self.action_dim))

    def update(self, batch: Batch) -> Metrics:
        temperature = self.log_temperature.detach().exp()
        metrics = self.update_critics(batch, temperature)
        if self.actor_is_due():
            metrics |= self.update_actor(batch, temperature)
            if self.options.learn_temperature:
                self.update_temperature(metrics["entropy"])
        if self.due(self.options.target_every):
            self.critics_target.follow(self.options.tau)
        return metrics | {"temperature": temperature}

    def update_critics(self, batch: Batch, temperature: Tensor) -> Metrics:
        with torch.no_grad():
            action, log_prob = self.policy.sample(batch.next_obs, self.normal(*batch.action.shape))
            next_q = self.target_value(batch.next_obs, batch.unless_absorbed(action))
            target = batch.target(next_q - temperature * batch.unless_absorbed(log_prob))
        return self.fit_critics(self.critics(batch.obs, batch.action), target, batch)

    def actor_value(self, obs: Tensor, action: Tensor) -> Tensor:
        """What the actor maximises, besides its entropy."""
        return self.critics(obs, action).min(1, keepdim=True).values

    def update_actor(self, batch: Batch, temperature: Tensor) -> Metrics:
        action, log_prob = self.policy.sample(batch.obs, self.normal(*batch.action.shape))
        q = self.actor_value(batch.obs, action)
        loss = batch.actor_mean(temperature * log_prob - q)
        self.actor_optimizer.minimize(loss)
        return {"actor_loss": loss, "entropy": -batch.actor_mean(log_prob.detach())}

    def update_temperature(self, entropy: Tensor) -> None:
        # Eq. 18 has the temperature where this has its logarithm, as the authors' first code and SB3 do:
        # the fixed point is the same, and the step does not shrink with the temperature.
        self.temperature_optimizer.minimize(self.log_temperature * (entropy - self._target_entropy))
