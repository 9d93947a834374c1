"""Runs one job in this process, keeping its run.json true whatever happens."""

import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, chdir, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rl_runner.config import definitions
from rl_runner.config.declarations import added_options
from rl_runner.config.identity import differing_keys
from rl_runner.config.registry import allow_local_imports
from rl_runner.config.tree import Config
from rl_runner.errors import BadInput, RunFailed
from rl_runner.ground.files import write_atomically
from rl_runner.ground.seeds import preserved_globals
from rl_runner.ground.stop import StopRequest
from rl_runner.parts.options import Unread
from rl_runner.runs.begin import start_over
from rl_runner.runs.checkpoint import Checkpoints
from rl_runner.runs.claim import refuse_other_run
from rl_runner.runs.code_hash import Code, read_code
from rl_runner.runs.edits import Edited, edited, has_changed
from rl_runner.runs.heartbeat import foreign_beat
from rl_runner.runs.input_files import noting_writes
from rl_runner.runs.job import Job, Monitor, Outcome
from rl_runner.runs.lock import RunLock
from rl_runner.runs.manifest import saved_step
from rl_runner.runs.provenance import describe_platform, git_commit
from rl_runner.runs.results import Results
from rl_runner.speed.native import missing_kernels
from rl_runner.speed.runtime import compute_settings, slow_precision
from rl_runner.training.agent import Agent
from rl_runner.training.loop import Loop
from rl_runner.training.meter import Diverged
from rl_runner.training.profile import Profile
from rl_runner.training.remarks import Remarks
from rl_runner.training.warm_start import warm_start


def execute(job: Job, monitor: Monitor, stop: StopRequest) -> Outcome:
    """`job`'s folder must have been claimed. Raises BadInput if another process has the run."""
    if stop.signal:
        return Outcome("interrupted")
    allow_local_imports(job.module_folder)
    definitions.install(job.definitions)
    refuse_other_run(job.run, job.config)  # its folder may have been deleted and reused while it waited
    code = read_code(job.config)
    if names := edited(job.sources, code.sources, job):
        raise Edited(
            f"Since this command began, {has_changed(names)}, so its waiting jobs did not start. "
            "Undo the edit, or repeat the command to see the choices. What a script sets in a module reaches no sweep."
        )
    if beat := foreign_beat(job.run.heartbeat_file):
        monitor.say(f"Watching for up to a minute whether {beat['machine'].split()[0]} still has this run.")
    try:
        if job.action() == "restart":
            start_over(job, monitor.say)
        # The environment may change the current folder.
        job = replace(job, path=str(job.run.path.absolute()))
        threads = job.config["device"]["threads"]
        with chdir(Path.cwd()), RunLock(job.run) as lock, preserved_globals(), compute_settings(threads):
            if job.action() == "skip":  # another process finished it meanwhile
                return Outcome("skipped")
            return _Session(job, code, monitor, stop, lock).run()
    except OSError as error:
        return Outcome("failed", _write_error(error, job))


def _write_error(error: OSError, job: Job) -> str:
    outlook = "The last checkpoint is intact; repeat the command to go on."
    if saved_step(job.run.checkpoint_folder) is None:
        outlook = "There is no checkpoint yet, so repeating the command starts over."
    hint = " Close any program that has one of its files open." * isinstance(error, PermissionError)
    return f"Cannot write to {job.path}: {error.strerror}.{hint} {outlook}"


