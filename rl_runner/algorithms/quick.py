"""TD7 for small networks and high learning rates. docs/algorithms.md says what each change is for."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms.base import Metrics
from rl_runner.algorithms.td7 import TD7
from rl_runner.buffers.batch import Batch
from rl_runner.config.tree import Config
from rl_runner.parts.base import Setup

_REWARD_FADE = 1e-3  # a batch's weight in the rewards' mean square
_SATURATED = 2.5  # beyond this input, a tanh passes under 3% of a gradient


class Quick(TD7):
    option_rules = {
        "value_unit": rules.POSITIVE,
        "pessimism": rules.SHARE,
        "policy_tau": rules.FACTOR,
        "saturation_cost": rules.NOT_NEGATIVE,
        "n_step_needs_termination": rules.SWITCH,
    }

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["reward_scale"] != 1:
            yield "algo.reward_scale would change nothing, since the critics' unit follows it. Set algo.value_unit."

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.reward_squares = torch.zeros((), device=self.device)
        self.reward_weight = torch.zeros((), device=self.device)
        self.unit = torch.ones((), device=self.device)  # the return for which a critic gives 1
        self.has_terminated = torch.tensor(False, device=self.device)

    def make_acting_policy(self) -> nn.Module:
        self.average = self.target(super().make_acting_policy())
        return self.average.module

    def update(self, batch: Batch) -> Metrics:
        assert batch.one_step is not None
        self.reward_squares.lerp_(batch.one_step.reward.detach().square().mean(), _REWARD_FADE)
        self.reward_weight.mul_(1 - _REWARD_FADE).add_(_REWARD_FADE)
        self.unit.copy_((self.reward_squares / self.reward_weight).sqrt() * self.options.value_unit + 1e-8)
        return super().update(batch)

    def move_targets(self) -> None:
        super().move_targets()
        self.average.follow(self.options.policy_tau)

    def update_critics(self, batch: Batch, zs: Tensor) -> Metrics:
        assert batch.one_step is not None
        if self.options.n_step_needs_termination:
            self.has_terminated.logical_or_((batch.one_step.discount == 0).any())
            batch = batch.where(self.has_terminated, batch.one_step)
        return super().update_critics(batch, zs)

    def combine_critics(self, values: Tensor) -> Tensor:
        return values.mean(1, keepdim=True).lerp(super().combine_critics(values), self.options.pessimism) * self.unit

    def compute_critic_loss(self, q: Tensor, target: Tensor, batch: Batch) -> Metrics:
        """The loss and the priorities are in the critics' unit, and the logged values in the rewards'."""
        goal, value = target / self.unit, q.detach()
        in_rewards = {"q": value * self.unit, "target": target, "priority": (value - goal).abs()}
        return super().compute_critic_loss(q, goal, batch) | in_rewards

    def update_actor(self, batch: Batch, zs: Tensor) -> Metrics:
        output = self.actor.net(batch.obs, zs)
        value = self.actor_value(batch.obs, self.actor.finish(output), zs)
        excess = (output - output.detach().clamp(-_SATURATED, _SATURATED)).square().sum(1, keepdim=True)
        loss = batch.actor_mean(self.options.saturation_cost * excess - value)
        self.actor_optimizer.minimize(loss)
        return {"actor_loss": loss}
