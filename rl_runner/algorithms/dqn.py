"""Deep Q-network (Mnih et al. 2015), with double, dueling and noisy variants."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_runner.algorithms.base import Algorithm, Metrics
from rl_runner.algorithms.exploration import scheduled
from rl_runner.buffers.batch import Batch
from rl_runner.nn.heads import Greedy, QNetwork
from rl_runner.nn.noisy import NoisyMLP
from rl_runner.part import Setup


class DQN(Algorithm):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        options = self.options
        net = self.mlp(self.obs_dim, self.action_dim + options.dueling)
        self._q = QNetwork(NoisyMLP(net, options.noisy_sigma, self.normal) if options.noisy else net, options.dueling)
        self.policy = Greedy(self._q)
        self.q_target = self.target(self._q)
        self.q_optimizer = self.optimizer(self._q)

    def act(self, obs: np.ndarray, step: int) -> Any:
        if not self.options.noisy and self.rng.random() < scheduled(self.options.exploration, step):
            return self.rng.integers(self.action_dim)
        return self.greedy(obs)

    def exploration_metrics(self, step: int) -> dict[str, float]:
        return {} if self.options.noisy else {"epsilon": scheduled(self.options.exploration, step)}

    def update(self, batch: Batch) -> Metrics:
        metrics = self.loss(batch)
        self.q_optimizer.minimize(metrics["loss"])
        if self.due(self.options.target_every):
            self.q_target.follow(self.options.tau)
        return metrics

    def loss(self, batch: Batch) -> Metrics:
        target = self.td_target(batch)
        q = self._q(batch.obs).gather(1, batch.action)
        return {"loss": self.value_loss(q, target, batch), "q": q, "target": target}

    def td_target(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            values = self.q_target(batch.next_obs)
            # Double Q (van Hasselt et al. 2016): one network picks the action and the other values it.
            action = (self._q(batch.next_obs) if self.options.double else values).argmax(1, keepdim=True)
            return batch.target(values.gather(1, batch.unless_absorbed(action)))
