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
        "demo_share": optional(SHARE),
    }
    added_options = {"demo_share": None}
    needs_goals = False  # true asks for a goal task, whose rewards it then computes anew
    on_policy = False

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        buffer = config["buffer"]
        if buffer["n_step"] > buffer["capacity"]:
            yield f"buffer.n_step ({buffer['n_step']}) cannot exceed buffer.capacity ({buffer['capacity']})."
        if cls.on_policy != declarations(config)["algo"].on_policy:
            reason = "learns only from its latest steps" if not cls.on_policy else "learns from replay"
            advice = "buffer=uniform" if cls.on_policy else "buffer=rollout"
            yield f"algo={config['algo']['name']} {reason}, so buffer={buffer['name']} does not fit it. Use {advice}."
        if config["env"]["count"] > 1 and buffer["n_step"] > 1 and config["reward"].get("absorbing") is True:
            yield "Absorbing states put env.count's environments out of turn in replay, so buffer.n_step must be 1."
        if config["env"]["count"] > buffer["capacity"]:
            yield f"env.count ({config['env']['count']}) cannot exceed buffer.capacity ({buffer['capacity']})."
        if buffer["demo_share"] is not None:
            if config["demos"]["path"] is None or declarations(config)["reward"].replaces_reward:
                yield "buffer.demo_share draws from prior data in replay: set demos.path=FILE with reward=env, or null."
            if buffer["prioritized"]:
                yield "buffer.demo_share draws evenly within each kind of row, so it cannot go with priorities."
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
        unbounded |= bool(config["algo"]["reward_shift"])
        if config["buffer"]["clip_targets"] and unbounded:
            yield "buffer.clip_targets needs bounded returns: use reward=env, no reward_shift and algo.gamma below 1."


class RolloutBuffer(ReplayBuffer):
    on_policy = True

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        buffer = config["buffer"]
        if buffer["capacity"] != config["algo"].get("rollout_steps"):
            yield "buffer=rollout holds exactly one rollout. Set algo.rollout_steps, and leave buffer.capacity."
        if buffer["n_step"] > 1 or buffer["prioritized"]:
            yield "A rollout is learned from evenly, by algo.gae_lambda: drop buffer.n_step and buffer.prioritized."
        if config["demos"]["path"] is not None and not declarations(config)["reward"].replaces_reward:
            yield "A rollout holds only the current policy's steps. Drop demos.path, or use reward=adversarial."
        if config["reward"].get("absorbing") is True:
            yield "A rollout has no room for absorbing states. Add reward.absorbing=false."
