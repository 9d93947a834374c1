"""Checks that need the environment, the demonstrations or the machine, made before anything is written."""

from __future__ import annotations

import json
import os
from contextlib import closing
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from rl_runner.buffers.rows import Layout
from rl_runner.config.tree import Config
from rl_runner.envs.make import make_env
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput, format_bytes, missing_extra
from rl_runner.machine import total_memory
from rl_runner.training.task import Task


@dataclass(frozen=True)
class _Findings:
    row_bytes: int
    demos: Config  # the file's absolute path and its hash
    notes: list[str]


class Preflight:
    """With `local` false the jobs will run elsewhere, so this machine's memory and GPUs do not count."""

    def __init__(self, local: bool = True) -> None:
        self._local = local
        self._by_task: dict[str, _Findings] = {}

    def check(self, config: Config) -> tuple[int, list[str]]:
        """Completes `config["demos"]`. Returns the replay's final size, and what there is to say."""
        if config["log"]["tensorboard"] and find_spec("tensorboard") is None:
            raise missing_extra("log.tensorboard=true", "tensorboard")
        _check_writable(Path(config["out"]).expanduser())
        task = (
            [config[key] for key in ("env", "demos", "reward")],
            config["algo"]["actions"],
            config["buffer"]["class"],
        )
        key = json.dumps(task, sort_keys=True, default=str)
        if key not in self._by_task:
            self._by_task[key] = _examine_task(config)
        findings = self._by_task[key]
        config["demos"].update(findings.demos)

        capacity = config["buffer"]["capacity"]
        if self._local and capacity * findings.row_bytes > total_memory():
            raise BadInput(
                f"buffer.capacity={capacity} would need {format_bytes(capacity * findings.row_bytes)} for "
                f"{config['env']['id']}, and this machine has {format_bytes(total_memory())}. Lower buffer.capacity."
            )
        if self._local and config["device"]["name"] not in ("auto", "cpu"):
            from rl_runner.speed.runtime import pick_device  # imports torch

            pick_device(config["device"]["name"])
        return min(capacity, config["total_steps"]) * findings.row_bytes, findings.notes


def _examine_task(config: Config) -> _Findings:
    task = Task(config)
    with closing(task.env):
        demos = task.load_demonstrations()
    if config["env"]["train_wrappers"]:
        with closing(make_env(config["env"], training=False)) as env:
            adapter = Adapter.from_spaces(env.observation_space, env.action_space, task.adapter.absorbing)
        if (adapter.obs_dim, adapter.actions) != (task.adapter.obs_dim, task.adapter.actions):
            raise BadInput(
                "env.train_wrappers changes the observation or action space, so the policy could not be "
                "evaluated. Move that wrapper to env.wrappers."
            )
    row_bytes = 4 * Layout(task.adapter).width
    if demos is None:
        return _Findings(row_bytes, {}, [])
    return _Findings(row_bytes, {"path": demos.location, "sha256": demos.sha256}, demos.summary())


def _check_writable(out: Path) -> None:
    existing = next(path for path in (out, *out.absolute().parents) if os.path.exists(path))  # noqa: PTH110
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        cause = "is not writable" if existing.is_dir() else "is a file"
        raise BadInput(f"Cannot write to out={out}: {existing} {cause}. Set out= to a writable folder.")
