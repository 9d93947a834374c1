"""Checks a config's keys and values. The rules of the general keys are here; each part declares its own."""

import re
from contextlib import suppress
from typing import Any

from rl_runner.config import resolvers
from rl_runner.config.declarations import builtin_rules, option_rules
from rl_runner.config.foreign_keys import our_key, pointer
from rl_runner.config.library import Layer
from rl_runner.config.registry import KINDS, is_builtin
from rl_runner.config.tree import Config, assign, flatten, lookup, show
from rl_runner.errors import BadInput, suggest
from rl_runner.rules import (
    COUNT,
    NUMBER,
    POSITIVE,
    SHARE,
    SWITCH,
    TEXT,
    WHOLE,
    Rule,
    each,
    list_of,
    one_of,
    optional,
    that,
    up_to,
)


def _is_folder_name(value: Any) -> bool:
    plain = isinstance(value, str) and re.fullmatch(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*", value)
    return bool(plain) and len(value.encode(errors="replace")) <= 200 and ".replaced-" not in value


def _is_wrapper(value: Any) -> bool:
    return isinstance(value.get("class", value.get("_target_")) if isinstance(value, dict) else value, str)


_WRAPPERS = list_of("a list of wrappers, each a name or {class: name, ...}", that("", _is_wrapper))
_BOUND = Rule("", lambda x: (list_of("", NUMBER) if isinstance(x, list) else NUMBER).read(x))

GENERAL_RULES = {
    **each(COUNT, "eval.every eval.max_steps log.every demos.subsample"),
    "device.threads": up_to(1024),
    **each(optional(COUNT), "demos.episodes env.max_episode_steps eval.first_episodes"),
    **each(WHOLE, "seed total_steps eval.episodes"),
    **each(SWITCH, "resume profile checkpoint.keep_buffer log.tensorboard device.fast"),
    **each(SWITCH, "demos.allow_pickle settled"),
    "demos.rescale_actions": optional(SWITCH),
    "demos.zero_rows": optional(one_of("padding", "steps")),
    "demos.ends": optional(one_of("terminated", "truncated")),
    **each(TEXT, "out env.id"),
    **each(optional(TEXT), "demos.path demos.sha256"),
    **each(_WRAPPERS, "env.wrappers env.train_wrappers"),
    "env.frame_stack": up_to(1000),
    "env.action_repeat": up_to(10_000),
    "env.pixel_size": up_to(4096),
    **each(optional(SWITCH), "env.mission env.own_startup env.clears_on_seed"),
    "env.standardize": optional(list_of("a list of the observation's fields", Rule("", str))),
    "eval.actions": one_of("auto", "greedy", "sampled"),
    **each(optional(list_of("a list of the observation's keys", Rule("", str), len)), "env.actor_sees env.critic_sees"),
    "log.info": list_of("a list of keys of the step's info, such as [reward/*]", Rule("", str)),
    "eval.at_once": optional(
        Rule("a whole number from 1 to 4096, or batch", lambda x: x if x == "batch" else up_to(4096).read(x))
    ),
    "env.vector": one_of("auto", "copies"),
    "eval.cut": one_of("refused", "scored"),
    **each(SWITCH, "env.pixels env.parallel env.check_goals"),
    "env.count": up_to(4096),
    "env.timeout_seconds": POSITIVE,
    "env.channels": optional(one_of("auto", "first", "last")),
    "env.atari": optional(one_of("sticky", "classic", "100k")),
    "env.action_mask": TEXT,
    "env.action_bounds": optional(list_of("[low,high], each a number or a list", _BOUND, lambda x: len(x) == 2)),
    "eval.epsilon": SHARE,
    "callbacks": list_of("a list of callbacks, each my_module:MyClass or {class: ..., ...}", that("", _is_wrapper)),
    **each(SWITCH, "log.wandb log.mlflow init.buffer init.paired"),
    **each(optional(TEXT), "init.from init.sha256"),
    "stop.at_return": optional(NUMBER),
    "stop.at_success": optional(SHARE),
    "stop.patience": optional(COUNT),
    "stop.after_minutes": optional(POSITIVE),
    "name": optional(that("a folder name, without slashes or a leading dot", _is_folder_name)),
    "tuned": one_of("auto", "none"),
    "eval.on": one_of("copy", "process", "training_env"),
    "eval.success": one_of("auto", "last", "any"),
    "checkpoint.every_seconds": POSITIVE,
    "env.normalize_obs": that(
        "true, false, unclipped, bounds or dataset",
        lambda x: isinstance(x, bool) or x in (None, "unclipped", "bounds", "dataset"),
    ),
    "device.precision": one_of("float32", "bfloat16"),
    "device.graphs": that("auto or false", lambda x: x is False or x == "auto"),
    "device.name": that("auto, cpu, cuda, cuda:N or mps", lambda x: re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", str(x))),
}
resolvers.register()
RULES = GENERAL_RULES | builtin_rules()


def check_keys(layer: Layer, declared: Config) -> None:
    """Refuse a key that nothing would read."""
    known = flatten(declared)
    for key, value in flatten(layer.values).items():
        part = key.partition(".")[0]
        if key == f"{part}._target_" and known.get(f"{part}.class") == "???":
            raise BadInput(f"{layer.source} names no class.{pointer(key)}")
        is_users_part = part in KINDS and not is_builtin(part, str(declared[part]["class"]))
        if (
            key.startswith(("env.kwargs.", "eval.envs."))
            or key == "eval.envs"
            or (key in known and (key in RULES or is_users_part))
        ):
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
        if our_key(key) in (*known, "env.kwargs"):
            hint = pointer(key)
        elif key in RULES:
            hint = f" It is not an option of the {part} '{declared[part]['class']}'."
        elif key in known and part in KINDS:
            hint += " A new option of a built-in needs a rule in its class's option_rules."
        raise BadInput(f"Unknown key {key} in {layer.source}.{hint} Add --cfg to see every key.")


def _open_sections(tree: Config, prefix: str) -> list[str]:
    """Keys declared as `{}` or null, which a user's part may fill as it likes."""
    return [f"{prefix}.{key}" for key, value in tree.items() if value is None or value == {}]


def check_values(config: Config, origins: dict[str, str]) -> Config:
    """Give each value its proper type, or refuse it."""
    flat, rules = flatten(config), GENERAL_RULES | option_rules(config)
    for key in sorted(flat, key=lambda key: key.count("_")):  # leaders such as lr before their followers
        value = flat[key]
        if value == "???":
            hint = "".join(pointer(other) for other in flat if our_key(other) == key and ".kwargs." not in other)
            raise BadInput(f"{key} has no value. Set it in the {key.partition('.')[0]}'s YAML file.{hint}")
        if key not in rules:
            # A user's key that shares a built-in's name gets its type where it fits (1e3 as a count), but no verdict.
            with suppress(KeyError, ValueError):
                assign(config, key, RULES[key].read(value))
            continue
        try:
            assign(config, key, rules[key].read(value))
        except (TypeError, ValueError):
            origin = f" in {origins[key]}" if key in origins else ""
            raise BadInput(f"{key} must be {rules[key].expected}, but is {show(value)[:200]}{origin}.") from None
    return config
