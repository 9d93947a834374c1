"""Keeps numbers from before an edit to the user's code or files from passing as the same experiment."""

from collections.abc import Iterable
from pathlib import Path

from rl_runner.errors import BadInput
from rl_runner.runs.folder import RunFolder, records_in
from rl_runner.runs.input_files import FILE
from rl_runner.runs.job import Job
from rl_runner.runs.manifest import manifest_paths

_MOST_SHOWN = 4


class Edited(BadInput):
    """The code or files are not those that a run or a job began with."""


def edited(before: dict[str, str], now: dict[str, str], job: Job) -> list[str]:
    """A module that is gone from `now` was upgraded, or its importer shows the edit. A file that is gone counts."""
    names = [name for name, old in before.items() if now.get(name, None if name.startswith(FILE) else old) != old]
    outputs = set(job.written)
    if any(name.startswith(FILE) for name in names):
        for experiment in job.run.path.absolute().parents[1].glob("*"):
            for _, record in records_in(experiment, aside_too=True):
                outputs.update(record.get("written", ()))
    return [name for name in names if name not in outputs]


def has_changed(names: Iterable[str]) -> str:
    unique = [name.partition(" (")[0] if not name.startswith(FILE) else name for name in dict.fromkeys(names)]
    more = f" and {len(unique) - _MOST_SHOWN} more" * (len(unique) > _MOST_SHOWN)
    return f"{', '.join(unique[:_MOST_SHOWN])}{more} {'has' if len(unique) == 1 else 'have'} changed"


def _has_numbers(run: RunFolder) -> bool:
    """A run that crashed before it had any is simply tried again."""
    kept = manifest_paths(run.checkpoint_folder) or (run.last_evaluation() or {}).get("step")
    return bool(kept) or run.status() in ("finished", "running")


class Review:
    """Raises Edited unless the jobs may go ahead. Writes nothing until `accept`."""

    def __init__(self, jobs: list[Job], accept_edits: bool) -> None:
        self.warnings: list[str] = []
        self.to_set_aside: list[Job] = []  # before any job starts, so that none ever has a stale fellow
        self._stale: list[tuple[RunFolder, Job]] = []
        experiments: dict[Path, list[Job]] = {}
        for job in jobs:
            experiments.setdefault(job.run.path.parent, []).append(job)
        for fellows in experiments.values():
            self._review(fellows, accept_edits)
        if names := [name for job in jobs for name in edited(job.outdated, job.sources, job)]:
            raise Edited(
                f"Since this process first read it, {has_changed(names)}. Repeat the command; "
                "in a running Python, first restart it, or importlib.reload the module and then those that import it."
            )

    def _review(self, jobs: list[Job], accept_edits: bool) -> None:
        replaced = {job.run: job for job in jobs if job.action() == "restart"}
        job, stale, upgraded = jobs[0], dict[RunFolder, list[str]](), dict[str, list[str]]()
        by_run = {one.run: one for one in jobs}
        for run, record in records_in(job.run.path.parent):
            # A script's definitions are stored with each run, so `rlrun resume` gives each job its own.
            now = by_run.get(run, job)
            names = edited(record.get("sources", {}), now.sources, now)
            if run in replaced:
                self.to_set_aside += [replaced[run]] * bool(names)
            elif names and _has_numbers(run):
                stale[run] = names
            elif not names:
                versions = [record.get("code", {}), *record.get("earlier_code", [])]
                if parts := [part for old in versions for part in old if old[part] != now.code.get(part, old[part])]:
                    upgraded[run.path.name] = parts
        if upgraded:
            parts = list(dict.fromkeys(part for changed in upgraded.values() for part in changed))
            self.warnings.append(
                f"The source of the {' and the '.join(parts)} has changed since {', '.join(upgraded)} of "
                f"{job.run.path.parent} ran, so those numbers may be stale. Redo them with resume=false."
            )
        if not stale:
            return
        change = has_changed(name for names in stale.values() for name in names)
        cause = f"{change} since {', '.join(run.path.name for run in stale)} of {job.run.path.parent} ran"
        if not accept_edits:
            raise Edited(_refusal(cause, sorted({run.seed for run in [*stale, *by_run]})))
        self.warnings.append(f"The runs are marked as not exact: {cause}.")
        self._stale += [(run, by_run.get(run, job)) for run in stale]
        for one in jobs:
            one.inexact.append(f"{change} between parts or seeds of this experiment")

    def accept(self) -> None:
        """From now on the stale runs count as made by today's code, but not exactly."""
        for run, job in self._stale:
            if run.status() != "running":
                record = run.read_record()
                notes = list(dict.fromkeys([*record.get("notes", []), *job.inexact]))
                run.write_record(record | {"sources": job.sources, "exact": False, "notes": notes})


def _refusal(cause: str, seeds: list[int]) -> str:
    redo = "resume=false" if len(seeds) == 1 else f"-m seed={','.join(map(str, seeds))} resume=false"
    choices = {
        redo: "redo the experiment; the earlier results are set aside",
        "name=NEW": "keep it, and begin another",
        "--accept-edits": "go on regardless; its runs are marked as not exact",
    }
    lines = [f"  {choice:{max(map(len, choices))}}  {effect}" for choice, effect in choices.items()]
    opening = [f"An edit may change the numbers: {cause}.", "Undo it, or add one of these to the training command:"]
    return "\n".join(opening + lines)
