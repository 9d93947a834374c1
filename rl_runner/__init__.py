"""Deep RL experiments from YAML. See docs/python.md for the public interface."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rl_runner.moved import MovedModules

if TYPE_CHECKING:
    from rl_runner.algorithms.base import Algorithm
    from rl_runner.algorithms.crossq import CrossQ
    from rl_runner.algorithms.ddpg import DDPG
    from rl_runner.algorithms.discrete_sac import DiscreteSAC
    from rl_runner.algorithms.distributional import C51, QRDQN
    from rl_runner.algorithms.dqfd import DQfD
    from rl_runner.algorithms.dqn import DQN
    from rl_runner.algorithms.drq_v2 import DrQv2
    from rl_runner.algorithms.flashsac import FlashSAC
    from rl_runner.algorithms.iql import IQL
    from rl_runner.algorithms.munchausen import MunchausenDQN
    from rl_runner.algorithms.offline import BC, TD3BC
    from rl_runner.algorithms.ppo import PPO
    from rl_runner.algorithms.redq import REDQ
    from rl_runner.algorithms.sac import SAC
    from rl_runner.algorithms.simba_v2 import SimbaV2
    from rl_runner.algorithms.td3 import TD3
    from rl_runner.algorithms.td7 import TD7
    from rl_runner.algorithms.tqc import TQC
    from rl_runner.buffers.batch import Batch, Transitions
    from rl_runner.buffers.hindsight import HindsightBuffer
    from rl_runner.buffers.replay import ReplayBuffer
    from rl_runner.callbacks.base import Callback
    from rl_runner.errors import BadInput, RunFailed
    from rl_runner.jobs.api import train
    from rl_runner.networks.base import Network
    from rl_runner.networks.residual import Residual
    from rl_runner.nn.heads import Actor, Critics, GaussianActor, Greedy, QNetwork
    from rl_runner.nn.mlp import MLP
    from rl_runner.nn.modes import inference
    from rl_runner.policies.load import load_policy
    from rl_runner.report.load import load_results
    from rl_runner.rewards.adversarial import Adversarial
    from rl_runner.rewards.base import RewardSource
    from rl_runner.rewards.rnd import RND

# Imported on first use, so that `rlrun --help` does not wait for torch.
_NAMES_IN = {
    "algorithms.base": "Algorithm",
    "algorithms.ddpg": "DDPG",
    "algorithms.dqfd": "DQfD",
    "algorithms.dqn": "DQN",
    "algorithms.sac": "SAC",
    "algorithms.td3": "TD3",
    "algorithms.td7": "TD7",
    "algorithms.tqc": "TQC",
    "algorithms.redq": "REDQ",
    "algorithms.crossq": "CrossQ",
    "algorithms.flashsac": "FlashSAC",
    "algorithms.simba_v2": "SimbaV2",
    "algorithms.distributional": "C51 QRDQN",
    "algorithms.munchausen": "MunchausenDQN",
    "algorithms.discrete_sac": "DiscreteSAC",
    "algorithms.drq_v2": "DrQv2",
    "algorithms.ppo": "PPO",
    "algorithms.offline": "BC TD3BC",
    "algorithms.iql": "IQL",
    "callbacks.base": "Callback",
    "buffers.batch": "Batch Transitions",
    "buffers.hindsight": "HindsightBuffer",
    "buffers.replay": "ReplayBuffer",
    "errors": "BadInput RunFailed",
    "jobs.api": "train",
    "networks.base": "Network",
    "networks.residual": "Residual",
    "nn.heads": "Actor Critics GaussianActor Greedy QNetwork",
    "nn.mlp": "MLP",
    "nn.modes": "inference",
    "policies.load": "load_policy",
    "report.load": "load_results",
    "rewards.adversarial": "Adversarial",
    "rewards.base": "RewardSource",
    "rewards.rnd": "RND",
}
_MODULE_OF = {name: module for module, names in _NAMES_IN.items() for name in names.split()}

__all__ = [
    "BC",
    "C51",
    "DDPG",
    "DQN",
    "IQL",
    "MLP",
    "PPO",
    "QRDQN",
    "REDQ",
    "RND",
    "SAC",
    "TD3",
    "TD3BC",
    "TD7",
    "TQC",
    "Actor",
    "Adversarial",
    "Algorithm",
    "BadInput",
    "Batch",
    "Callback",
    "Critics",
    "CrossQ",
    "DQfD",
    "DiscreteSAC",
    "DrQv2",
    "FlashSAC",
    "GaussianActor",
    "Greedy",
    "HindsightBuffer",
    "MunchausenDQN",
    "Network",
    "QNetwork",
    "ReplayBuffer",
    "Residual",
    "RewardSource",
    "RunFailed",
    "SimbaV2",
    "Transitions",
    "inference",
    "load_policy",
    "load_results",
    "train",
]

sys.meta_path.append(MovedModules())


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
