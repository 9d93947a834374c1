"""Exploration for the algorithms whose actor is deterministic."""

import numpy as np

from rl_runner import rules
from rl_runner.algorithms.actor_critic import ActorCritic
from rl_runner.algorithms.exploration import SCHEDULE_RULES, ActionNoise, scheduled
from rl_runner.parts.base import Setup, batched


class NoisyActing(ActorCritic):
    option_rules = {
        **SCHEDULE_RULES,
        "exploration.noise": rules.one_of("gaussian", "ou"),
        "exploration.ou_theta": rules.SHARE,
        "actor_output": rules.one_of("tanh", "clip"),
    }

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.noise = ActionNoise(self.options.exploration, (self.env_count, self.action_dim), self.rng)

    @batched
    def act(self, obs: np.ndarray, step: int) -> np.ndarray:
        return self.noise.perturb(self.greedy(obs), step, self.lanes)

    @batched
    def end_episode(self) -> None:
        self.noise.carried[self.lanes] = 0

    def exploration_metrics(self, step: int) -> dict[str, float]:
        return {"noise": scheduled(self.options.exploration, step)}
