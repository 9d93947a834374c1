"""Truncated quantile critics (Kuznetsov et al. 2020): SAC whose target drops the largest of the critics' quantiles."""

from collections.abc import Iterable

from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms.base import Metrics
from rl_runner.algorithms.losses import quantile_loss
from rl_runner.algorithms.sac import SAC
from rl_runner.buffers.batch import Batch
from rl_runner.config.tree import Config


class TQC(SAC):
    option_rules = {"quantiles": rules.SIZE, "dropped": rules.WHOLE}

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["dropped"] >= config["algo"]["quantiles"]:
            yield "algo.dropped must be below algo.quantiles, or the target has none left."

    def make_critic(self) -> nn.Module:
        return self.network(self.obs_dim + self.action_dim, self.options.quantiles, self.options.critic_hidden)

    def target_value(self, obs: Tensor, action: Tensor) -> Tensor:
        kept = self.options.critics * (self.options.quantiles - self.options.dropped)
        return self.critics_target(obs, action).sort(1).values[:, :kept]

    def compute_critic_loss(self, q: Tensor, target: Tensor, batch: Batch) -> Metrics:
        per_row = quantile_loss(q, target, self.options.quantiles, self._fast)
        return {"critic_loss": batch.mean(per_row), "q": q, "target": target, "priority": per_row}

    def actor_value(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.critics(obs, action).mean(1, keepdim=True)
