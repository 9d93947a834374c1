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
        "betas": list_of(
            "two numbers from 0 to below 1, such as [0.9,0.999]", SHARE, lambda x: len(x) == 2 and 1 not in x
        ),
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
        "target_entropy": optional(NUMBER),
    }

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["learn_temperature"] and config["algo"]["temperature"] == 0:
            yield "A learned algo.temperature must start above 0. To keep it at 0, add algo.learn_temperature=false."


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
