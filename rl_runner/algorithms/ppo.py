"""Proximal policy optimisation (Schulman et al. 2017), for continuous, discrete and mixed actions."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms.base import Metrics
from rl_runner.algorithms.families import Beta, Family, Gaussian, Product, Shape, Softmax
from rl_runner.algorithms.on_policy import OnPolicy
from rl_runner.algorithms.rollouts import RewardScale, advantages
from rl_runner.buffers.batch import Batch
from rl_runner.config.tree import Config
from rl_runner.nn.choices import Mixed
from rl_runner.nn.heads import BetaMean, GaussianMean
from rl_runner.nn.initial import orthogonal
from rl_runner.nn.mlp import outputs
from rl_runner.nn.optimizer import Optimizer
from rl_runner.parts.base import Setup, batched

_KL_RATES = (1e-5, 1e-2)  # between which a rate follows the KL


def first_log_std(adapter: Any) -> Any:
    """Wide bounds, such as a legged robot's, are a safety limit and say nothing of the scale of good actions."""
    return -np.log(np.where(adapter.action_radius > 5, adapter.action_radius, 1))


class PPO(OnPolicy):
    option_rules = {
        **rules.each(rules.WIDTHS, "actor_hidden critic_hidden"),
        **rules.each(rules.NOT_NEGATIVE, "value_weight entropy_weight"),
        **rules.each(rules.SWITCH, "normalize_reward clip_apart"),
        **rules.each(rules.optional(rules.POSITIVE), "value_clip desired_kl max_kl"),
        "normalize_advantage": rules.that("true, false or rollout", lambda x: isinstance(x, bool) or x == "rollout"),
        "distribution": rules.one_of("gaussian", "beta"),
        "batch_size": rules.SEVERAL,
        "gae_lambda": rules.SHARE,
        "clip": rules.POSITIVE,
        "log_std": rules.optional(rules.NUMBER),
        "actor_output": rules.one_of("tanh", "clip"),
    }
    added_options = {"actor_output": "clip", "lr_schedule": "linear", "distribution": "gaussian", "clip_apart": False}
    added_options |= {"desired_kl": None, "max_kl": None}
    stochastic = takes_mixed = True
    policy: Any

    @classmethod
    def choices(cls, config: Config, adapter: Any) -> Config:
        still_open = config["init"]["from"] or first_log_std(adapter).any()
        return super().choices(config, adapter) | ({} if still_open else {"algo.log_std": 0.0})

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["normalize_reward"] and config["algo"]["reward_scale"] != 1 and not config["settled"]:
            yield "algo.normalize_reward would undo algo.reward_scale. Drop that, or add algo.normalize_reward=false."

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        options, adapter = self.options, setup.adapter
        self._discrete, self._mixed = adapter.discrete, adapter.mixed
        self._beta = not self._discrete and options.distribution == "beta"
        actor, self.critic = self.masked(self.make_actor()), self.make_critic()
        trained = nn.ModuleList([actor, self.critic])
        self._family: Family
        body = nn.Identity() if self._mixed else actor
        if self._discrete:
            self.policy, self._family = self.best_of(actor), Softmax(self._branches)
        elif self._beta:
            self.policy, self._family = BetaMean(body), Beta()
        else:
            first = first_log_std(adapter)
            first = first if options.log_std is None else np.full_like(first, options.log_std)
            self.log_std = nn.Parameter(torch.tensor(first, dtype=torch.float32, device=self.device))
            drawn = setup.config["eval"]["actions"] == "sampled"
            self.policy = GaussianMean(body, options.actor_output, self.log_std if drawn else None)
            self._family = Gaussian()
            trained.append(nn.ParameterList([self.log_std]))
        if self._mixed:
            self.policy = Mixed(actor, self.policy, adapter).to(self.device)
            self._family = Product(self.policy.branches, self._family)
        self._actor_is = "q" if self._discrete else "net" if self._beta or self._mixed else ""
        self._last_trained = actor if self._actor_is else self.policy
        apart = self.critic.parameters() if options.clip_apart else ()
        self.joint_optimizer = self.optimizer(trained, apart=apart, stretchy=bool(options.desired_kl))
        self.reward_scale = RewardScale(options.gamma, self.env_count)
        self._drift = torch.zeros((), device=self.device)

    @property
    def _actor(self) -> Any:
        return self._trained_in_policy(self._actor_is, self.joint_optimizer)

    def make_actor(self) -> nn.Module:
        """From observations to any logits, then to any means of a Gaussian or twice as many numbers for a Beta."""
        size = self.action_dim + self._beta * len(self._setup.adapter.action_radius)
        return orthogonal(self.network(self.obs_dim, size, self.options.actor_hidden), last=0.01)

    def make_critic(self) -> nn.Module:
        return orthogonal(self.network(self.obs_dim, 1, self.options.critic_hidden), last=1.0)

    @batched
    def act(self, obs: np.ndarray, step: int) -> Any:
        actor = self._actor
        output = self.greedy(obs) if actor is self.policy else outputs(actor, obs)  # a variant may override greedy
        if not self._mixed:
            return self.draw(output) if self._discrete else self._draw_numbers(output)
        logits, rest = self.policy.apart(output)
        numbers = self._draw_numbers(rest if self._beta else self.policy.head.finish(rest))
        return self._setup.adapter.mixed_action(self.draw(logits), numbers)

    def _draw_numbers(self, values: np.ndarray) -> np.ndarray:
        """From a Beta's outputs, or around a Gaussian's means."""
        if self._beta:
            return 2 * self.rng.beta(*BetaMean.shape(values)) - 1
        return values + np.exp(self.log_std.numpy(force=True)) * self.rng.standard_normal(values.shape)

    def action_deviation(self, obs: Tensor) -> Tensor | None:
        deviation = super().action_deviation(obs) if self._beta else self.log_std.exp()[None]
        return None if deviation is None else deviation[:, -len(self._setup.adapter.action_radius) :]

    def _shape(self, obs: Tensor) -> Shape:
        output = self._actor(obs)
        if self._discrete:
            return (output,)
        if not self._mixed:
            return BetaMean.shape(output) if self._beta else (output, self.log_std)
        logits, rest = self.policy.apart(output)
        return logits, *(BetaMean.shape(rest) if self._beta else (self.policy.head(rest), self.log_std))

    def judge(self, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """Each action's log-probability, and the mean entropy."""
        return self._family.judge(self._shape(obs), action)

    def _judged(self, batch: Batch) -> tuple[Tensor, Tensor, Shape]:
        """The same, and the distributions if the rate follows them: from one pass, unless `judge` is a variant's."""
        shape = self._shape(batch.obs) if self.options.desired_kl else ()
        if shape and getattr(self.judge, "__func__", None) is _JUDGE:
            return *self._family.judge(shape, batch.action), shape
        return *self.judge(batch.obs, batch.action), shape

    def review(self, rollout: Iterable[Batch], ended: np.ndarray) -> tuple[Tensor, Metrics]:
        """Each row's log-probability, value, advantage and value target; then any shape of its distribution."""
        rows = []
        for batch in rollout:
            assert batch.weights is not None  # 0 in a row that is no step
            with torch.no_grad():
                values = self.critic(batch.obs), self.critic(batch.next_obs) * batch.discount
                log_prob, _, shape = self._judged(batch)
                shapes = (part.expand(len(log_prob), -1) for part in shape)
                rows.append(torch.cat([log_prob, *values, batch.reward, batch.weights, *shapes], 1))
        table = torch.cat(rows)
        log_prob, value, next_value, reward, counts = table[:, :5].cpu().double().numpy().T.reshape(5, *ended.shape)
        valid = counts > 0
        if self.options.normalize_reward:
            reward = self.reward_scale(reward, ended, valid)
        advantage = advantages(reward + next_value - value, ended, self.options.gamma * self.options.gae_lambda)
        target = advantage + value
        metrics = {"explained_variance": 1 - advantage[valid].var() / spread} if (spread := target[valid].var()) else {}
        if self.options.normalize_advantage == "rollout":
            advantage = (advantage - advantage[valid].mean()) / (advantage[valid].std() + 1e-8)
        notes = table.new_tensor(np.stack([log_prob, value, advantage, target], 2).reshape(-1, 4))
        return torch.cat([notes, table[:, 5:]], 1), metrics

    def rate_clock(self, optimizer: Optimizer, step: int) -> int:
        return super().rate_clock(optimizer, step) if optimizer is self.joint_optimizer else 0

    def update(self, batch: Batch) -> Metrics:
        assert batch.notes is not None
        old_log_prob, old_value, advantage, target = batch.notes[:, :4].split(1, 1)
        if self.options.normalize_advantage is True:
            deviation, mean = torch.std_mean(advantage)
            advantage = (advantage - mean) / (deviation + 1e-8)
        log_prob, entropy, shape = self._judged(batch)
        followed = self._follow_kl(batch.notes[:, 4:], shape) if shape else {}
        ratio = (log_ratio := log_prob - old_log_prob).exp()
        actor_loss = self.actor_loss(ratio, advantage)
        critic_loss = self.critic_loss(self.critic(batch.obs), old_value, target)
        self.joint_optimizer.minimize(self.total_loss(actor_loss, critic_loss, entropy))
        with torch.no_grad():
            drift = {"approx_kl": ratio - 1 - log_ratio, "clipped_share": (ratio - 1).abs() > self.options.clip}
            if self.options.max_kl:
                self._drift.copy_(drift["approx_kl"].mean())
        return {"actor_loss": actor_loss, "critic_loss": critic_loss, "entropy": entropy, **drift, **followed}

    @torch.no_grad()
    def _follow_kl(self, noted: Tensor, new: Shape) -> Metrics:
        """Moves the rate of the step that comes next."""
        old = noted.split([part.shape[-1] for part in new], 1)
        kl = self._family.divergence(old, new).mean()
        goal, stretch = self.options.desired_kl, self.joint_optimizer.stretch
        assert stretch is not None, "algo.desired_kl must be set from the start"
        moved = torch.where(kl > 2 * goal, stretch / 1.5, torch.where(kl < goal / 2, stretch * 1.5, stretch))
        stretch.copy_(moved.clamp(*(rate / self.options.lr for rate in _KL_RATES)))
        return {"kl": kl}

    def is_done_with_rollout(self) -> bool:
        return bool(self.options.max_kl) and self._drift.item() > self.options.max_kl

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


_JUDGE = PPO.judge
