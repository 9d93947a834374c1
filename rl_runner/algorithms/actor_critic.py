"""What the actor-critics share. A variant overrides one of these steps."""

from typing import Any

from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms.base import VALUE_RULES, Algorithm, Metrics
from rl_runner.buffers.batch import Batch
from rl_runner.nn.heads import Critics
from rl_runner.nn.optimizer import Optimizer
from rl_runner.nn.target import Target


class ActorCritic(Algorithm):
    critics: Any
    critics_target: Target
    critic_optimizer: Optimizer
    option_rules = {
        **VALUE_RULES,
        **rules.each(rules.POSITIVE, "actor_lr critic_lr"),
        **rules.each(rules.WIDTHS, "actor_hidden critic_hidden"),
        "critics": rules.up_to(1000),
        "actor_every": rules.COUNT,
        "actor_starts": rules.WHOLE,
        "actor_lr_decay": rules.FACTOR,
        "actor_max_grad_norm": rules.optional(rules.POSITIVE),
    }
    added_options = {"critics": 2}

    def make_critics(self) -> nn.Module:
        return Critics(self.make_critic() for _ in range(self.options.critics))

    def make_critic(self) -> nn.Module:
        """One network from an observation and an action to their value."""
        return self.network(self.obs_dim + self.action_dim, 1, self.options.critic_hidden)

    def target_value(self, obs: Tensor, action: Tensor) -> Tensor:
        """What the critics bootstrap from. Several columns are several targets for each row."""
        return self.critics_target(obs, action).amin(1, keepdim=True)

    def compute_critic_loss(self, q: Tensor, target: Tensor, batch: Batch) -> Metrics:
        return {"critic_loss": self.value_loss(q, target, batch), "q": q, "target": target}

    def fit_critics(self, q: Tensor, target: Tensor, batch: Batch) -> Metrics:
        metrics = self.compute_critic_loss(q, target, batch)
        self.critic_optimizer.minimize(metrics["critic_loss"])
        return metrics

    def actor_is_due(self) -> bool:
        return self.due(self.options.actor_every, after=self.options.actor_starts)
