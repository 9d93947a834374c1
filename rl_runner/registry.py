"""Names to classes. Nothing is imported until it is asked for."""

from __future__ import annotations

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from rl_runner.errors import BadInput, suggest

PARTS = {
    "algo": {
        "td3": "rl_runner.algorithms.td3:TD3",
        "sac": "rl_runner.algorithms.sac:SAC",
        "ddpg": "rl_runner.algorithms.ddpg:DDPG",
        "td7": "rl_runner.algorithms.td7:TD7",
        "dqn": "rl_runner.algorithms.dqn:DQN",
        "dqfd": "rl_runner.algorithms.dqfd:DQfD",
    },
    "buffer": {
        "uniform": "rl_runner.buffers.replay:ReplayBuffer",
        "prioritized": "rl_runner.buffers.replay:ReplayBuffer",
        "her": "rl_runner.buffers.hindsight:HindsightBuffer",
    },
    "reward": {
        "env": "rl_runner.rewards.base:RewardSource",
        "rnd": "rl_runner.rewards.rnd:RND",
        "adversarial": "rl_runner.rewards.adversarial:Adversarial",
    },
}


def is_builtin(part: str, name: str) -> bool:
    return name in PARTS[part]


def target_of(part: str, name: str) -> str:
    """`module:Class` for a built-in name or a user's class."""
    if ":" not in name and not is_builtin(part, name):
        raise BadInput(
            f"Unknown {part}.class '{name}'.{suggest(name, PARTS[part])} "
            f"Use one of {', '.join(PARTS[part])}, or my_module:MyClass."
        )
    return PARTS[part].get(name, name)


def part_class(part: str, name: str) -> Any:
    return import_object(target_of(part, name), f"{part}.class")


def allow_local_imports(also: str | None = None) -> None:
    """Find users' modules in the current folder, which a console script does not put on the path."""
    for folder in (str(Path.cwd()), also):
        if folder and folder not in sys.path:
            sys.path.append(folder)


def import_user_module(name: str, key: str) -> ModuleType:
    allow_local_imports()
    try:
        return import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name and f"{name}.".startswith(f"{error.name}."):
            raise BadInput(
                f"{key}: there is no module '{name}'. Put {name.removesuffix('.py')}.py in the current folder "
                "or on PYTHONPATH, and name it without .py."
            ) from error
        raise BadInput(f"{key}: importing '{name}' failed with {type(error).__name__}: {error}") from error


def import_object(target: str, key: str) -> Any:
    """The object named `module:Name`; `key` is the setting to blame if there is none."""
    module_name, _, name = target.partition(":")
    module = import_user_module(module_name, key)
    if not hasattr(module, name):
        raise BadInput(f"{key}: module '{module_name}' has no '{name}'.{suggest(name, dir(module))}")
    return getattr(module, name)
