"""Interpolations through which a default grows with `env.count`."""

from typing import Any

from omegaconf import OmegaConf


def _count(root: Any) -> int:
    count = root.env.count
    return int(count) if isinstance(count, int | float) and 1 <= count <= 2**31 else 1  # its rule refuses any other


def register() -> None:
    """`${for_envs:2048,16}` is 2048, or 16 for each environment if that is more. `${whole_rounds:N}` rounds N up."""
    resolvers: dict[str, Any] = {
        "for_envs": lambda least, each, *, _root_: max(least, int(each * _count(_root_))),
        "whole_rounds": lambda steps, *, _root_: steps + -steps % _count(_root_),
    }
    for name, resolver in resolvers.items():
        OmegaConf.register_new_resolver(name, resolver, replace=True)
