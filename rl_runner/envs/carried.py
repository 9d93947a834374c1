"""The state that an environment and its wrappers hold."""

from __future__ import annotations

from typing import Any

from rl_runner.state import pack, unpack


def snapshot(env: Any) -> Any:
    return {
        name: value
        for name, value in ((name, pack(value)) for name, value in vars(env).items())
        if isinstance(value, tuple)
    }


def restore(env: Any, saved: Any) -> bool:
    for name, value in saved.items():
        setattr(env, name, unpack(value, getattr(env, name, None)))
    return True
