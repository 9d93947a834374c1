"""Checks that need the environment, the demonstrations or the machine, made before anything is written."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rl_runner.callbacks.trackers import require_trackers
from rl_runner.config.compatibility import check_task
from rl_runner.config.tree import Config
from rl_runner.demos.for_run import demonstrations_of, needs_rewards
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput, EnvFault
from rl_runner.preflight.demonstrations import check_train_wrappers
from rl_runner.preflight.evaluated import check_evaluated
from rl_runner.preflight.memory import require_memory
from rl_runner.preflight.probe import Findings, probe
from rl_runner.preflight.settle import readings, settle
from rl_runner.preflight.sources import check_source
from rl_runner.runs.relocate import relocated
from rl_runner.training.callbacks import users_callbacks


class _Demos(NamedTuple):
    """What is kept of the demonstrations, whose rows may be too many to hold beside the run's own."""

    settings: Config  # the file's absolute path and its hash
    summary: list[str]
    returns: object  # of their episodes


class Preflight:
    """With `local` false the jobs will run elsewhere, so this machine's memory and GPUs do not count."""

    def __init__(self, local: bool = True) -> None:
        self._local = local
        self._by_task: dict[str, tuple[Findings, _Demos]] = {}

    def check(self, config: Config, typed: Sequence[str] = ()) -> tuple[Findings, list[str]]:
        """Settles what `config` leaves open, and gives notes. `typed` are the keys of `env` that the command sets."""
        require_trackers(config, self._local)
        users_callbacks(config)
        out, demos = Path(config["out"]).expanduser(), config["demos"]
        _check_writable(out)
        # Only a saved config has the hash, which then shows whether the file found is the same.
        if demos["sha256"] and demos["path"] and Path(demos["path"]).is_absolute():
            demos["path"] = str(relocated(Path(demos["path"]), out))
        task = (
            [config[key] for key in ("env", "demos", "reward", "settled")],
            config["algo"]["actions"],
            config["buffer"]["class"],
            needs_rewards(config),
            typed,
            [config["eval"][key] for key in ("on", "envs", "max_steps", "cut", "success")],
            min(config["eval"]["episodes"], 2),
        )
        key = json.dumps(task, sort_keys=True, default=str)
        if key not in self._by_task:
            self._by_task[key] = _examine_task(config, typed)
        findings, found = self._by_task[key]
        demos.update(found.settings)
        settle(config, findings.adapter, findings.choices)
        check_task(config, findings.adapter, found.returns)
        _check_fields(config, findings.adapter)  # which builds the algorithm, so that must fit the task
        if config["init"]["from"] is not None:
            check_source(config, findings.adapter)

        if self._local:
            require_memory(config, findings.adapter, findings.lane_bytes)
        if self._local and config["device"]["name"] not in ("auto", "cpu"):
            from rl_runner.speed.runtime import pick_device  # imports torch

            pick_device(config["device"]["name"])
        return findings, [*readings(config, findings.adapter), *found.summary]


def _examine_task(config: Config, typed: Sequence[str]) -> tuple[Findings, _Demos]:
    try:
        findings = probe(config)
    except EnvFault as fault:
        raise BadInput(f"Cannot train on {config['env']['id']}: {fault}.") from fault
    has_mission = any(leaf.name == "mission" for leaf in findings.adapter.leaves)
    if has_mission and "env.mission" in typed and config["env"]["mission"] is False:
        raise BadInput("env.mission=false drops only the minigrid package's text. Name the rest in env.actor_sees.")
    findings.choices["eval.success"] = check_evaluated(config, findings.adapter, findings.choices["eval.success"])
    demos = demonstrations_of(config, findings.adapter, findings.time_limit, typed)
    if demos and config["env"]["train_wrappers"] and not config["settled"]:  # stored runs go on
        check_train_wrappers(config, findings.adapter, demos)
    return findings, _Demos(demos.settings, demos.summary(), demos.returns) if demos else _Demos({}, [], None)


def _check_fields(config: Config, adapter: Adapter) -> None:
    names = [leaf.name for leaf in adapter.leaves if leaf.role != "mask"]
    for key in ("standardize", "actor_sees", "critic_sees"):
        for name in config["env"][key] or ():
            if name not in names and (key == "standardize" or not any(one.startswith(f"{name}/") for one in names)):
                raise BadInput(f"env.{key} names '{name}', but the observation's fields are {', '.join(names)}.")
    if config["env"]["actor_sees"] or config["env"]["critic_sees"]:
        from rl_runner.policies.policy import require_separable  # imports torch

        require_separable(config, adapter)


def _check_writable(out: Path) -> None:
    if max(map(len, map(os.fsencode, out.absolute().parts))) > 255 or len(os.fsencode(out.absolute())) > 3000:
        raise BadInput("out is too long. Keep each folder's name under 256 bytes, and the whole path under 3,000.")
    existing = next(path for path in (out, *out.absolute().parents) if os.path.exists(path))  # noqa: PTH110
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        cause = "is not writable" if existing.is_dir() else "is a file"
        raise BadInput(f"Cannot write to out={out}: {existing} {cause}. Set out= to a writable folder.")
