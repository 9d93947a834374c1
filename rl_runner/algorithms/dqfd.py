"""Deep Q-learning from demonstrations (Hester et al. 2018).

DQN with three more loss terms. Pre-training, n-step returns and priorities are settings in its YAML.
"""

import torch

from rl_runner import rules
from rl_runner.algorithms.base import Metrics
from rl_runner.algorithms.dqn import DQN
from rl_runner.algorithms.losses import margin_loss
from rl_runner.buffers.batch import Batch


class DQfD(DQN):
    needs_one_step = True
    option_rules = {
        **rules.each(rules.NOT_NEGATIVE, "margin margin_weight n_step_weight l2_weight"),
        "pretrain_updates": rules.WHOLE,
    }
    needs_demonstrations = True
    takes_branches = False

    def loss(self, batch: Batch) -> Metrics:
        assert batch.one_step is not None and batch.is_demo is not None
        options = self.options
        target, n_step_target = self.td_target(batch.one_step), self.td_target(batch)
        values = self._q(batch.obs)
        q = values.gather(1, batch.action)
        one_step = self.value_loss(q, target, batch)
        n_step = self.value_loss(q, n_step_target, batch)
        margin = batch.mean(margin_loss(values, batch.action, batch.is_demo, options.margin))
        l2 = torch.cat([parameter.flatten() for parameter in self.q_optimizer.parameters]).square().sum()
        loss = one_step + options.n_step_weight * n_step + options.margin_weight * margin + options.l2_weight * l2
        parts = {"one_step_loss": one_step, "n_step_loss": n_step, "margin_loss": margin}
        return {"loss": loss, **parts, "q": q, "target": target}
