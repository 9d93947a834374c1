"""CrossQ (Bhatt et al. 2024): SAC with batch renormalisation in place of target networks."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms.base import Metrics
from rl_runner.algorithms.sac import OwnNetworks
from rl_runner.buffers.batch import Batch
from rl_runner.nn.heads import GaussianActor
from rl_runner.nn.initial import initialised, lecun_normal_
from rl_runner.nn.layers import BatchRenorm, Stack
from rl_runner.nn.modes import inference


class CrossQ(OwnNetworks):
    option_rules = {
        "renorm_momentum": rules.FACTOR,
        "renorm_warmup": rules.WHOLE,
        "temperature_betas": rules.BETAS,
        "batch_size": rules.SEVERAL,
    }
    _skipped_steps = ("target_value",)

    def body(self, inputs: int, hidden: Sequence[int], outputs: int) -> nn.Module:
        def norm(width: int) -> nn.Module:
            return BatchRenorm(width, self.options.renorm_momentum, self.options.renorm_warmup)

        layers = [norm(inputs)]
        for below, width in pairwise([inputs, *hidden]):
            layers += [self.network(below, width, []), nn.ReLU(), norm(width)]
        net = Stack(*layers, self.network(hidden[-1], outputs, []), fast=self._fast)
        return initialised(net, lecun_normal_).to(self.device)

    def make_actor(self) -> GaussianActor:
        hidden, outputs = self.options.actor_hidden, 2 * self.action_dim
        return GaussianActor(self.encoded(self.obs_dim, lambda width: self.body(width, hidden, outputs)))

    def make_critic(self) -> nn.Module:
        return self.encoded(
            self.obs_dim + self.action_dim, lambda width: self.body(width, self.options.critic_hidden, 1)
        )

    def make_targets(self) -> None:
        return None

    def move_targets(self) -> None:
        pass

    def update_critics(self, batch: Batch, temperature: Tensor) -> Metrics:
        with inference(self.policy):
            action, bonus = self.next_action(batch, temperature)
        # One pass, so that both halves are normalised by the same statistics.
        q, next_q = self.critics(torch.cat([batch.obs, batch.next_obs]), torch.cat([batch.action, action])).chunk(2)
        return self.fit_critics(q, batch.target(next_q.detach().amin(1, keepdim=True) + bonus), batch)

    def actor_value(self, obs: Tensor, action: Tensor) -> Tensor:
        with inference(self.critics):
            return super().actor_value(obs, action)
