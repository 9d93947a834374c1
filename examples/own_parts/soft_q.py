"""Soft Q-learning for discrete actions: an algorithm of your own."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner import Algorithm, Batch


class BestAction(nn.Module):
    def __init__(self, q: nn.Module) -> None:
        super().__init__()
        self.q = q

    def forward(self, obs: Tensor) -> Tensor:
        return self.q(obs).argmax(1)


class SoftQ(Algorithm):
    def __init__(self, setup: Any) -> None:
        super().__init__(setup)
        self.q = self.network(self.obs_dim, self.action_dim)
        self.q_target = self.target(self.q)
        self.q_optimizer = self.optimizer(self.q)
        self.policy = BestAction(self.q)

    @torch.no_grad()
    def act(self, obs: np.ndarray, step: int) -> int:
        values = self.q(torch.as_tensor(obs[None], device=self.device))[0].cpu().numpy()
        # The largest of these noisy values is a draw from their softmax.
        return int(np.argmax(values / self.options.temperature + self.rng.gumbel(size=self.action_dim)))

    def update(self, batch: Batch) -> dict[str, Tensor]:
        temperature = self.options.temperature
        with torch.no_grad():
            next_value = temperature * (self.q_target(batch.next_obs) / temperature).logsumexp(1, keepdim=True)
            target = batch.target(next_value)
        q = self.q(batch.obs).gather(1, batch.action)
        loss = batch.mean((q - target).square())
        self.q_optimizer.minimize(loss)
        self.q_target.follow(self.options.tau)
        return {"loss": loss, "q": q, "target": target}
