"""The environment's own reward, and the hooks through which other sources change it."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from rl_runner.buffers.batch import Transitions
from rl_runner.config.declarations import declarations
from rl_runner.config.tree import Config
from rl_runner.nn.mlp import MLP
from rl_runner.nn.optimizer import Optimizer
from rl_runner.parts.base import Part, Setup, batched


class RewardSource(Part):
    """Computes rewards when a batch is sampled, so that none goes stale in replay. Evaluation never sees them."""

    section = "reward"
    update_rows = 0  # above 0, `update` gets this many uniform rows once per algorithm update
    # True never reads the environment's reward. Demonstrations are then this part's alone, and stay out of replay.
    replaces_reward = False
    changes_reward = False
    needs_interaction = False  # true refuses offline steps

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        parts, is_new = declarations(config), not config["settled"]  # stored runs go on
        algo, buffer, reward = (config[key]["name"] for key in ("algo", "buffer", "reward"))
        if cls.replaces_reward and parts["buffer"].needs_goals:
            yield (
                f"buffer={buffer} relabels the environment's reward, which reward={reward} never reads. "
                "Use buffer=uniform, or reward=env to seed HER's replay with the demonstrations."
            )
        counts_rows = parts["buffer"].needs_goals or (parts["network"].remembers and config["env"]["count"] > 1)
        absorbs = config["reward"].get("absorbing") is True and is_new
        if absorbs and counts_rows:
            yield "Absorbing states would mix HER's episodes, or several lanes' memories. Set reward.absorbing=false."
        if not cls.replaces_reward:
            if absorbs and config["algo"]["terminal_reward"] is not None:
                yield "With absorbing states no step terminates, so algo.terminal_reward would have no effect."
            return
        if parts["algo"].needs_demonstrations:
            yield (
                f"algo={algo} keeps the demonstrations in replay, where reward={reward} expects only the agent's "
                f"own rows. Use reward=env, or an algorithm such as dqn."
            )
        edits = {"terminal_reward": None} | ({"reward_shift": 0} if is_new else {})
        edits |= {"reward_clip": None} if is_new and not config["env"]["atari"] else {}  # whose protocol sets it
        for key, idle in edits.items():
            if config["algo"][key] != idle and key not in getattr(parts["algo"], "own_options", ()):
                yield f"algo.{key} edits the environment's reward, which reward={reward} never reads."

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.changes_reward |= cls.rewards is not RewardSource.rewards

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._metrics: dict[str, Any] = {}

    def rewards(self, steps: Transitions) -> Tensor:
        """A column with the reward to learn from for each row."""
        return steps.reward

    def update(self, steps: Transitions) -> None:
        """Train on rows of replay. In a burst, these calls come before the algorithm's updates."""

    @batched
    def observe(self, next_obs: np.ndarray) -> None:
        """Called after each training step."""

    def end_episode(self, episode_return: float) -> dict[str, float]:
        """Values to log for the training episode that just ended."""
        return {}

    def log(self, **metrics: Any) -> None:
        """Values to average into train.csv."""
        self._metrics.update(metrics)

    def take_metrics(self) -> dict[str, Any]:
        """For the learner."""
        metrics = dict(self._metrics)
        self._metrics.clear()
        return metrics

    def _mlp(self, inputs: int, hidden: Sequence[int], outputs: int, activation: str) -> Any:
        body = partial(MLP, hidden=hidden, outputs=outputs, activation=activation, fast=self._fast)
        return self.encoded(inputs, body).to(self.device)

    def _optimizer(self, module: nn.Module) -> Optimizer:
        return Optimizer(module.parameters(), self.options.lr, fast=self._fast)
