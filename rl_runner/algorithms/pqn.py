"""Parallelised Q-network (Gallici et al. 2025): Q(lambda) with layer norm, and no replay or target network."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms.base import Metrics
from rl_runner.algorithms.dqn import EpsilonGreedy
from rl_runner.algorithms.on_policy import OnPolicy
from rl_runner.algorithms.rollouts import running_sums
from rl_runner.buffers.batch import Batch
from rl_runner.nn.layers import with_normed_convolutions
from rl_runner.nn.optimizer import rectifier


class PQN(OnPolicy, EpsilonGreedy):
    option_rules = {"q_lambda": rules.SHARE, "rectify": rules.SWITCH}

    def make_q(self) -> nn.Module:
        net = self.network(self.obs_dim, self.action_dim)
        return with_normed_convolutions(net, self._setup.adapter.images) if self.options.layer_norm else net

    @torch.no_grad()
    def review(self, rollout: Iterable[Batch], ended: np.ndarray) -> tuple[Tensor, Metrics]:
        """Each row's lambda-return. At the end of an episode or of the rollout, it has one step."""
        rows = []
        for batch in rollout:
            best = self._branches.split(self._q(batch.next_obs)).amax(2).mean(1, keepdim=True)
            rows.append(torch.cat([batch.reward, batch.discount, best], 1))
        reward, discount, best = torch.cat(rows).cpu().double().numpy().T.reshape(3, *ended.shape)
        traced = discount * self.options.q_lambda * ~ended
        traced[-1] = 0
        returns = running_sums((reward + (discount - traced) * best)[::-1], traced[::-1])[::-1]
        return torch.from_numpy(returns.astype(np.float32).reshape(-1, 1)), {}

    def rate_share(self, steps: int) -> float:
        warm_up = rectifier(self.updates, self.options.betas[1]) if self.options.rectify else 1.0
        return super().rate_share(steps) * warm_up

    def update(self, batch: Batch) -> Metrics:
        assert batch.notes is not None
        q = self._q(batch.obs).gather(1, batch.action)
        loss = self.value_loss(q, batch.notes, batch) / (2 * q.shape[1])
        self.q_optimizer.minimize(loss)
        return {"loss": loss, "q": q, "target": batch.notes}
