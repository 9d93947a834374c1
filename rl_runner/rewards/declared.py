"""Each built-in reward's rules and needs. Apart from the classes, so that a mistake does not wait for torch."""

from __future__ import annotations

from collections.abc import Iterable

from rl_runner.config.declarations import Declaration, declarations
from rl_runner.config.tree import Config
from rl_runner.rules import COUNT, NOT_NEGATIVE, POSITIVE, SWITCH, WIDTHS, each, one_of, optional


class RewardSource(Declaration):
    # True never reads the environment's reward. Demonstrations are then this part's alone, and stay out of replay.
    replaces_reward = False
    changes_reward = False
    needs_interaction = False  # true refuses offline steps

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if not cls.replaces_reward:
            return
        parts, (algo, buffer, reward) = (
            declarations(config),
            (config[key]["name"] for key in ("algo", "buffer", "reward")),
        )
        if parts["buffer"].needs_goals:
            yield (
                f"buffer={buffer} relabels the environment's reward, which reward={reward} never reads. "
                "Use buffer=uniform, or reward=env to seed HER's replay with the demonstrations."
            )
        if parts["algo"].needs_demonstrations:
            yield (
                f"algo={algo} keeps the demonstrations in replay, where reward={reward} expects only the agent's "
                f"own rows. Use reward=env, or an algorithm such as dqn."
            )
        if config["algo"]["terminal_reward"] is not None:
            yield f"algo.terminal_reward edits the environment's reward, which reward={reward} never reads."


class RND(RewardSource):
    option_rules = {
        "hidden": WIDTHS,
        "features": COUNT,
        "lr": POSITIVE,
        "scale": NOT_NEGATIVE,
        "clip": optional(POSITIVE),
    }
    changes_reward = needs_interaction = True
    per_env = ("unscored", "episode_bonus")


class Adversarial(RewardSource):
    option_rules = {
        **each(NOT_NEGATIVE, "gradient_penalty entropy_bonus"),
        "hidden": WIDTHS,
        "lr": POSITIVE,
        "batch_size": COUNT,
        "form": one_of("logit", "positive"),
        "absorbing": SWITCH,
        "loss": one_of("cross_entropy", "without_typo", "original"),
        "reduction": one_of("mean", "sum"),
    }
    needs_demonstrations = replaces_reward = changes_reward = needs_interaction = True
