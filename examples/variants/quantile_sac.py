"""Truncated quantile critics (Kuznetsov et al. 2020), as a variant of SAC."""

import torch
from torch import Tensor, nn
from torch.nn.functional import huber_loss

from rl_runner import SAC, Batch, rules


class QuantileSAC(SAC):
    option_rules = {"quantiles": rules.COUNT, "dropped": rules.WHOLE}

    @classmethod
    def config_problems(cls, config: dict) -> list[str]:
        algo = config["algo"]
        return ["algo.dropped must be below algo.quantiles."] if algo["dropped"] >= algo["quantiles"] else []

    def make_critic(self) -> nn.Module:
        return self.network(self.obs_dim + self.action_dim, self.options.quantiles, self.options.critic_hidden)

    def target_value(self, obs: Tensor, action: Tensor) -> Tensor:
        """The pool of all critics' quantiles, without its largest."""
        kept = self.options.critics * (self.options.quantiles - self.options.dropped)
        return self.critics_target(obs, action).sort(1).values[:, :kept]

    def compute_critic_loss(self, q: Tensor, target: Tensor, batch: Batch) -> dict[str, Tensor]:
        count = self.options.quantiles
        levels = ((torch.arange(count, device=self.device) + 0.5) / count).repeat(self.options.critics)
        pairs, targets = torch.broadcast_tensors(q[:, :, None], target[:, None, :])
        tilt = (levels[:, None] - (targets < pairs).float()).abs()
        per_row = (tilt * huber_loss(pairs, targets, reduction="none")).mean((1, 2))[:, None]
        return {"critic_loss": batch.mean(per_row), "q": q, "priority": per_row}

    def actor_value(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.critics(obs, action).mean(1, keepdim=True)
