"""Configs are plain nested dicts; these helpers address them by dotted key."""

import re
from collections.abc import Mapping
from enum import IntEnum, StrEnum
from typing import Any

Config = dict[str, Any]
_MISREAD_KEY = re.compile(r"\.|^-?\d+$|^(True|False)$")


def flatten(tree: Config, prefix: str = "") -> Config:
    """Leaves by dotted key. Lists are leaves; an empty dict has none."""
    flat: Config = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def distinct_leaves(tree: Config, prefix: str = "") -> Config:
    """As `flatten`, but an environment's arguments that differ never look alike.

    An empty dict is a leaf, and one with text keys that read as a number or a path also lists those.
    """
    flat: Config = {}
    for key, value in tree.items():
        if not isinstance(value, dict):
            flat[f"{prefix}{key}"] = value
            continue
        doubtful = sorted(name for name in value if isinstance(name, str) and _MISREAD_KEY.search(name))
        if ".kwargs." in prefix and (doubtful or not value):
            flat[f"{prefix}{key}"] = doubtful or {}
        flat |= distinct_leaves(value, f"{prefix}{key}.")
    return flat


def lookup(tree: Config, key: str, default: Any = None) -> Any:
    node: Any = tree
    for part in key.split("."):
        if not isinstance(node, dict) or part not in node:
            return default
        node = node[part]
    return node


def has(tree: Config, key: str) -> bool:
    return lookup(tree, key, absent := object()) is not absent


def remove(tree: Config, key: str) -> None:
    parent, _, last = key.rpartition(".")
    del (lookup(tree, parent) if parent else tree)[last]


def assign(tree: Config, key: str, value: Any) -> None:
    *parents, last = key.split(".")
    for part in parents:
        if not isinstance(tree.get(part), dict):
            tree[part] = {}
        tree = tree[part]
    tree[last] = value


def unflatten(flat: Config) -> Config:
    tree: Config = {}
    for key, value in flat.items():
        assign(tree, key, value)
    return tree


def plain(value: Any) -> Any:
    """Without NumPy's types, enums and tuples, which YAML does not have."""
    if isinstance(value, IntEnum | StrEnum):
        return value.value
    if isinstance(value, Mapping):
        return {key if isinstance(key, tuple) else plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(type(value), "tolist") else value


def merge(base: Config, top: Config) -> Config:
    """A new tree with `top` laid over `base`. A dotted key's parts are text, so its "0" reaches a key 0."""
    merged = {key: merge(value, {}) if isinstance(value, dict) else value for key, value in base.items()}
    by_text = {show(key): key for key in base if not isinstance(key, str)}
    for key, value in top.items():
        key = key if key in base else by_text.get(key, key)
        below = merged.get(key)
        merged[key] = merge(below if isinstance(below, dict) else {}, value) if isinstance(value, dict) else value
    return merged


def show(value: Any) -> str:
    """A value as the user would type it in an override."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, list):
        return f"[{','.join(map(show, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{show(item)}" for key, item in value.items()) + "}"
    return str(value)
