"""Each built-in algorithm's rules and needs. Apart from the classes, so that a mistake does not wait for torch."""

from __future__ import annotations

from collections.abc import Iterable

from rl_runner.config.declarations import Declaration, declarations
from rl_runner.config.tree import Config
from rl_runner.rules import (
    COUNT,
    FACTOR,
    NOT_NEGATIVE,
    NUMBER,
    POSITIVE,
    SHARE,
    SWITCH,
    WHOLE,
    WIDTHS,
    Rule,
    each,
    list_of,
    number,
    one_of,
    optional,
)

_ACTIVATION = one_of("relu", "elu", "tanh", "silu", "gelu", "mish")
_KIND = one_of("adam", "adamw", "rmsprop")
_OPTIMIZER = Rule(f"{_KIND.expected}, or my_module:MyClass", lambda x: x if ":" in str(x) else _KIND.read(x))
_VALUES = {"activation": _ACTIVATION, "value_loss": one_of("mse", "huber"), "tau": FACTOR, "target_every": COUNT}
_SCHEDULE = {
    **each(NOT_NEGATIVE, "exploration.start exploration.end"),
    "exploration.schedule": one_of("constant", "linear", "exponential"),
    "exploration.decay_steps": COUNT,
}
_BELOW_ONE = number("a number from 0 to below 1", lambda x: 0 <= x < 1)
_BETAS = list_of("two numbers from 0 to below 1, such as [0.9,0.999]", _BELOW_ONE, lambda x: len(x) == 2)
_SEVERAL = number("a whole number of at least 2", lambda x: x >= 2, whole=True)
_SMOOTHING = each(NOT_NEGATIVE, "target_noise target_noise_clip")


class Algorithm(Declaration):
    option_rules = {
        **each(POSITIVE, "lr eps updates_per_step reward_scale"),
        **each(COUNT, "batch_size train_every lr_decay_every"),
        **each(WHOLE, "warmup_steps learning_starts min_episodes"),
        "actions": one_of("continuous", "discrete"),
        "gamma": SHARE,
        "hidden": WIDTHS,
        "layer_norm": SWITCH,
        "optimizer": _OPTIMIZER,
        "betas": _BETAS,
        "weight_decay": NOT_NEGATIVE,
        "max_grad_norm": optional(POSITIVE),
        "lr_decay": FACTOR,
        "terminal_reward": optional(NUMBER),
    }
    added_options = {"betas": [0.9, 0.999], "eps": 1e-8, "weight_decay": 0.0}
    _yielding_options = tuple(added_options)


class ActorCritic(Algorithm):
    option_rules = {
        **_VALUES,
        **each(POSITIVE, "actor_lr critic_lr"),
        **each(WIDTHS, "actor_hidden critic_hidden"),
        **each(COUNT, "critics actor_every"),
        "actor_starts": WHOLE,
        "actor_lr_decay": FACTOR,
        "actor_max_grad_norm": optional(POSITIVE),
    }
    added_options = {"critics": 2}


class NoisyActing(ActorCritic):
    option_rules = {
        **_SCHEDULE,
        "exploration.noise": one_of("gaussian", "ou"),
        "exploration.ou_theta": SHARE,
        "actor_output": one_of("tanh", "clip"),
    }


class DDPG(NoisyActing):
    added_options = {"critics": 1}


class TD3(DDPG):
    option_rules = _SMOOTHING
    added_options = {"critics": 2}


class TD7(NoisyActing):
    option_rules = {
        **_SMOOTHING,
        **each(COUNT, "embedding assessment.episodes assessment.late_episodes"),
        "critic_activation": _ACTIVATION,
        "encoder_hidden": WIDTHS,
        "encoder_lr": POSITIVE,
        "assessment.enabled": SWITCH,
        "assessment.late_after": WHOLE,
        "assessment.late_discount": FACTOR,
    }

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["assessment"]["enabled"] and declarations(config)["reward"].replaces_reward:
            yield (
                f"Policy assessments score episodes by the environment's reward, which reward="
                f"{config['reward']['name']} must not read. Add algo.assessment.enabled=false."
            )


class SAC(ActorCritic):
    option_rules = {
        "temperature": NOT_NEGATIVE,
        "learn_temperature": SWITCH,
        "temperature_lr": POSITIVE,
        "temperature_loss": one_of("log", "linear"),
        "target_entropy": optional(NUMBER),
    }
    added_options = {"temperature_loss": "log"}

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["learn_temperature"] and config["algo"]["temperature"] == 0:
            yield "A learned algo.temperature must start above 0. To keep it at 0, add algo.learn_temperature=false."


class TQC(SAC):
    option_rules = {"quantiles": COUNT, "dropped": WHOLE}

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["dropped"] >= config["algo"]["quantiles"]:
            yield "algo.dropped must be below algo.quantiles, or the target has none left."


class REDQ(SAC):
    option_rules = {"subset": COUNT, "critic_layer_norm": SWITCH, "critic_dropout": _BELOW_ONE}

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["subset"] > config["algo"]["critics"]:
            yield "algo.subset is drawn from algo.critics, so it cannot be larger."


class OwnNetworks(SAC):
    """For methods that consist in their architecture."""

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["network"]["class"] != "auto" or config["algo"]["layer_norm"]:
            yield (
                f"algo={config['algo']['name']} has networks and norms of its own, which are its method. Leave "
                "network=auto and algo.layer_norm=false, and size them with algo.actor_hidden and algo.critic_hidden."
            )


class CrossQ(OwnNetworks):
    option_rules = {
        "renorm_momentum": FACTOR,
        "renorm_warmup": WHOLE,
        "temperature_betas": _BETAS,
        "batch_size": _SEVERAL,
    }


class CategoricalSAC(OwnNetworks):
    option_rules = {
        **each(
            list_of("a width for each block, all equal, such as [256,256]", COUNT, lambda x: len(set(x)) == 1),
            "actor_hidden critic_hidden",
        ),
        "atoms": _SEVERAL,
        "value_limit": POSITIVE,
        "lr_schedule": one_of("cosine", "linear"),
        "lr_horizon": COUNT,
        "lr_end_share": SHARE,
    }

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        algo, parts = config["algo"], declarations(config)
        clipped = parts["buffer"].needs_goals and config["buffer"].get("clip_targets")
        if (
            parts["reward"].changes_reward
            or algo["terminal_reward"] is not None
            or algo["reward_scale"] != 1
            or clipped
        ):
            yield (
                f"algo={algo['name']} fits its critics' range to the environment's own returns. Use reward=env, "
                "without algo.terminal_reward, algo.reward_scale or buffer.clip_targets."
            )


class FlashSAC(CategoricalSAC):
    option_rules = {"longest_hold": COUNT}


class SimbaV2(CategoricalSAC):
    pass


class DQN(Algorithm):
    option_rules = {**_VALUES, **_SCHEDULE, **each(SWITCH, "double dueling noisy"), "noisy_sigma": NOT_NEGATIVE}

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        algo = config["algo"]
        if max(algo["exploration"]["start"], algo["exploration"]["end"]) > 1:
            yield "algo.exploration.start and .end are chances of a random action, so at most 1."


class DQfD(DQN):
    option_rules = {**each(NOT_NEGATIVE, "margin margin_weight n_step_weight l2_weight"), "pretrain_updates": WHOLE}
    needs_demonstrations = True
