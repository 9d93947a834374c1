"""Implicit Q-learning (Kostrikov et al. 2022), which never asks a critic about an action outside the data."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms.actor_critic import ActorCritic
from rl_runner.algorithms.base import Metrics
from rl_runner.algorithms.schedule import past_the_horizon
from rl_runner.buffers.batch import Batch
from rl_runner.config.tree import Config
from rl_runner.nn.heads import Actor
from rl_runner.nn.initial import orthogonal
from rl_runner.nn.optimizer import Optimizer
from rl_runner.parts.base import Setup, batched

_LOG_STD_RANGE = (-5.0, 2.0)


class IQL(ActorCritic):
    option_rules = {
        **rules.each(rules.POSITIVE, "inverse_temperature largest_weight"),
        "expectile": rules.number("a number between 0 and 1", lambda x: 0 < x < 1),
        "return_span": rules.optional(rules.POSITIVE),
        "lr_schedule": rules.one_of("auto", "constant", "linear", "cosine"),
    }
    added_options = {"lr_schedule": "auto"}
    needs_demonstrations = True

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["offline_steps"] == "all" and config["algo"]["lr_schedule"] == "auto":
            yield from past_the_horizon(config)
        if config["algo"]["reward_shift"] and config["algo"]["return_span"]:
            yield "IQL either shifts rewards, as on AntMaze, or scales them. Add algo.return_span=null."
        if config["buffer"].get("clip_targets"):
            yield "IQL rescales rewards, so buffer.clip_targets would clip to the wrong range. Drop it."

    @classmethod
    def dataset_problems(cls, config: Config, returns: Any) -> Iterable[str]:
        if config["algo"]["return_span"] and (returns is None or len({*returns}) < 2):
            yield (
                "algo.return_span scales rewards by the gap between the dataset's best and worst episodes, and it has "
                "no two whole episodes that differ. Set algo.return_span=null, and perhaps algo.reward_scale."
            )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        options = self.options
        self.policy = orthogonal(Actor(self.network(self.obs_dim, self.action_dim, options.actor_hidden)))
        self.log_std = nn.Parameter(torch.zeros(self.action_dim, device=self.device))
        self.critics = orthogonal(self.make_critics())
        keys = setup.config["env"]["critic_sees"]
        self.value = orthogonal(self._seeing(keys, lambda: self.network(self.obs_dim, 1, options.critic_hidden)))
        self.critics_target = self.target(self.critics)
        self.actor_optimizer = self.optimizer(nn.ModuleList([self.policy, nn.ParameterList([self.log_std])]), "actor")
        self.critic_optimizer = self.optimizer(self.critics, "critic")
        self.value_optimizer = self.optimizer(self.value, "critic")
        returns = setup.demos.returns if setup.demos and options.return_span else None
        self._reward_scale = 1.0 if returns is None else options.return_span / float(np.ptp(returns))

    @batched
    def act(self, obs: np.ndarray, step: int) -> np.ndarray:
        deviation = np.exp(self.log_std.numpy(force=True).clip(*_LOG_STD_RANGE))
        return self.greedy(obs) + deviation * self.rng.standard_normal((*obs.shape[:-1], self.action_dim))

    def action_deviation(self, obs: Tensor) -> Tensor:
        return self.log_std.clamp(*_LOG_STD_RANGE).exp()

    def rate_clock(self, optimizer: Optimizer, step: int) -> int:
        papers = optimizer is self.actor_optimizer and self.options.offline_steps == "all"
        return step - 1 if papers or self.options.lr_schedule != "auto" else 0

    def update(self, batch: Batch) -> Metrics:
        with torch.no_grad():
            q = self.target_value(batch.obs, batch.action)
        metrics = self.update_value(batch, q)
        with torch.no_grad():
            advantage = q - self.value(batch.obs)
            target = torch.addcmul(batch.reward * self._reward_scale, batch.discount, self.value(batch.next_obs))
        if self.actor_is_due():
            metrics |= self.update_actor(batch, advantage)
        metrics |= self.fit_critics(self.critics(batch.obs, batch.action), target, batch)
        if self.due(self.options.target_every):
            self.critics_target.follow(self.options.tau)
        return metrics

    def update_value(self, batch: Batch, q: Tensor) -> Metrics:
        gap = q - self.value(batch.obs)
        loss = batch.mean((self.options.expectile - (gap < 0).float()).abs() * gap.square())
        self.value_optimizer.minimize(loss)
        return {"value_loss": loss}

    def update_actor(self, batch: Batch, advantage: Tensor) -> Metrics:
        weight = (self.options.inverse_temperature * advantage).exp().clamp(max=self.options.largest_weight)
        log_std = self.log_std.clamp(*_LOG_STD_RANGE)
        distance = ((batch.action - self.policy(batch.obs)) / log_std.exp()).square().sum(1, keepdim=True)
        surprise = distance / 2 + (log_std.sum() + self.action_dim * math.log(math.tau) / 2)
        loss = batch.mean(weight * surprise)
        self.actor_optimizer.minimize(loss)
        return {"actor_loss": loss}
