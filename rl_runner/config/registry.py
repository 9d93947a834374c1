"""The one table of the kinds of part, and names to classes. Nothing is imported until it is asked for."""

import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from rl_runner.errors import BadInput, suggest


@dataclass(frozen=True)
class Kind:
    noun: str
    package: str
    base: str
    classes: dict[str, str]

    def target(self, entry: str) -> str:
        return f"rl_runner.{self.package}.{entry}"


# In the order in which their files are laid over each other: an algorithm may set its other parts' options.
KINDS = {
    "buffer": Kind(
        "buffer",
        "buffers",
        "replay:ReplayBuffer",
        {
            "uniform": "replay:ReplayBuffer",
            "prioritized": "replay:ReplayBuffer",
            "her": "hindsight:HindsightBuffer",
            "rollout": "rollout:RolloutBuffer",
        },
    ),
    "reward": Kind(
        "reward",
        "rewards",
        "base:RewardSource",
        {"env": "base:RewardSource", "rnd": "rnd:RND", "adversarial": "adversarial:Adversarial"},
    ),
    "network": Kind(
        "network",
        "nn",
        "network:Network",
        {
            "auto": "network:Network",
            "mlp": "network:Network",
            "residual": "residual:Residual",
            "gru": "recurrent:Recurrent",
            "lstm": "recurrent:LSTM",
        },
    ),
    "algo": Kind(
        "algorithm",
        "algorithms",
        "base:Algorithm",
        {
            "td3": "td3:TD3",
            "sac": "sac:SAC",
            "ddpg": "ddpg:DDPG",
            "td7": "td7:TD7",
            "quick": "quick:Quick",
            "tqc": "tqc:TQC",
            "redq": "redq:REDQ",
            "crossq": "crossq:CrossQ",
            "flashsac": "flashsac:FlashSAC",
            "simba_v2": "simba_v2:SimbaV2",
            "xqc": "xqc:XQC",
            "dqn": "dqn:DQN",
            "dqfd": "dqfd:DQfD",
            "c51": "distributional:C51",
            "qr_dqn": "distributional:QRDQN",
            "munchausen_dqn": "munchausen:MunchausenDQN",
            "discrete_sac": "discrete_sac:DiscreteSAC",
            "drq_v2": "drq_v2:DrQv2",
            "ppo": "ppo:PPO",
            "pqn": "pqn:PQN",
            "bc": "offline:BC",
            "td3_bc": "offline:TD3BC",
            "iql": "iql:IQL",
        },
    ),
}
SUPPORTING_KINDS = tuple(kind for kind in KINDS if kind != "algo")
PARTS = {name: {key: kind.target(entry) for key, entry in kind.classes.items()} for name, kind in KINDS.items()}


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
    kind, key = KINDS[part], f"{part}.class"
    found, base = import_object(target_of(part, name), key), import_object(kind.target(kind.base), key)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise BadInput(f"{key}: {name} must be a subclass of rl_runner.{base.__name__}.")
    return found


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
        # Its file shows when an installed module has hidden the user's.
        raise BadInput(f"{key}: {module!r} has no '{name}'.{suggest(name, dir(module))}")
    return getattr(module, name)
