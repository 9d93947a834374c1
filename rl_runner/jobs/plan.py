"""From overrides to jobs: composed, checked and placed, with nothing written until they are claimed."""

from __future__ import annotations

import shlex
from pathlib import Path

from rl_runner.config import definitions
from rl_runner.config.compatibility import warnings_for
from rl_runner.config.compose import Composition
from rl_runner.config.declarations import added_options
from rl_runner.config.overrides import is_for_hydra
from rl_runner.config.tree import Config
from rl_runner.config.upgrade import upgraded
from rl_runner.errors import BadInput
from rl_runner.files import write_atomically
from rl_runner.jobs.job import Job
from rl_runner.jobs.memory import replay_bytes
from rl_runner.jobs.preflight import Preflight
from rl_runner.registry import allow_local_imports
from rl_runner.runs.claim import Placer, claim, readable_label
from rl_runner.runs.code_hash import code_hashes
from rl_runner.runs.folder import RunFolder
from rl_runner.runs.relocate import module_folder, named_code


class Planner:
    def __init__(self, flags: list[str], local: bool = True) -> None:
        """`flags` are repeated in each job's recorded command."""
        self._flags, self._preflight, self._placer = flags, Preflight(local), Placer()

    def plan(self, composition: Composition, arguments: list[str]) -> Job:
        config = composition.config
        defined = definitions.pack(config)
        found = self._preflight.check(config)
        label = readable_label(config, composition.parts, composition.changes)
        job = Job(
            config,
            str(self._placer.place(config, label).path),
            label,
            shlex.join(["rlrun", *self._flags, *(argument for argument in arguments if not is_for_hydra(argument))]),
            code_hashes(config),
            replay_bytes(config, found.adapter),
            composition.tuned,
            [*composition.notes, *found.notes, *(f"warning: {warning}" for warning in warnings_for(config))],
            str(Path.cwd()) if defined or any(":" in name for name in named_code(config)) else None,
            watched=composition.watched,
            warnings=found.warnings,
            repeats=found.repeats,
            definitions=defined,
        )
        job.action()  # refuses what cannot be extended or read
        return job

    def plan_saved(self, run: RunFolder) -> Job:
        """A job from a run's own files, wherever its folder is now."""
        config, record = run.read_config(), run.read_record()
        config["resume"], config["out"] = True, str(run.path.absolute().parents[2])
        allow_local_imports(modules := module_folder(run))
        definitions.restore(run.path, replace=True)
        defined = definitions.pack(config)
        config = upgraded(config, of_users=True)
        found = self._preflight.check(config)
        command = record.get("command", shlex.join(["rlrun", "--config-dir", str(run.path)]))
        hashes, tuned = code_hashes(config), record.get("tuned", {})
        return Job(
            config,
            str(run.path),
            run.path.parent.name,
            command,
            hashes,
            replay_bytes(config, found.adapter),
            tuned,
            found.notes,
            modules,
            watched=record.get("unread_options", {}),
            warnings=found.warnings,
            repeats=found.repeats,
            definitions=defined,
        )


def refuse_duplicates(jobs: list[Job]) -> None:
    seen: dict[Path, Job] = {}
    for job in jobs:
        other = seen.setdefault(job.run.path.resolve(), job)
        if other is not job:
            raise BadInput(
                f"Two jobs would write to {job.path}:\n  {other.command}\n  {job.command}\n"
                "Keys such as total_steps and device do not make another experiment. Drop one job, "
                "or tell them apart with name='run-${total_steps}'."
            )


def claim_folder(job: Job) -> None:
    """From here on `rlrun status` and `rlrun resume` know the job, even if it never gets to start."""
    origin: Config = {"command": job.command, "tuned": job.tuned, "module_folder": job.module_folder}
    origin |= {"unread_options": job.watched, "added_options": added_options(job.config)}
    job.path = str(claim(job.run, job.config, job.label, {"status": "interrupted", "step": 0, **origin}).path)
    if job.definitions and not job.run.has_started():
        write_atomically(job.run.path / definitions.FILE_NAME, job.definitions)
