"""From overrides to jobs: composed, checked and placed, with nothing written until they are claimed."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from rl_runner.config import definitions
from rl_runner.config.compatibility import warnings_for
from rl_runner.config.compose import Composition
from rl_runner.config.overrides import key_of
from rl_runner.config.tree import Config
from rl_runner.config.upgrade import upgraded
from rl_runner.errors import BadInput
from rl_runner.jobs.callback_objects import refuse_used
from rl_runner.preflight.check import Preflight
from rl_runner.preflight.memory import lanes_bytes, replay_bytes
from rl_runner.runs.claim import Placer, out_of, readable_label, refuse_other_run
from rl_runner.runs.code_hash import read_code
from rl_runner.runs.folder import RunFolder
from rl_runner.runs.job import Job
from rl_runner.runs.named import named_modules
from rl_runner.runs.relocate import folder_to_record
from rl_runner.runs.trust import admit_run, admit_source

_DOES_NOT_REPEAT = "the environment does not repeat itself from a seed"


class Planner:
    def __init__(self, flags: list[str], local: bool = True) -> None:
        """`flags` are repeated in each job's recorded command."""
        self._flags, self._trust = flags, "--trust" in flags
        self._preflight, self._placer = Preflight(local), Placer()
        self._first_read: dict[str, str] = {}  # a search plans its trials hours apart
        self._tried: set[str] = set()
        self._written: set[str] = set()

    def plan(self, composition: Composition, arguments: list[str]) -> Job:
        config = composition.config
        command = shlex.join(["rlrun", *self._flags, *arguments])
        job = self._checked(
            config, command, self._first_read, [key for key in map(key_of, arguments) if key[:4] == "env."]
        )
        job.label = readable_label(config, composition.parts, composition.changes)
        job.path = str(self._placer.place(config, job.label).path)
        job.tuned, job.watched = composition.tuned, composition.watched
        job.notes = [*composition.notes, *job.notes, *(f"warning: {warning}" for warning in warnings_for(config))]
        if (action := job.action()) in ("start", "restart"):  # also refuses what cannot be extended or read
            refuse_used(config["callbacks"])
        if action == "start":
            job.notes += self._placer.earlier_run(job.run, config, command)
        return job

    def plan_saved(self, run: RunFolder) -> Job:
        """A job from a run's own files, wherever its folder is now."""
        modules = admit_run(run, self._trust, training=True)
        config, record = upgraded(run.read_config(), of_users=True), run.read_record()
        config["resume"], config["out"] = True, str(out_of(run, config))
        config["total_steps"] = record.get("extending_to", config["total_steps"])
        job = self._checked(config, record.get("command", shlex.join(["rlrun", "--config-dir", str(run.path)])), {})
        job.path, job.label, job.module_folder = str(run.path), run.path.parent.name, modules or job.module_folder
        job.tuned, job.watched = record.get("tuned", {}), record.get("unread_options", {})
        return job

    def _checked(self, config: Config, command: str, first_read: dict[str, str], typed: Sequence[str] = ()) -> Job:
        """A job that has no place yet."""
        if config["init"]["from"] is not None and not self._trust:
            admit_source(Path(config["init"]["from"]).expanduser())
        defined, task = definitions.pack(config), repr([config["env"], config["eval"]["envs"], config["callbacks"]])
        before = None if task in self._tried else read_code(config).sources
        (findings, notes), code = self._preflight.check(config, typed), read_code(config)
        if before is not None:  # what trying the environment has changed is its log, say, and no input
            self._written |= {name for name in code.files if code.sources[name] != before.get(name)}
            self._tried.add(task)
        first = {name: first_read.setdefault(name, digest) for name, digest in (code.sources | code.imported).items()}
        return Job(
            config,
            path="",
            label="",
            command=command,
            code=code.parts,
            replay_bytes=replay_bytes(config, findings.adapter),
            lanes_bytes=lanes_bytes(config, findings.adapter, findings.lane_bytes),
            notes=[*notes, *(f"warning: {warning}" for warning in findings.warnings)],
            module_folder=folder_to_record(config) if defined or named_modules(config) else None,
            warnings=findings.warnings,
            inexact=[] if findings.repeats else [_DOES_NOT_REPEAT],
            definitions=defined,
            sources=code.sources,
            outdated={name: digest for name, digest in first.items() if digest != code.sources[name]},
            written=sorted(self._written),
        )


def refuse_clashes(jobs: list[Job]) -> None:
    """Each needs a folder that neither another job nor another run has."""
    seen: dict[Path, Job] = {}
    for job in jobs:
        other = seen.setdefault(job.run.path.resolve(), job)
        if other is not job:
            raise BadInput(
                f"Two jobs would write to {job.path}:\n  {other.command}\n  {job.command}\n"
                "Keys such as total_steps and device do not make another experiment. Drop one job, "
                "or tell them apart with name='run-${total_steps}'."
            )
        refuse_other_run(job.run, job.config)


def refuse_originals(jobs: list[Job], config_dirs: list[Path]) -> None:
    """The config of a run that was copied still leads to the original, which the command does not name."""
    for named in map(RunFolder, config_dirs):
        launch = named.config_file.exists() and named.read_record().get("launch_id")
        for job in jobs if launch else ():
            is_other = job.action() in ("resume", "extend") and not job.run.path.samefile(named.path)
            if is_other and job.run.read_record().get("launch_id") == launch:
                raise BadInput(
                    f"{named.path} is a copy of {job.path}. Say which goes on: "
                    f"out={out_of(named, job.config)} for the copy, or out={job.config['out']} for the original."
                )
