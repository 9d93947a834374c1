"""Deep Q-network (Mnih et al. 2015), with double, dueling and noisy variants."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms.base import VALUE_RULES, Algorithm, Metrics
from rl_runner.algorithms.exploration import SCHEDULE_RULES, scheduled
from rl_runner.buffers.batch import Batch
from rl_runner.config.tree import Config
from rl_runner.nn.choices import Streams
from rl_runner.nn.heads import QNetwork
from rl_runner.nn.noisy import noise_for_each_row, with_noise
from rl_runner.parts.base import Setup, batched


class EpsilonGreedy(Algorithm):
    option_rules = SCHEDULE_RULES

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        algo = config["algo"]
        if max(algo["exploration"]["start"], algo["exploration"]["end"]) > 1:
            yield "algo.exploration.start and .end are chances of a random action, so at most 1."

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._last_trained = q = self.masked(self.make_q())
        self.policy, self.q_optimizer = self.best_of(q), self.optimizer(q)

    def make_q(self) -> nn.Module:
        """A module from observations to a value for each action."""
        raise NotImplementedError

    @batched
    def act(self, obs: np.ndarray, step: int) -> Any:
        epsilon, at_random = scheduled(self.options.exploration, step), self._setup.adapter.random_action
        if obs.ndim == 1:
            return at_random(self.rng, obs) if self.rng.random() < epsilon else self.greedy(obs)
        action, explores = self.greedy(obs), self.rng.random(len(obs)) < epsilon
        action[explores] = at_random(self.rng, obs[explores])
        return action

    @property
    def _q(self) -> Any:
        return self._trained_in_policy("q", self.q_optimizer)

    def exploration_metrics(self, step: int) -> dict[str, float]:
        return {"epsilon": scheduled(self.options.exploration, step)}


class DQN(EpsilonGreedy):
    option_rules = {
        **VALUE_RULES,
        **rules.each(rules.SWITCH, "double dueling noisy"),
        "noisy_sigma": rules.NOT_NEGATIVE,
    }
    takes_masks = takes_branches = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if vars(cls).keys() & {"loss", "td_target"} and "takes_branches" not in vars(cls):
            cls.takes_branches = False  # its maximum may run across them

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.q_target = self.target(self._q)

    def make_q(self) -> nn.Module:
        return QNetwork(self.make_body(self.action_dim + self.options.dueling), self.options.dueling)

    def make_body(self, outputs: int) -> nn.Module:
        if self.options.dueling and self._setup.adapter.images:
            # Each stream has its own hidden layers, on features that both share.
            sizes = (own := outputs // (self.action_dim + 1)), outputs - own
            net = self.encoded(self.obs_dim, lambda width: Streams(self.network(width, size) for size in sizes))
        else:
            net = self.network(self.obs_dim, outputs)
        return with_noise(net, self.options.noisy_sigma, self.normal) if self.options.noisy else net

    @batched
    def act(self, obs: np.ndarray, step: int) -> Any:
        if self.options.noisy:
            with noise_for_each_row() if obs.ndim > 1 else nullcontext():
                return self.greedy(obs)
        return super().act(obs, step)

    def exploration_metrics(self, step: int) -> dict[str, float]:
        return {} if self.options.noisy else super().exploration_metrics(step)

    def update(self, batch: Batch) -> Metrics:
        metrics = self.loss(batch)
        self.q_optimizer.minimize(metrics["loss"])
        if self.due(self.options.target_every):
            self.q_target.follow(self.options.tau)
        return metrics

    def loss(self, batch: Batch) -> Metrics:
        target = self.td_target(batch)
        q = self._q(batch.obs).gather(1, batch.action)
        loss = self.value_loss(q, target, batch)
        return {"loss": loss / q.shape[1] if q.shape[1] > 1 else loss, "q": q, "target": target}

    def td_target(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            values = self.q_target(batch.next_obs)
            # Double Q (van Hasselt et al. 2016): one network picks the action and the other values it.
            action = self._branches.best(self._q(batch.next_obs) if self.options.double else values)
            value = values.gather(1, batch.unless_absorbed(action))
            # Branches share one target (Tavakoli et al. 2018).
            return batch.target(value.mean(1, keepdim=True) if value.shape[1] > 1 else value)
