"""Keeps the import paths of modules that have moved since a release."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_NOW_AT = {
    f"rl_runner.{old}": f"rl_runner.{new}"
    for old, new in {
        "cli.parser": "arguments",
        "envs.lookup": "config.env_ids",
        "envs.task": "training.task",
        "jobs.cluster": "jobs.launchers",
        "jobs.cluster.on_ray": "jobs.launchers.ray",
        "jobs.cluster.on_submitit": "jobs.launchers.slurm",
        "jobs.cluster.proposals": "jobs.search.study",
        "jobs.cluster.remote": "jobs.launchers.base",
        "jobs.cluster.runner": "jobs.launchers",
        "jobs.cluster.search": "jobs.search.trials",
        "jobs.cluster.settings": "config.launching",
        "jobs.cluster.task": "jobs.worker",
        "jobs.pool": "jobs.launchers.local",
        "nn.cpu_graphs": "speed.tape",
        "nn.fused": "speed.fused",
        "nn.graphs": "speed.graphs",
        "nn.native": "speed.native",
        "nn.runtime": "speed.runtime",
        "policies.arguments": "cli.policy_arguments",
        "report.sources": "runs.sources",
        "report.spreadsheet": "runs.spreadsheet",
        "runs.files": "files",
        "runs.identity": "config.identity",
        "runs.tensorboard": "callbacks.tensorboard",
        "runs.upgrade": "config.upgrade",
        "training.graphed": "training.learner",
    }.items()
}


class MovedModules(MetaPathFinder, Loader):
    """An old path gives the very module at the new one, so a patch through either reaches both."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _NOW_AT else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_NOW_AT[module.__name__])
