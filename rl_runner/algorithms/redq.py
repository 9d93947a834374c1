"""Randomised ensembled double Q-learning (Chen et al. 2021). DroQ and RLPD are settings of it.

The many critic updates to each of the actor's are `updates_per_step` and `actor_every` in its YAML.
"""

from collections.abc import Iterable
from typing import Any

from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms.sac import SAC
from rl_runner.buffers.batch import Batch
from rl_runner.config.tree import Config
from rl_runner.nn.initial import initialised
from rl_runner.nn.layers import with_dropout


class REDQ(SAC):
    option_rules = {"subset": rules.COUNT, "critic_layer_norm": rules.SWITCH, "critic_dropout": rules.BELOW_ONE}
    option_rules |= {"entropy_per_dimension": rules.NUMBER, "entropy_in_target": rules.SWITCH}
    added_options = {"entropy_per_dimension": -1.0, "entropy_in_target": True}

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["subset"] > config["algo"]["critics"]:
            yield "algo.subset is drawn from algo.critics, so it cannot be larger."

    def make_actor(self) -> Any:
        return initialised(super().make_actor(), nn.init.xavier_uniform_)

    def make_critic(self) -> nn.Module:
        options = self.options
        net = self.network(
            self.obs_dim + self.action_dim, 1, options.critic_hidden, layer_norm=options.critic_layer_norm
        )
        return initialised(with_dropout(net, options.critic_dropout), nn.init.xavier_uniform_)

    def usual_entropy(self) -> float:
        return float(self.options.entropy_per_dimension * self.action_dim)

    def next_action(self, batch: Batch, temperature: Tensor) -> tuple[Tensor, Tensor]:
        action, bonus = super().next_action(batch, temperature)
        return action, bonus if self.options.entropy_in_target else bonus * 0

    def target_value(self, obs: Tensor, action: Tensor) -> Tensor:
        values = self.critics_target(obs, action)
        if self.options.subset < self.options.critics:  # one draw for the whole batch
            values = values.index_select(1, self.normal(self.options.critics).topk(self.options.subset).indices)
        return values.amin(1, keepdim=True)

    def actor_value(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.critics(obs, action).mean(1, keepdim=True)
