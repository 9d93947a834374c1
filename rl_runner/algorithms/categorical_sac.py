"""What FlashSAC, SimbaV2 and XQC share: categorical critics, scaled rewards and weights of unit length."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms.base import Metrics
from rl_runner.algorithms.losses import project
from rl_runner.algorithms.rollouts import ReturnScale
from rl_runner.algorithms.sac import OwnNetworks
from rl_runner.buffers.batch import Batch
from rl_runner.buffers.rows import Layout
from rl_runner.config.declarations import declarations
from rl_runner.config.tree import Config
from rl_runner.nn.heads import GaussianActor
from rl_runner.nn.layers import BoundedLogStd, rescale_weights
from rl_runner.nn.modes import inference
from rl_runner.nn.optimizer import Optimizer
from rl_runner.parts.base import Setup, batched
from rl_runner.speed.passes import branch


class CategoricalSAC(OwnNetworks):
    option_rules = {
        **rules.each(
            rules.list_of(
                f"a width for each of up to {rules.MOST_LAYERS} blocks, all equal, such as [256,256]",
                rules.COUNT,
                lambda x: len(set(x)) == 1 and len(x) <= rules.MOST_LAYERS,
            ),
            "actor_hidden critic_hidden",
        ),
        "atoms": rules.up_to(10_000, 2),
        "value_limit": rules.POSITIVE,
    }
    _horizon_in_steps = False
    _skipped_steps = ("target_value", "compute_critic_loss")
    _returns_fit_the_atoms = True  # false fits only their mean

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        algo, parts = config["algo"], declarations(config)
        clipped = parts["buffer"].needs_goals and config["buffer"].get("clip_targets")
        if (
            parts["reward"].changes_reward
            or algo["terminal_reward"] is not None
            or algo["reward_scale"] != 1
            or algo["reward_clip"] is not None
            or algo["reward_shift"]
            or clipped
        ):
            yield (
                f"algo={algo['name']} fits its critics' range to the environment's own returns. Use reward=env, "
                "without algo.terminal_reward, algo.reward_* or buffer.clip_targets."
            )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        limit = self.options.value_limit
        self._atoms = torch.linspace(-limit, limit, self.options.atoms, device=self.device)
        self.returns = ReturnScale(self.options.gamma, limit, self.env_count, self._returns_fit_the_atoms)
        if setup.demos is not None:
            self._observe_demonstrations(setup.demos.table, Layout(setup.adapter))

    def _observe_demonstrations(self, table: np.ndarray, layout: Layout) -> None:
        for reward, ended in table[:, [layout.reward, layout.ended]].tolist():
            self.returns.observe(reward, ended)
        lasts = np.flatnonzero(table[:, layout.ended])
        steps = np.diff(lasts, prepend=-1)
        totals = np.diff(table[:, layout.reward].cumsum(dtype=float)[lasts], prepend=0)
        if (cut := table[lasts, layout.terminated] == 0).any():  # pooled, since a piece may be a single lucky row
            self.count_episode(round(steps[cut].mean()), float(totals[cut].mean()), False)

    def usual_entropy(self) -> float:
        return -self.action_dim / 2

    def count_episode(self, steps: int, total: float, terminated: bool) -> None:
        self.returns.count_episode(steps, total, terminated)

    @batched
    def observe_reward(self, reward: Any, ended: Any) -> None:
        self.returns.observe(reward, ended, self.lanes)

    def rate_clock(self, optimizer: Optimizer, step: int) -> int:
        """Its own steps so far."""
        if optimizer in (self.actor_optimizer, self.temperature_optimizer):
            return -(-(self.updates - 1) // self.options.actor_every)
        return self.updates - 1 if optimizer is self.critic_optimizer else 0

    def actor_is_due(self) -> bool:
        return branch(self._is_actors_turn, self.options.actor_every)

    def _is_actors_turn(self, every: int) -> bool:
        return (self.updates - 1) % every == 0

    def update(self, batch: Batch) -> Metrics:
        metrics = self.update_policy(batch, self.log_temperature.detach().exp())
        if metrics:
            rescale_weights(self.policy)
        temperature = self.log_temperature.detach().exp()
        metrics |= self.update_critics(batch, temperature)
        rescale_weights(self.critics)
        self.move_targets()
        return metrics | {"temperature": temperature}

    def move_targets(self) -> None:
        if self.due(self.options.target_every):
            self.critics_target.follow(self.options.tau, statistics=False)

    def logits(self, batch: Batch, next_action: Tensor) -> tuple[Tensor, Tensor]:
        """The critics' at the batch's steps, and their targets' at the next."""
        return self.critics(batch.obs, batch.action), self.critics_target(batch.next_obs, next_action)

    def distribution(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Log-probabilities (rows, critics, atoms) and their means (rows, critics)."""
        log_chances = logits.unflatten(1, (-1, len(self._atoms))).log_softmax(2)
        return log_chances, (log_chances.exp() * self._atoms).sum(2)

    def update_critics(self, batch: Batch, temperature: Tensor) -> Metrics:
        action, bonus = self.next_action(batch, temperature)
        (log_chances, q), (next_log_chances, next_q) = map(self.distribution, self.logits(batch, action))
        smallest = next_log_chances.take_along_dim(next_q.argmin(1)[:, None, None], 1)[:, 0]
        reward = batch.reward / self.scalar(lambda: self.returns.divisor())
        target = project(torch.addcmul(reward, batch.discount, self._atoms + bonus), smallest.exp(), self._atoms)
        per_row = -(target[:, None] * log_chances).sum(2).mean(1, keepdim=True)
        loss = batch.mean(per_row)
        self.critic_optimizer.minimize(loss)
        return {"critic_loss": loss, "q": q, "priority": per_row}

    def actor_value(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.distribution(self.critics(obs, action))[1].min(1, keepdim=True).values


class BatchNormSAC(CategoricalSAC):
    """Critics see the steps and the next steps as one batch. A network that is only read uses running statistics."""

    def body(self, inputs: int, hidden: Sequence[int], outputs: int) -> nn.Sequential:
        raise NotImplementedError

    def make_actor(self) -> GaussianActor:
        sizes = self.options.actor_hidden, 2 * self.action_dim
        net = self.encoded(self.obs_dim, lambda width: self.body(width, *sizes).append(BoundedLogStd()))
        return GaussianActor(net).to(self.device)

    def make_critic(self) -> nn.Module:
        sizes = self.options.critic_hidden, self.options.atoms
        return self.encoded(self.obs_dim + self.action_dim, lambda width: self.body(width, *sizes)).to(self.device)

    def actor_value(self, obs: Tensor, action: Tensor) -> Tensor:
        with inference(self.critics):
            return super().actor_value(obs, action)

    def next_action(self, batch: Batch, temperature: Tensor) -> tuple[Tensor, Tensor]:
        with inference(self.policy):
            return super().next_action(batch, temperature)

    def logits(self, batch: Batch, next_action: Tensor) -> tuple[Tensor, Tensor]:
        both = torch.cat([batch.obs, batch.next_obs]), torch.cat([batch.action, next_action])
        return self.critics(*both).chunk(2)[0], self.critics_target(*both).chunk(2)[1]
