"""Each built-in buffer's rules and needs. Apart from the classes, so that a mistake does not wait for torch."""

from __future__ import annotations

from collections.abc import Iterable

from rl_runner.config.declarations import Declaration, declarations
from rl_runner.config.tree import Config
from rl_runner.rules import COUNT, NOT_NEGATIVE, RANGE, SHARE, SWITCH, each, one_of, optional


class ReplayBuffer(Declaration):
    option_rules = {
        **each(COUNT, "capacity n_step beta_steps"),
        **each(SWITCH, "prioritized importance_weights"),
        **each(NOT_NEGATIVE, "alpha eps demo_eps min_error"),
        "beta": SHARE,
        "refresh_every": optional(COUNT),
    }
    needs_goals = False  # true asks for a goal task, whose rewards it then computes anew

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        buffer = config["buffer"]
        if buffer["n_step"] > buffer["capacity"]:
            yield f"buffer.n_step ({buffer['n_step']}) cannot exceed buffer.capacity ({buffer['capacity']})."
        if buffer["prioritized"] and buffer["min_error"] == 0 and min(buffer["eps"], buffer["demo_eps"]) == 0:
            yield "A row without error would never be sampled again: set buffer.eps or buffer.min_error above 0."


class HindsightBuffer(ReplayBuffer):
    option_rules = {
        "strategy": one_of("future", "final", "episode"),
        "relabel_ratio": NOT_NEGATIVE,
        "clip_targets": SWITCH,
        "reward_range": RANGE,
    }
    needs_goals = True

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        unbounded = declarations(config)["reward"].changes_reward or config["algo"]["gamma"] == 1
        if config["buffer"]["clip_targets"] and unbounded:
            yield "buffer.clip_targets needs bounded returns: use reward=env and algo.gamma below 1."
