"""Behaviour cloning, and TD3+BC (Fujimoto and Gu 2021), which adds it to TD3's actor."""

from collections.abc import Iterable

from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms.base import Algorithm, Metrics
from rl_runner.algorithms.td3 import TD3
from rl_runner.buffers.batch import Batch
from rl_runner.config.tree import Config
from rl_runner.nn.choices import Mixed
from rl_runner.nn.heads import Actor
from rl_runner.parts.base import Setup


class BC(Algorithm):
    option_rules = {"activation": rules.ACTIVATION}
    needs_demonstrations = takes_masks = takes_branches = takes_mixed = True
    reads_rewards = False

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["offline_steps"] != "all":
            yield "Cloning would only copy its own steps, so algo.offline_steps must be all. To go on, use init.from."
        if config["reward"]["class"] != "env" or config["buffer"]["n_step"] > 1:
            yield "Behaviour cloning reads no reward: leave reward=env and buffer.n_step=1."

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        adapter = setup.adapter
        self._last_trained = net = self.masked(self.network(self.obs_dim, self.action_dim))
        if adapter.mixed:
            self.policy = Mixed(net, Actor(nn.Identity()), adapter).to(self.device)
        else:
            self.policy = self.best_of(net) if adapter.discrete else Actor(net)
        self.actor_optimizer = self.optimizer(self.policy)

    def row_losses(self, batch: Batch) -> Tensor:
        if self._branches is None:
            return (self.policy(batch.obs) - batch.action).square().mean(1, keepdim=True)
        output = self._trained_in_policy("net" if self._setup.adapter.mixed else "q", self.actor_optimizer)(batch.obs)
        if not isinstance(self.policy, Mixed):
            return self._branches.surprise(output, batch.action)
        (logits, rest), width = self.policy.apart(output), self._branches.count
        error = (self.policy.head(rest) - batch.action[:, width:]).square().mean(1, keepdim=True)
        return self._branches.surprise(logits, batch.action[:, :width].long()) + error

    def update(self, batch: Batch) -> Metrics:
        loss = batch.mean(per_row := self.row_losses(batch))
        self.actor_optimizer.minimize(loss)
        return {"actor_loss": loss, "priority": per_row}


class TD3BC(TD3):
    option_rules = {"q_weight": rules.NOT_NEGATIVE}
    needs_demonstrations = True

    def update_actor(self, batch: Batch) -> Metrics:
        action = self.policy(batch.obs)
        q, cloning = self.actor_value(batch.obs, action), (action - batch.action).square().mean()
        loss = cloning - self.options.q_weight / q.detach().abs().mean() * q.mean()
        self.actor_optimizer.minimize(loss)
        return {"actor_loss": loss, "cloning_loss": cloning}
