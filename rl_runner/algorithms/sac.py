"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018)."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms.actor_critic import ActorCritic
from rl_runner.algorithms.base import Metrics
from rl_runner.buffers.batch import Batch
from rl_runner.config.tree import Config
from rl_runner.nn.heads import GaussianActor
from rl_runner.parts.base import Setup, batched


class SAC(ActorCritic):
    policy: GaussianActor
    option_rules = {
        "temperature": rules.NOT_NEGATIVE,
        "learn_temperature": rules.SWITCH,
        "temperature_lr": rules.POSITIVE,
        "temperature_loss": rules.one_of("log", "linear"),
        "target_entropy": rules.optional(rules.NUMBER),
    }
    added_options = {"temperature_loss": "log"}
    stochastic = True

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["learn_temperature"] and config["algo"]["temperature"] == 0:
            yield "A learned algo.temperature must start above 0. To keep it at 0, add algo.learn_temperature=false."

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        options = self.options
        self.policy, self.critics = self.make_actor(), self.make_critics()
        self.critics_target = self.make_targets()
        self.log_temperature = nn.Parameter(torch.tensor(options.temperature, device=self.device).log())
        self.actor_optimizer = self.optimizer(self.policy, "actor")
        self.critic_optimizer = self.optimizer(self.critics, "critic")
        self.temperature_optimizer = self.optimizer(nn.ParameterList([self.log_temperature]), "temperature")

    @property
    def _target_entropy(self) -> float:
        return self.usual_entropy() if self.options.target_entropy is None else self.options.target_entropy

    def make_actor(self) -> GaussianActor:
        return GaussianActor(self.network(self.obs_dim, 2 * self.action_dim, self.options.actor_hidden))

    def make_targets(self) -> Any:
        return self.target(self.critics)

    def usual_entropy(self) -> float:
        return -self.action_dim

    @batched
    def act(self, obs: np.ndarray, step: int) -> np.ndarray:
        return self.policy.explore(obs, self.rng.standard_normal((*obs.shape[:-1], self.action_dim)))

    def update(self, batch: Batch) -> Metrics:
        temperature = self.log_temperature.detach().exp()
        metrics = self.update_critics(batch, temperature) | self.update_policy(batch, temperature)
        self.move_targets()
        return metrics | {"temperature": temperature}

    def move_targets(self) -> None:
        if self.due(self.options.target_every):
            self.critics_target.follow(self.options.tau)

    @torch.no_grad()
    def next_action(self, batch: Batch, temperature: Tensor) -> tuple[Tensor, Tensor]:
        """The action to bootstrap from, and its bonus for entropy."""
        action, log_prob = self.policy.sample(batch.next_obs, self.normal(*batch.action.shape))
        return batch.unless_absorbed(action), -temperature * batch.unless_absorbed(log_prob)

    def update_critics(self, batch: Batch, temperature: Tensor) -> Metrics:
        action, bonus = self.next_action(batch, temperature)
        with torch.no_grad():
            target = batch.target(self.target_value(batch.next_obs, action) + bonus)
        return self.fit_critics(self.critics(batch.obs, batch.action), target, batch)

    def update_policy(self, batch: Batch, temperature: Tensor) -> Metrics:
        if not self.actor_is_due():
            return {}
        metrics = self.update_actor(batch, temperature)
        if self.options.learn_temperature:
            self.update_temperature(metrics["entropy"])
        return metrics

    def own_action(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The actor's choice at the batch's observations, and its log-probability."""
        return self.policy.sample(batch.obs, self.normal(*batch.action.shape))

    def actor_value(self, obs: Tensor, action: Tensor) -> Tensor:
        """What the actor maximises, besides its entropy."""
        return self.critics(obs, action).min(1, keepdim=True).values

    def update_actor(self, batch: Batch, temperature: Tensor) -> Metrics:
        action, log_prob = self.own_action(batch)
        q = self.actor_value(batch.obs, action)
        loss = batch.actor_mean(temperature * log_prob - q)
        self.actor_optimizer.minimize(loss)
        return {"actor_loss": loss, "entropy": -batch.actor_mean(log_prob.detach())}

    def update_temperature(self, entropy: Tensor) -> None:
        # Eq. 18 has the temperature, and the authors' first code and SB3 its logarithm. The fixed point is the same,
        # but with the logarithm the step does not shrink with the temperature.
        weight = self.log_temperature if self.options.temperature_loss == "log" else self.log_temperature.exp()
        self.temperature_optimizer.minimize(weight * (entropy - self._target_entropy))


class OwnNetworks(SAC):
    """For methods that consist in their architecture."""

    takes_memory = False

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["network"]["class"] != "auto" or config["algo"]["layer_norm"]:
            yield (
                f"algo={config['algo']['name']} has networks and norms of its own, which are its method. Leave "
                "network=auto and algo.layer_norm=false, and size them with algo.actor_hidden and algo.critic_hidden."
            )
