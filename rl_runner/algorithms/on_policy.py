"""What the algorithms share that learn from one rollout at a time."""

from collections.abc import Iterable

import numpy as np
from torch import Tensor

from rl_runner import rules
from rl_runner.algorithms.base import Algorithm, Metrics
from rl_runner.buffers.batch import Batch
from rl_runner.config.tree import Config
from rl_runner.nn.optimizer import Optimizer


class OnPolicy(Algorithm):
    option_rules = {**rules.each(rules.COUNT, "rollout_steps epochs"), "activation": rules.ACTIVATION}
    on_policy = takes_masks = takes_branches = True
    _unused = {"warmup_steps": 0, "learning_starts": 0, "min_episodes": 0, "train_every": 1, "updates_per_step": 1}

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        algo = config["algo"]
        for key in (key for key, value in cls._unused.items() if algo[key] != value):
            yield f"algo.{key} means nothing without replay. Set algo.rollout_steps and algo.epochs."
        if algo["rollout_steps"] % config["env"]["count"]:
            yield f"algo.rollout_steps must be a multiple of env.count ({config['env']['count']})."
        if algo["batch_size"] > algo["rollout_steps"]:
            yield f"algo.batch_size ({algo['batch_size']}) cannot exceed algo.rollout_steps ({algo['rollout_steps']})."
        if 0 < config["total_steps"] < algo["rollout_steps"] and not config["settled"]:
            yield (
                f"total_steps={config['total_steps']} ends within the first rollout, so nothing would be learned. "
                f"Raise it, or lower algo.rollout_steps ({algo['rollout_steps']})."
            )

    def review(self, rollout: Iterable[Batch], ended: np.ndarray) -> tuple[Tensor, Metrics]:
        """Before learning from a rollout: the rows that updates will get as `batch.notes`, and values to log."""
        raise NotImplementedError

    def rate_clock(self, optimizer: Optimizer, step: int) -> int:
        """The steps before this rollout, so that the last one is still learned from."""
        return max(step - self.options.rollout_steps, 0)