class _Session:
    def __init__(self, job: Job, code: Code, monitor: Monitor, stop: StopRequest, lock: RunLock) -> None:
        self.job, self.code, self.monitor, self.stop, self.lock = job, code, monitor, stop, lock
        # The seal goes with the config into each policy file.
        self.config: Config = job.config | ({"seal": job.policy_seal} if job.policy_seal else {})
        self.folder = job.run
        self.written: Callable[[], set[str]] = set
        self.record = self.folder.read_record()
        self.results = Results(self.folder)
        self.loop: Loop | None = None
        self.remarks: Remarks | None = None
        self.started = False
        self.evaluations_shown = 0

    def say(self, text: str) -> None:
        self.monitor.say(text)
        self.write_log(text)

    def write_log(self, text: str) -> None:
        with suppress(OSError), self.folder.log_file.open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n")

    def write_record(self, step: int, status: str = "running", error: str | None = None) -> None:
        self.record["written"] = sorted(self.written().union(self.job.written, self.record.get("written", ())))
        self.folder.write_record(self.record | {"status": status, "step": step, "error": error})

    def note_edits(self) -> None:
        """Each evaluation makes its environment anew, from the files; in another process, from the modules too."""
        elsewhere = self.config["eval"]["on"] == "process"
        read_again = {name: old for name, old in self.job.sources.items() if elsewhere or name in self.code.files}
        now = read_code(self.config).sources if read_again else {}
        if names := [name for name in edited(read_again, now, self.job) if name not in self.written()]:
            self.note_inexact(f"{has_changed(names)} during the run")

    def run(self) -> Outcome:
        try:
            with (
                chdir(Path.cwd()),
                noting_writes(self.code.files, self.code.maybe_saved) as self.written,
                ExitStack() as cleanup,
            ):
                finished = self.train(cleanup)
            self.note_edits()
            outcome = Outcome("finished" if finished else "interrupted")
        except (Exception, SystemExit) as error:
            if isinstance(error, BadInput) and not self.started:
                raise
            outcome = Outcome("failed", self.describe(error))
            self.write_log(traceback.format_exc())
        # A finished run whose extension could not even begin is still a finished run.
        if self.lock.lost or (not self.started and self.record.get("status") == "finished"):
            return outcome
        self.write_log(outcome.status)
        if not self.started:  # its files are still those of the earlier code and seal
            self.record = self.folder.read_record()
        with suppress(*([OSError] if outcome.error else [])):
            step = self.lock.step if self.started else self.record.get("step", 0)
            self.write_record(step, outcome.status, outcome.error)
        if outcome.status == "finished" and not self.config["checkpoint"]["keep_buffer"] and self.loop:
            self.loop.checkpoints.discard()
        return outcome

    def describe(self, error: BaseException) -> str:
        if self.started and self.loop:
            self.lock.step = self.loop.step + bool(self.loop.agent.collector.pending.size)  # the one under way
        if isinstance(error, Diverged):
            return str(error)
        if isinstance(error, BadInput):
            return f"At step {self.lock.step}: {error}"
        if isinstance(error, RunFailed):
            return f"At step {self.lock.step}, {error}." if self.started else f"Cannot resume: {error}."
        frames = traceback.extract_tb(error.__traceback__)
        if isinstance(error, OSError) and any("rl_runner/runs/" in Path(f.filename).as_posix() for f in frames):
            return f"At step {self.lock.step}: {_write_error(error, self.job)}"
        place = f"{frames[-1].filename}, line {frames[-1].lineno}"
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, SystemExit):
            cause = f"sys.exit({error.code!r}) was called"
        return f"At step {self.lock.step}, {cause} ({place}; traceback in log.txt)"

    def train(self, cleanup: ExitStack) -> bool:
        self.write_log(self.job.command)
        for note in self.job.notes:
            self.write_log(note)
        # What an earlier part of the run has read stays read.
        unread = Unread(self.record.get("unread_options", self.job.watched))
        source = {"git_commit": git_commit(), "code": self.code.parts}  # while the current folder is ours
        agent = Agent(self.config, unread)
        cleanup.callback(agent.close)
        checkpoints = Checkpoints(self.folder.checkpoint_folder)
        loop = self.loop = Loop(self.config, agent, self.results, checkpoints, self.stop, self.report)
        platform = describe_platform(agent.algorithm.device, self.config)
        options, device = self.config["device"], agent.algorithm.device
        if options["fast"] and device.type == "cpu" and (why := missing_kernels()):
            self.say(f"warning: {why}")
        if why := slow_precision(options["precision"], device, options["fast"]):
            self.say(f"warning: {why}")
        state = checkpoints.load(agent.buffer, lambda text: self.say(f"warning: {text}"))
        self.begin_record(platform, source, resumed=state is not None)
        if state is not None:
            loop.restore(state)
            self.say(f"Resuming from step {loop.step}.")
        elif self.config["init"]["from"] is not None:
            self.say(warm_start(agent, self.config))
        must_save = state is None and self.config["init"]["from"] is not None
        del state

        # The record first: a finished run's files must not change while it still reads as finished.
        self.started, self.lock.step = True, loop.step
        self.write_record(loop.step)
        self.folder.write_config(self.job.config | {"tuned": "none", "resume": True})
        if self.job.definitions:
            write_atomically(self.folder.path / definitions.FILE_NAME, self.job.definitions)
        self.results.open(loop.step)
        cleanup.callback(lambda: None if self.lock.lost else self.results.close())
        self.evaluations_shown = len(self.results.evaluations)
        profile = Profile(loop) if self.config["profile"] else None
        self.remarks = Remarks(agent, unread)
        if must_save:
            loop.save()  # from here on it needs no source
        finished = loop.run()
        self.report(loop.step, ended=finished)
        if finished and loop.stopped_early:
            self.record["stopped"] = loop.stopped_early
            self.say(f"Stopped early, at step {loop.step:,}: {loop.stopped_early}.")
        elif not (finished or self.stop.signal):
            self.say(f"stop.after_minutes={self.config['stop']['after_minutes']:g} is over, at step {loop.step:,}.")
        for line in profile.lines() if profile else []:
            self.say(line)
        return finished

    def begin_record(self, platform: dict[str, Any], source: dict[str, Any], resumed: bool) -> None:
        job, before, code = self.job, self.record, source["code"]
        past = before if resumed else {}  # the part of the run that this one goes on from
        replaced_code = [past["code"]] if past.get("code", code) != code else []
        self.record = {
            "status": before.get("status"),
            "step": before.get("step", 0),
            "error": None,
            "command": job.command,
            **platform,
            **source,
            "exact": past.get("exact", True) and not job.inexact,
            "notes": list(dict.fromkeys([*past.get("notes", []), *job.inexact])),
            "warnings": list(dict.fromkeys([*past.get("warnings", []), *job.warnings])),  # printed when it was planned
            "earlier_code": [*past.get("earlier_code", []), *replaced_code],
            "added_options": added_options(self.config),
            "unread_options": before.get("unread_options", job.watched),
            "tuned": job.tuned or before.get("tuned", {}),
            "sources": job.sources,
            "written": before.get("written", []),
            "module_folder": job.module_folder,
            "seal": job.seal,
            "launch_id": job.launch_id,
        }
        if resumed and (changed := differing_keys(platform, {key: before.get(key) for key in platform})):
            self.note_inexact("; ".join(f"{key} changed from {before.get(key)} to {platform[key]}" for key in changed))

    def note_inexact(self, cause: str) -> None:
        self.record |= {"exact": False, "notes": [*self.record["notes"], cause]}
        self.say(f"warning: The numbers may differ from an unbroken run's: {cause}.")
        if self.started and not self.lock.lost:  # at once, so that a kill does not lose it
            self.write_record(self.lock.step)

    def report(self, step: int, ended: bool = False) -> None:
        if self.lock.lost:
            raise RunFailed("another machine took over this run, because its heartbeat had stopped")
        self.lock.step = step
        self.results.flush()
        if self.remarks is not None:
            self.remarks.make(ended, self.say, self.write_log, self.note_inexact)
            self.record |= self.remarks.facts()
        seen = self.loop.agent.warnings if self.loop else []
        warnings = [text for text in seen if text not in self.record["warnings"]]
        self.record["warnings"] += warnings
        for warning in warnings:
            self.say(f"warning: {warning}")
        # At once, so that a kill loses no warning, and the next job takes no written file for an edit.
        if warnings or self.written().difference(self.record["written"]):
            self.write_record(step)
        fresh = self.results.evaluations[self.evaluations_shown :]
        self.evaluations_shown += len(fresh)
        for row in fresh:
            self.monitor.advance(step, row)
        self.monitor.advance(step, None)
