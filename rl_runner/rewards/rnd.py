"""Random network distillation (Burda et al. 2019)."""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from rl_runner import rules
from rl_runner.buffers.batch import Transitions
from rl_runner.nn.normalizer import Normalizer
from rl_runner.parts.base import Setup, batched
from rl_runner.rewards.base import RewardSource

_SCORE_EVERY = 1000  # observations that wait, over all lanes, to be scored for their episodes' logs
_SCORE_IMAGES_EVERY = 32


class RND(RewardSource):
    option_rules = {
        "hidden": rules.WIDTHS,
        "features": rules.COUNT,
        "lr": rules.POSITIVE,
        "scale": rules.NOT_NEGATIVE,
        "clip": rules.optional(rules.POSITIVE),
    }
    changes_reward = needs_interaction = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        shape = self.obs_dim, self.options.hidden, self.options.features
        self.random_net = self._mlp(*shape, "relu").requires_grad_(False)
        self.predictor = self._mlp(*shape, "relu")
        self.optimizer = self._optimizer(self.predictor)
        self.inputs = Normalizer(int(self.obs_dim), limit=5.0)
        # Running means of the error and its square, over batches of equal size.
        self.batches = 0
        self.moments = torch.zeros(2, device=self.device)
        self.unscored: list[list[np.ndarray]] = [[] for _ in range(self.env_count)]
        self.episode_bonus = [0.0] * self.env_count

    def errors(self, next_obs: Tensor) -> Tensor:
        inputs = self.inputs.tensor(next_obs)
        with torch.no_grad():
            features = self.random_net(inputs)
        return (self.predictor(inputs) - features).square().mean(1, keepdim=True)

    def bonus(self, errors: Tensor) -> Tensor:
        # The paper divides by the deviation of intrinsic returns; replay has single steps, so this uses theirs.
        mean, mean_square = self.moments
        variance = mean_square - mean * mean  # only rounding, while replay has a single observation
        bonus = errors / torch.where(variance > 1e-5 * mean_square, variance, 1).sqrt()
        if self.options.clip is not None:
            bonus = bonus.clamp(max=self.options.clip)
        return bonus * self.options.scale

    def rewards(self, steps: Transitions) -> Tensor:
        errors = self.errors(steps.next_obs)
        first = errors if steps.length is None else errors[: steps.windows]
        loss = first.mean()
        self.optimizer.minimize(loss)
        self.batches += 1
        self.moments.lerp_(torch.stack([loss.detach(), first.detach().square().mean()]), 1 / self.batches)
        bonus = self.bonus(errors.detach())
        self.log(rnd_loss=loss, bonus=bonus)
        return steps.reward + bonus

    @batched
    def observe(self, next_obs: np.ndarray) -> None:
        self.inputs.observe(next_obs)
        lanes = np.atleast_1d(np.arange(self.env_count)[self.lanes])
        for lane, row in zip(lanes, np.atleast_2d(next_obs), strict=True):
            self.unscored[lane].append(row)
        if sum(map(len, self.unscored)) >= (_SCORE_IMAGES_EVERY if self._setup.adapter.images else _SCORE_EVERY):
            self._score(*range(self.env_count))

    def end_episode(self, episode_return: float) -> dict[str, float]:
        self._score(lane := cast(int, self.lanes))
        bonus, self.episode_bonus[lane] = self.episode_bonus[lane], 0.0
        return {"episode_return_with_bonus": episode_return + bonus}

    @torch.no_grad()
    def _score(self, *lanes: int) -> None:
        if (rows := [row for lane in lanes for row in self.unscored[lane]]) and self.batches:
            bonuses = self.bonus(self.errors(torch.from_numpy(np.stack(rows)).to(self.device))).cpu()
            for lane, own in zip(lanes, bonuses.split([len(self.unscored[lane]) for lane in lanes]), strict=True):
                self.episode_bonus[lane] += float(own.sum())
        for lane in lanes:
            self.unscored[lane] = []
