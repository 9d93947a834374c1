"""Proximal policy optimisation (Schulman et al. 2017), for continuous and discrete actions."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms.base import Metrics
from rl_runner.algorithms.on_policy import OnPolicy
from rl_runner.algorithms.rollouts import RewardScale, advantages
from rl_runner.buffers.batch import Batch
from rl_runner.config.tree import Config
from rl_runner.nn.choices import Branches
from rl_runner.nn.heads import GaussianMean
from rl_runner.nn.initial import orthogonal
from rl_runner.nn.mlp import outputs
from rl_runner.nn.optimizer import Optimizer
from rl_runner.part import Setup, batched

_HALF_LOG_TAU = 0.5 * math.log(math.tau)


def first_log_std(adapter: Any) -> Any:
    """Wide bounds, such as a legged robot's, are a safety limit and say nothing of the scale of good actions."""
    radius = adapter.action_radius * (not adapter.discrete)
    return -np.log(np.where(radius > 5, radius, 1))


class PPO(OnPolicy):
    option_rules = {
        **rules.each(rules.WIDTHS, "actor_hidden critic_hidden"),
        **rules.each(rules.NOT_NEGATIVE, "value_weight entropy_weight"),
        **rules.each(rules.SWITCH, "normalize_reward normalize_advantage"),
        "batch_size": rules.SEVERAL,
        "gae_lambda": rules.SHARE,
        "clip": rules.POSITIVE,
        "value_clip": rules.optional(rules.POSITIVE),
        "log_std": rules.optional(rules.NUMBER),
        "actor_output": rules.one_of("tanh", "clip"),
    }
    added_options = {"actor_output": "clip", "lr_schedule": "linear"}
    stochastic = True

    @classmethod
    def choices(cls, config: Config, adapter: Any) -> Config:
        still_open = config["init"]["from"] or first_log_std(adapter).any()
        return super().choices(config, adapter) | ({} if still_open else {"algo.log_std": 0.0})

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        options, self._discrete = self.options, setup.adapter.discrete
        self._actor, self.critic = self.masked(self.make_actor()), self.make_critic()
        trained = nn.ModuleList([self._actor, self.critic])
        if self._discrete:
            self.policy, self._branches = self.best_of(self._actor), Branches(setup.adapter).to(self.device)
        else:
            first = first_log_std(setup.adapter) if options.log_std is None else [options.log_std] * self.action_dim
            self.log_std = nn.Parameter(torch.tensor(first, dtype=torch.float32, device=self.device))
            drawn = setup.config["eval"]["actions"] == "sampled"
            self.policy = GaussianMean(self._actor, options.actor_output, self.log_std if drawn else None)
            trained.append(nn.ParameterList([self.log_std]))
        self.joint_optimizer = self.optimizer(trained)
        self.reward_scale = RewardScale(options.gamma, self.env_count)

    def make_actor(self) -> nn.Module:
        """From observations to logits, or to the means of a Gaussian."""
        return orthogonal(self.network(self.obs_dim, self.action_dim, self.options.actor_hidden), last=0.01)

    def make_critic(self) -> nn.Module:
        return orthogonal(self.network(self.obs_dim, 1, self.options.critic_hidden), last=1.0)

    @batched
    def act(self, obs: np.ndarray, step: int) -> Any:
        if self._discrete:
            return self.draw(outputs(self._actor, obs))
        mean = self.greedy(obs)
        return mean + np.exp(self.log_std.numpy(force=True)) * self.rng.standard_normal(mean.shape)

    def judge(self, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """Each action's log-probability, and the mean entropy."""
        if self._discrete:
            log_chances = self._branches.split(self._actor(obs)).log_softmax(2)
            entropy = -(log_chances.exp() * log_chances).sum() / len(obs)
            return self._branches.taken(log_chances, action).sum(1, keepdim=True), entropy
        distance = (action - self.policy(obs)) / self.log_std.exp()
        spread = self.log_std.sum() + self.action_dim * _HALF_LOG_TAU
        return -0.5 * distance.square().sum(1, keepdim=True) - spread, spread + self.action_dim / 2

    def review(self, rollout: Iterable[Batch], ended: np.ndarray) -> tuple[Tensor, Metrics]:
        """Before learning from a rollout: each row's log-probability, value, advantage and value target."""
        rows = []
        for batch in rollout:
            assert batch.weights is not None  # 0 in a row that is no step
            with torch.no_grad():
                values = self.critic(batch.obs), self.critic(batch.next_obs) * batch.discount
                rows.append(
                    torch.cat([self.judge(batch.obs, batch.action)[0], *values, batch.reward, batch.weights], 1)
                )
        log_prob, value, next_value, reward, counts = torch.cat(rows).cpu().double().numpy().T.reshape(5, *ended.shape)
        if self.options.normalize_reward:
            reward = self.reward_scale(reward, ended, counts > 0)
        advantage = advantages(reward + next_value - value, ended, self.options.gamma * self.options.gae_lambda)
        target = advantage + value
        notes = torch.tensor(np.stack([log_prob, value, advantage, target], 2).reshape(-1, 4), dtype=torch.float32)
        spread = target[counts > 0].var()
        return notes, {"explained_variance": 1 - advantage[counts > 0].var() / spread} if spread else {}

    def rate_clock(self, optimizer: Optimizer, step: int) -> int:
        return super().rate_clock(optimizer, step) if optimizer is self.joint_optimizer else 0

    def update(self, batch: Batch) -> Metrics:
        assert batch.notes is not None
        old_log_prob, old_value, advantage, target = batch.notes.split(1, 1)
        if self.options.normalize_advantage:
            deviation, mean = torch.std_mean(advantage)
            advantage = (advantage - mean) / (deviation + 1e-8)
        log_prob, entropy = self.judge(batch.obs, batch.action)
        ratio = (log_ratio := log_prob - old_log_prob).exp()
        actor_loss = self.actor_loss(ratio, advantage)
        critic_loss = self.critic_loss(self.critic(batch.obs), old_value, target)
        self.joint_optimizer.minimize(self.total_loss(actor_loss, critic_loss, entropy))
        with torch.no_grad():
            drift = {"approx_kl": ratio - 1 - log_ratio, "clipped_share": (ratio - 1).abs() > self.options.clip}
        return {"actor_loss": actor_loss, "critic_loss": critic_loss, "entropy": entropy, **drift}

    def actor_loss(self, ratio: Tensor, advantage: Tensor) -> Tensor:
        clipped = ratio.clamp(1 - self.options.clip, 1 + self.options.clip)
        return -torch.minimum(ratio * advantage, clipped * advantage).mean()

    def critic_loss(self, value: Tensor, old_value: Tensor, target: Tensor) -> Tensor:
        errors, limit = (value - target).square(), self.options.value_clip
        if limit is not None:
            errors = torch.maximum(errors, (old_value + (value - old_value).clamp(-limit, limit) - target).square())
        return errors.mean()

    def total_loss(self, actor_loss: Tensor, critic_loss: Tensor, entropy: Tensor) -> Tensor:
        loss = torch.add(actor_loss, critic_loss, alpha=self.options.value_weight)
        return loss - self.options.entropy_weight * entropy if self.options.entropy_weight else loss
