"""The type and range of every built-in key."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rl_runner.config.library import Layer
from rl_runner.config.tree import Config, assign, flatten, lookup, show
from rl_runner.errors import BadInput, suggest
from rl_runner.registry import PARTS, is_builtin


@dataclass(frozen=True)
class Rule:
    expected: str
    read: Callable[[Any], Any]  # returns the value in its proper type, or raises ValueError


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _number(expected: str, allowed: Callable[[float], bool], whole: bool = False) -> Rule:
    def read(value: Any) -> float:
        _require(isinstance(value, int | float | str) and not isinstance(value, bool))
        number = value if isinstance(value, int) else float(value)
        _require(abs(number) < 2**63 and math.isfinite(number) and allowed(number))
        _require(not whole or number == int(number))
        return int(number) if whole else float(number)

    return Rule(expected, read)


def _one_of(*options: str) -> Rule:
    def read(value: Any) -> str:
        _require(str(value).lower() in options)
        return str(value).lower()

    return Rule(f"one of {', '.join(options)}", read)


def _that(expected: str, allowed: Callable[[Any], object]) -> Rule:
    def read(value: Any) -> Any:
        _require(allowed(value))
        return value

    return Rule(expected, read)


def _optional(rule: Rule) -> Rule:
    return Rule(f"{rule.expected}, or null", lambda value: None if value is None else rule.read(value))


def _list_of(expected: str, rule: Rule, allowed: Callable[[list[Any]], object]) -> Rule:
    def read(value: Any) -> list[Any]:
        _require(isinstance(value, list))
        items = [rule.read(item) for item in value]
        _require(allowed(items))
        return items

    return Rule(expected, read)


def _is_folder_name(value: Any) -> bool:
    plain = isinstance(value, str) and re.fullmatch(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*", value)
    return bool(plain) and len(value.encode(errors="replace")) <= 200 and ".replaced-" not in value


def _is_wrapper(value: Any) -> bool:
    return isinstance(value.get("class", value.get("_target_")) if isinstance(value, dict) else value, str)


_ANY_NUMBER = _number("a number", lambda x: True)
_POSITIVE = _number("a number above 0", lambda x: x > 0)
_NOT_NEGATIVE = _number("a number of at least 0", lambda x: x >= 0)
_SHARE = _number("a number from 0 to 1", lambda x: 0 <= x <= 1)
_FACTOR = _number("a number above 0 and at most 1", lambda x: 0 < x <= 1)
_COUNT = _number("a whole number of at least 1", lambda x: x >= 1, whole=True)
_WHOLE = _number("a whole number of at least 0", lambda x: x >= 0, whole=True)
_SWITCH = _that("true or false", lambda x: isinstance(x, bool))
_TEXT = _that("text", lambda x: isinstance(x, str) and x and "\0" not in x)
_WIDTHS = _list_of("a list of layer widths, such as [256,256]", _COUNT, len)
_WRAPPERS = _list_of("a list of wrappers, each a name or {class: name, ...}", _that("", _is_wrapper), lambda x: True)

_KEYS_BY_RULE: list[tuple[Rule, str]] = [
    (_POSITIVE, "checkpoint.every_seconds algo.updates_per_step algo.reward_scale reward.lr"),
    (_POSITIVE, "algo.lr algo.actor_lr algo.critic_lr algo.temperature_lr algo.encoder_lr"),
    (_optional(_POSITIVE), "algo.max_grad_norm algo.actor_max_grad_norm reward.clip"),
    (_optional(_ANY_NUMBER), "algo.terminal_reward algo.target_entropy"),
    (_NOT_NEGATIVE, "algo.target_noise algo.target_noise_clip algo.exploration.start algo.exploration.end"),
    (_NOT_NEGATIVE, "algo.temperature algo.noisy_sigma algo.margin algo.margin_weight algo.n_step_weight"),
    (_NOT_NEGATIVE, "algo.l2_weight buffer.alpha buffer.eps buffer.demo_eps buffer.min_error"),
    (_NOT_NEGATIVE, "buffer.relabel_ratio reward.scale reward.gradient_penalty reward.entropy_bonus"),
    (_SHARE, "algo.gamma algo.exploration.ou_theta buffer.beta"),
    (_FACTOR, "algo.tau algo.lr_decay algo.actor_lr_decay algo.assessment.late_discount"),
    (_COUNT, "eval.every eval.episodes eval.max_steps log.every demos.subsample device.threads"),
    (_COUNT, "algo.batch_size algo.train_every algo.target_every algo.actor_every algo.lr_decay_every"),
    (
        _COUNT,
        "algo.exploration.decay_steps algo.embedding algo.assessment.episodes algo.assessment.late_episodes",
    ),
    (_COUNT, "buffer.capacity buffer.n_step buffer.beta_steps reward.features reward.batch_size"),
    (_optional(_COUNT), "demos.episodes env.max_episode_steps buffer.refresh_every"),
    (_WHOLE, "seed total_steps algo.warmup_steps algo.learning_starts algo.min_episodes algo.actor_starts"),
    (_WHOLE, "algo.pretrain_updates algo.assessment.late_after"),
    (_SWITCH, "resume profile checkpoint.keep_buffer log.tensorboard demos.allow_pickle device.fast"),
    (
        _SWITCH,
        "algo.layer_norm algo.learn_temperature algo.double algo.dueling algo.noisy algo.assessment.enabled",
    ),
    (_SWITCH, "buffer.prioritized buffer.importance_weights buffer.clip_targets reward.absorbing"),
    (_TEXT, "out env.id algo.class algo.name buffer.class buffer.name reward.class reward.name"),
    (_optional(_TEXT), "demos.path demos.sha256"),
    (_optional(_that("a folder name, without slashes or a leading dot", _is_folder_name)), "name"),
    (_WIDTHS, "algo.hidden algo.actor_hidden algo.critic_hidden algo.encoder_hidden reward.hidden"),
    (_WRAPPERS, "env.wrappers env.train_wrappers"),
    (
        _list_of("[smallest,largest]", _ANY_NUMBER, lambda x: len(x) == 2 and x[0] <= x[1]),
        "buffer.reward_range",
    ),
    (_that("true, false or bounds", lambda x: isinstance(x, bool) or x == "bounds"), "env.normalize_obs"),
    (_that("true, false or auto", lambda x: isinstance(x, bool) or x == "auto"), "device.graphs"),
    (
        _that("auto, cpu, cuda, cuda:N or mps", lambda x: re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", str(x))),
        "device.name",
    ),
    (_one_of("auto", "none"), "tuned"),
    (_one_of("continuous", "discrete"), "algo.actions"),
    (_one_of("adam", "rmsprop"), "algo.optimizer"),
    (_one_of("mse", "huber"), "algo.value_loss"),
    (_one_of("relu", "elu", "tanh"), "algo.activation algo.critic_activation"),
    (_one_of("tanh", "clip"), "algo.actor_output"),
    (_one_of("gaussian", "ou"), "algo.exploration.noise"),
    (_one_of("constant", "linear", "exponential"), "algo.exploration.schedule"),
    (_one_of("future", "final", "episode"), "buffer.strategy"),
    (_one_of("logit", "positive"), "reward.form"),
    (_one_of("cross_entropy", "without_typo", "original"), "reward.loss"),
    (_one_of("mean", "sum"), "reward.reduction"),
]
RULES = {key: rule for rule, keys in _KEYS_BY_RULE for key in keys.split()}


def check_keys(layer: Layer, declared: Config) -> None:
    """Refuse a key that nothing would read."""
    known = flatten(declared)
    for key, value in flatten(layer.values).items():
        part = key.partition(".")[0]
        is_users_part = part in PARTS and not is_builtin(part, str(declared[part]["class"]))
        if key.startswith("env.kwargs.") or (key in known and (key in RULES or is_users_part)):
            continue
        if isinstance(lookup(declared, key), dict):
            example = next(iter(flatten(lookup(declared, key))), "x")
            raise BadInput(
                f"{key} in {layer.source} is a section, not a value such as {show(value)}. "
                f"Set a key inside it, like {key}.{example}"
                + (f", or pick a file with `defaults: [override /{key}: {show(value)}]`." if key == part else ".")
            )
        if is_users_part and any(key.startswith(f"{parent}.") for parent in _open_sections(declared[part], part)):
            continue
        options = [option for option in known if option in RULES or is_users_part]
        same_ending = [option for option in options if option.endswith(f".{key.rpartition('.')[2]}")]
        hint = f" Did you mean {' or '.join(same_ending)}?" if same_ending else suggest(key, options)
        if key in RULES:
            hint = f" It is not an option of the {part} '{declared[part]['class']}'."
        raise BadInput(f"Unknown key {key} in {layer.source}.{hint} Add --cfg to see every key.")


def _open_sections(tree: Config, prefix: str) -> list[str]:
    """Keys declared as `{}` or null, which a user's part may fill as it likes."""
    return [f"{prefix}.{key}" for key, value in tree.items() if value is None or value == {}]


def check_values(config: Config, origins: dict[str, str]) -> Config:
    """Give each value its proper type, or refuse it."""
    flat = flatten(config)
    for key in sorted(flat, key=lambda key: key.count("_")):  # leaders such as lr before their followers
        value = flat[key]
        if value == "???":
            raise BadInput(f"{key} has no value. Set it in the {key.partition('.')[0]}'s YAML file.")
        if key not in RULES:
            continue
        try:
            assign(config, key, RULES[key].read(value))
        except ValueError:
            origin = f" in {origins[key]}" if key in origins else ""
            raise BadInput(f"{key} must be {RULES[key].expected}, but is {show(value)}{origin}.") from None
    return config
