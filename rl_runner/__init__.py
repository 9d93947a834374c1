"""Off-policy deep RL experiments from YAML. See docs/python.md for the public interface."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rl_runner.algorithms.base import Algorithm
    from rl_runner.buffers.batch import Batch, Transitions
    from rl_runner.buffers.replay import ReplayBuffer
    from rl_runner.errors import BadInput, RunFailed
    from rl_runner.jobs.api import train
    from rl_runner.nn.mlp import MLP
    from rl_runner.policies.policy import load_policy
    from rl_runner.report.load import load_results
    from rl_runner.rewards.base import RewardSource

__all__ = [
    "MLP",
    "Algorithm",
    "BadInput",
    "Batch",
    "ReplayBuffer",
    "RewardSource",
    "RunFailed",
    "Transitions",
    "load_policy",
    "load_results",
    "train",
]

# Imported on first use, so that `rlrun --help` does not wait for torch.
_MODULE_OF = {
    "MLP": "nn.mlp",
    "Algorithm": "algorithms.base",
    "BadInput": "errors",
    "Batch": "buffers.batch",
    "ReplayBuffer": "buffers.replay",
    "RewardSource": "rewards.base",
    "RunFailed": "errors",
    "Transitions": "buffers.batch",
    "load_policy": "policies.policy",
    "load_results": "report.load",
    "train": "jobs.api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
