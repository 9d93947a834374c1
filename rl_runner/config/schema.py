"""Checks a config's keys and values against the rules of the general keys, and those that each part declares."""

from contextlib import suppress
from typing import Any

from rl_runner.config.declarations import builtin_rules, option_rules
from rl_runner.config.foreign_keys import our_key, pointer
from rl_runner.config.keys import KEYS
from rl_runner.config.layers import Layer
from rl_runner.config.registry import KINDS, is_builtin
from rl_runner.config.tree import Config, assign, flatten, lookup, show
from rl_runner.errors import BadInput, suggest
from rl_runner.rules import Rule

_GENERAL_RULES = {name: key.rule for name, key in KEYS.items()}
RULES = _GENERAL_RULES | builtin_rules()


def check_keys(layer: Layer, declared: Config) -> None:
    """Refuse a key that nothing would read."""
    known = flatten(declared)
    for key, value in layer.flat.items():
        part = key.partition(".")[0]
        if key == f"{part}._target_" and known.get(f"{part}.class") == "???":
            raise BadInput(f"{layer.source} names no class.{pointer(key)}")
        is_users_part = part in KINDS and not is_builtin(part, str(declared[part]["class"]))
        is_free = key == "eval.envs" or key.startswith(("env.kwargs.", "eval.envs."))
        if is_free or (key in known and (key in RULES or is_users_part)):
            continue
        if isinstance(lookup(declared, key), dict):
            example = next(iter(flatten(lookup(declared, key))), "x")
            raise BadInput(
                f"{key} in {layer.source} is a section, not a value such as {show(value)}. "
                f"Set a key inside it, like {key}.{example}"
                + (f", or pick a file with `defaults: [override /{key}: {show(value)}]`." if key == part else ".")
            )
        if is_users_part and key.count(".") > 1 and declared[part].get(key.split(".")[1], "") in (None, {}):
            continue  # a user's part may fill a key that it declares as `{}` or null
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


def check_values(config: Config, origins: dict[str, str]) -> Config:
    """Give each value its proper type, or refuse it."""
    flat, rules = flatten(config), _GENERAL_RULES | option_rules(config)
    flat |= {key: value for key in rules if isinstance(value := lookup(config, key), dict) and not flatten(value)}
    for key in sorted(flat, key=lambda key: key.count("_")):  # leaders such as lr before their followers
        value = flat[key]
        if value == "???":
            hint = "".join(pointer(other) for other in flat if our_key(other) == key and ".kwargs." not in other)
            raise BadInput(f"{key} has no value. Set it in the {key.partition('.')[0]}'s YAML file.{hint}")
        if key in rules:
            assign(config, key, checked(key, value, rules[key], origins.get(key)))
        elif key in RULES:
            # A user's key that shares a built-in's name gets its type where it fits (1e3 as a count), but no verdict.
            with suppress(ValueError):
                assign(config, key, RULES[key].read(value))
    return config


def checked(key: str, value: Any, rule: Rule, origin: str | None = None) -> Any:
    try:
        return rule.read(value)
    except (TypeError, ValueError):
        found = f"has {len(value):,} values" if is_long_list(value) else f"is {show(value)[:200]}"
        raise BadInput(f"{key} must be {rule.expected}, but {found}{f' in {origin}' if origin else ''}.") from None


def is_long_list(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 500
