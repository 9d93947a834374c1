"""Each built-in algorithm's rules and needs. Apart from the classes, so that a mistake does not wait for torch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from rl_runner.config.declarations import Declaration, declarations
from rl_runner.config.tree import Config
from rl_runner.rules import (
    COUNT,
    FACTOR,
    MOST_LAYERS,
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
    up_to,
)

_ACTIVATION = one_of("relu", "elu", "tanh", "silu", "gelu", "mish")
_KIND = one_of("adam", "adamw", "rmsprop", "centered_rmsprop")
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
_SIZE = up_to(10_000)
_SMOOTHING = each(NOT_NEGATIVE, "target_noise target_noise_clip")


class Algorithm(Declaration):
    option_rules = {
        **each(POSITIVE, "lr eps updates_per_step reward_scale"),
        **each(COUNT, "batch_size train_every lr_decay_every"),
        **each(WHOLE, "warmup_steps learning_starts min_episodes"),
        "actions": one_of("continuous", "discrete", "any"),
        "gamma": SHARE,
        "hidden": WIDTHS,
        "layer_norm": SWITCH,
        "optimizer": _OPTIMIZER,
        "betas": _BETAS,
        "weight_decay": NOT_NEGATIVE,
        "max_grad_norm": optional(POSITIVE),
        "lr_decay": FACTOR,
        "terminal_reward": optional(NUMBER),
        "reward_clip": optional(POSITIVE),
        "reward_shift": NUMBER,
        "offline_steps": Rule(f"{WHOLE.expected}, or all", lambda x: x if x == "all" else WHOLE.read(x)),
    }
    added_options = {"betas": [0.9, 0.999], "eps": 1e-8, "weight_decay": 0.0, "reward_clip": None, "reward_shift": 0.0}
    added_options |= {"offline_steps": 0}
    own_options: ClassVar[tuple[str, ...]] = ()  # shared options to which this class gives another meaning
    stochastic = False  # true learns a distribution, which its policy can `draw` from
    reads_rewards = True  # false takes demonstrations that have none
    on_policy = False  # true learns from buffer=rollout, through `review`
    takes_masks = False  # true keeps to an action mask, as `masked` networks do
    takes_branches = False  # true makes a choice in each branch of a large MultiDiscrete

    @classmethod
    def choices(cls, config: Config, adapter: Any) -> Config:
        """By key, what the settings that a config leaves open come to on this task."""
        return {"eval.actions": "sampled" if cls.stochastic and adapter.discrete else "greedy"}

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["eval"]["actions"] == "sampled" and not cls.stochastic:
            yield f"algo={config['algo']['name']} learns no distribution to sample. Drop eval.actions=sampled."
        if callable(getattr(cls, "mlp", None)) and cls.__module__ not in ("inline", "__main__"):
            yield f"{cls.__name__}.mlp would never be called. Name it network."
        if not config["algo"]["offline_steps"]:
            return
        if cls.on_policy:
            yield f"algo={config['algo']['name']} learns only from its own latest steps. Drop algo.offline_steps."
        if config["demos"]["path"] is None:
            yield f"algo={config['algo']['name']} takes its offline steps from a dataset: set demos.path=FILE."
        if declarations(config)["reward"].needs_interaction:
            yield f"reward={config['reward']['name']} learns from the agent's own steps, and offline there are none."

    @classmethod
    def task_problems(cls, config: Config, adapter: Any) -> Iterable[str]:
        name = config["algo"]["name"]
        if adapter.mask and not cls.takes_masks:
            yield f"algo={name} does not apply action masks. Set env.action_mask=none, or takes_masks in its class."
        if adapter.branched and not cls.takes_branches:
            yield (
                f"{config['env']['id']}'s actions have too many combinations to list, and algo={name} has no branch "
                "for each dimension. Use dqn, discrete_sac or ppo."
            )


class ActorCritic(Algorithm):
    option_rules = {
        **_VALUES,
        **each(POSITIVE, "actor_lr critic_lr"),
        **each(WIDTHS, "actor_hidden critic_hidden"),
        "critics": up_to(1000),
        "actor_every": COUNT,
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
    per_env = ("noise.carried",)


class DDPG(NoisyActing):
    added_options = {"critics": 1}


class TD3(DDPG):
    option_rules = _SMOOTHING
    added_options = {"critics": 2}


class TD3BC(TD3):
    option_rules = {"q_weight": NOT_NEGATIVE}
    needs_demonstrations = True


class BC(Algorithm):
    option_rules = {"activation": _ACTIVATION}
    needs_demonstrations = takes_masks = takes_branches = True
    reads_rewards = False

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["offline_steps"] != "all":
            yield "Cloning would only copy its own steps, so algo.offline_steps must be all. To go on, use init.from."
        if config["reward"]["class"] != "env" or config["buffer"]["n_step"] > 1:
            yield "Behaviour cloning reads no reward: leave reward=env and buffer.n_step=1."


class IQL(ActorCritic):
    option_rules = {
        **each(POSITIVE, "inverse_temperature largest_weight"),
        "expectile": number("a number between 0 and 1", lambda x: 0 < x < 1),
        "return_span": optional(POSITIVE),
        "lr_horizon": optional(COUNT),
    }
    needs_demonstrations = True

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["offline_steps"] == "all":
            yield from _past_the_horizon(config)
        if config["algo"]["reward_shift"] and config["algo"]["return_span"]:
            yield "IQL either shifts rewards, as on AntMaze, or scales them. Add algo.return_span=null."
        if config["buffer"].get("clip_targets"):
            yield "IQL rescales rewards, so buffer.clip_targets would clip to the wrong range. Drop it."

    @classmethod
    def dataset_problems(cls, config: Config, returns: Any) -> Iterable[str]:
        if config["algo"]["return_span"] and (returns is None or len({*returns}) < 2):
            yield (
                "algo.return_span scales rewards by the gap between the dataset's best and worst episodes, and it has "
                "no two whole episodes that differ. Set algo.return_span=null, and perhaps algo.reward_scale."
            )


class DrQv2(NoisyActing):
    option_rules = {"features": COUNT, "shift": WHOLE, "noise_clip": NOT_NEGATIVE}

    @classmethod
    def task_problems(cls, config: Config, adapter: Any) -> Iterable[str]:
        if not adapter.images:
            yield f"algo={config['algo']['name']} learns from images. Add env.pixels=true, or use algo=td3."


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
    stochastic = True

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["learn_temperature"] and config["algo"]["temperature"] == 0:
            yield "A learned algo.temperature must start above 0. To keep it at 0, add algo.learn_temperature=false."


class DiscreteSAC(SAC):
    option_rules = {"entropy_share": SHARE}
    takes_masks = takes_branches = True

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["target_entropy"] is not None:
            yield "With discrete actions the target is a share of the most entropy possible: set algo.entropy_share."


class TQC(SAC):
    option_rules = {"quantiles": _SIZE, "dropped": WHOLE}

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["dropped"] >= config["algo"]["quantiles"]:
            yield "algo.dropped must be below algo.quantiles, or the target has none left."


class REDQ(SAC):
    option_rules = {"subset": COUNT, "critic_layer_norm": SWITCH, "critic_dropout": _BELOW_ONE}
    option_rules |= {"entropy_per_dimension": NUMBER, "entropy_in_target": SWITCH}
    added_options = {"entropy_per_dimension": -1.0, "entropy_in_target": True}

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
            list_of(
                f"a width for each of up to {MOST_LAYERS} blocks, all equal, such as [256,256]",
                COUNT,
                lambda x: len(set(x)) == 1 and len(x) <= MOST_LAYERS,
            ),
            "actor_hidden critic_hidden",
        ),
        "atoms": up_to(10_000, 2),
        "value_limit": POSITIVE,
        "lr_schedule": one_of("cosine", "linear"),
        "lr_horizon": COUNT,
        "lr_end_share": SHARE,
    }
    per_env: ClassVar[tuple[str, ...]] = ("returns.running",)

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        algo, parts = config["algo"], declarations(config)
        clipped = parts["buffer"].needs_goals and config["buffer"].get("clip_targets")
        if (
            parts["reward"].changes_reward
            or algo["terminal_reward"] is not None
            or algo["reward_scale"] != 1
            or algo["reward_clip"] is not None
            or algo["reward_shift"]
            or clipped
        ):
            yield (
                f"algo={algo['name']} fits its critics' range to the environment's own returns. Use reward=env, "
                "without algo.terminal_reward, algo.reward_* or buffer.clip_targets."
            )


class FlashSAC(CategoricalSAC):
    option_rules = {"longest_hold": COUNT}
    per_env = ("held_noise", "steps_to_hold")


class SimbaV2(CategoricalSAC):
    pass


class DQN(Algorithm):
    option_rules = {**_VALUES, **_SCHEDULE, **each(SWITCH, "double dueling noisy"), "noisy_sigma": NOT_NEGATIVE}
    takes_masks = takes_branches = True

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        algo = config["algo"]
        if max(algo["exploration"]["start"], algo["exploration"]["end"]) > 1:
            yield "algo.exploration.start and .end are chances of a random action, so at most 1."


class DQfD(DQN):
    option_rules = {**each(NOT_NEGATIVE, "margin margin_weight n_step_weight l2_weight"), "pretrain_updates": WHOLE}
    needs_demonstrations = True
    takes_branches = False


class C51(DQN):
    option_rules = {
        "atoms": up_to(10_000, 2),
        "value_range": optional(list_of("[smallest,largest]", NUMBER, lambda x: len(x) == 2 and x[0] < x[1])),
        "hidden": list_of(WIDTHS.expected, COUNT, lambda x: len(x) <= MOST_LAYERS),
    }
    takes_branches = False

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["gamma"] == 1 and config["algo"]["value_range"] is None:
            yield "With algo.gamma=1 the rewards do not bound the returns. Set algo.value_range=[smallest,largest]."


class QRDQN(DQN):
    option_rules = {"quantiles": _SIZE}
    takes_branches = False


class MunchausenDQN(DQN):
    option_rules = {
        "temperature": POSITIVE,
        "bonus_weight": NOT_NEGATIVE,
        "lowest_bonus": number("a number of at most 0", lambda x: x <= 0),
    }
    takes_branches = False

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["buffer"]["n_step"] > 1 or config["algo"]["double"]:
            yield "Munchausen's target is a soft one over a single step: leave buffer.n_step=1 and algo.double=false."


class PPO(Algorithm):
    option_rules = {
        **each(WIDTHS, "actor_hidden critic_hidden"),
        **each(COUNT, "rollout_steps epochs"),
        **each(NOT_NEGATIVE, "value_weight entropy_weight"),
        **each(SWITCH, "normalize_reward normalize_advantage"),
        "activation": _ACTIVATION,
        "batch_size": _SEVERAL,
        "gae_lambda": SHARE,
        "clip": POSITIVE,
        "value_clip": optional(POSITIVE),
        "log_std": optional(NUMBER),
        "actor_output": one_of("tanh", "clip"),
        "lr_horizon": optional(COUNT),
    }
    added_options = {"actor_output": "clip"}
    on_policy = takes_masks = takes_branches = stochastic = True
    _unused = {"warmup_steps": 0, "learning_starts": 0, "min_episodes": 0, "train_every": 1, "updates_per_step": 1}

    @classmethod
    def choices(cls, config: Config, adapter: Any) -> Config:
        still_open = config["init"]["from"] or first_log_std(adapter).any()
        return super().choices(config, adapter) | ({} if still_open else {"algo.log_std": 0.0})

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        algo = config["algo"]
        for key in (key for key, value in cls._unused.items() if algo[key] != value):
            yield f"algo.{key} means nothing to a policy gradient. Set algo.rollout_steps and algo.epochs."
        for key, part in {"algo.batch_size": algo["batch_size"], "env.count": config["env"]["count"]}.items():
            if algo["rollout_steps"] % part:
                yield f"algo.rollout_steps ({algo['rollout_steps']}) must be a multiple of {key} ({part})."
        if 0 < config["total_steps"] < algo["rollout_steps"] and not config["settled"]:
            yield (
                f"total_steps={config['total_steps']} ends within the first rollout, so nothing would be learned. "
                f"Raise it, or lower algo.rollout_steps ({algo['rollout_steps']})."
            )
        yield from _past_the_horizon(config)


def first_log_std(adapter: Any) -> Any:
    """Wide bounds, such as a legged robot's, are a safety limit and say nothing of the scale of good actions."""
    radius = adapter.action_radius * (not adapter.discrete)
    return -np.log(np.where(radius > 5, radius, 1))


def _past_the_horizon(config: Config) -> Iterable[str]:
    horizon, steps = config["algo"]["lr_horizon"], config["total_steps"]
    if horizon and steps > horizon:
        yield (
            f"The learning rate falls to 0 at algo.lr_horizon={horizon}, before total_steps={steps}. "
            "Raise it, which makes a new experiment, or set null for a constant rate."
        )
