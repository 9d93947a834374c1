"""FlashSAC (Kim et al. 2026): large batch-normalised networks, and exploration noise that is held for a while."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms.categorical_sac import BatchNormSAC
from rl_runner.buffers.batch import Batch
from rl_runner.nn.layers import Skip, Stack, UnitBatchNorm, UnitLinear, UnitRMSNorm
from rl_runner.parts.base import Setup, batched

_ENTROPY_OF_A_DIMENSION = 0.5 * math.log(2 * math.pi * math.e * 0.15**2)


class FlashSAC(BatchNormSAC):
    option_rules = {"longest_hold": rules.COUNT}

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.held_noise, self.steps_to_hold = np.zeros((self.env_count, self.action_dim)), np.zeros(self.env_count, int)

    def body(self, inputs: int, hidden: Sequence[int], outputs: int) -> nn.Sequential:
        def layer(below: int, width: int) -> list[nn.Module]:
            return [UnitLinear(below, width), UnitBatchNorm(width), nn.ReLU()]

        width, fast = hidden[0], self._fast
        blocks = [Skip(*layer(width, 4 * width), *layer(4 * width, width), fast=fast) for _ in hidden]
        head = UnitLinear(width, outputs, bias=True)
        return Stack(UnitBatchNorm(inputs), UnitLinear(inputs, width), *blocks, UnitRMSNorm(width), head, fast=fast)

    def usual_entropy(self) -> float:
        return self.action_dim * _ENTROPY_OF_A_DIMENSION

    @batched
    def act(self, obs: np.ndarray, step: int) -> np.ndarray:
        if len(due := np.flatnonzero(self.steps_to_hold == 0)):
            odds = np.arange(1.0, self.options.longest_hold + 1) ** -2
            self.steps_to_hold[due] = 1 + self.rng.choice(len(odds), len(due), p=odds / odds.sum())
            self.held_noise[due] = self.rng.standard_normal((len(due), self.action_dim))
        self.steps_to_hold[self.lanes] -= 1
        return self.policy.explore(obs, self.held_noise[self.lanes])

    def own_action(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The actor too sees the steps and the next steps together."""
        rows, both = len(batch.obs), torch.cat([batch.obs, batch.next_obs])
        action, log_prob = self.policy.sample(both, self.normal(2 * rows, self.action_dim))
        return action[:rows], log_prob[:rows]
