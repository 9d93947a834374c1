"""Munchausen DQN (Vieillard et al. 2020): a soft target, plus the scaled log-probability of the action taken."""

from collections.abc import Iterable

import torch
from torch import Tensor

from rl_runner import rules
from rl_runner.algorithms.dqn import DQN
from rl_runner.buffers.batch import Batch
from rl_runner.config.tree import Config


class MunchausenDQN(DQN):
    option_rules = {
        "temperature": rules.POSITIVE,
        "bonus_weight": rules.NOT_NEGATIVE,
        "lowest_bonus": rules.number("a number of at most 0", lambda x: x <= 0),
    }
    takes_branches = False

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["buffer"]["n_step"] > 1 or config["algo"]["double"]:
            yield "Munchausen's target is a soft one over a single step: leave buffer.n_step=1 and algo.double=false."

    @torch.no_grad()
    def td_target(self, batch: Batch) -> Tensor:
        options, temperature = self.options, self.options.temperature
        values, next_values = self.q_target(batch.obs), self.q_target(batch.next_obs)
        log_chance = (values / temperature).log_softmax(1).gather(1, batch.action)
        bonus = options.bonus_weight * (temperature * log_chance).clamp(options.lowest_bonus, 0)
        soft_value = temperature * (next_values / temperature).logsumexp(1, keepdim=True)
        if batch.next_absorbing is not None:  # which has only the first action
            soft_value = torch.where(batch.next_absorbing > 0, next_values[:, :1], soft_value)
        return batch.target(soft_value) + bonus
