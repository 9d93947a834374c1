"""Takes planned jobs to their end: announces, claims, launches and sums up."""

import os
from contextlib import suppress
from itertools import chain
from pathlib import Path

from rl_runner.config.launching import Plugin
from rl_runner.config.tree import lookup
from rl_runner.errors import BadInput, format_bytes
from rl_runner.ground.stop import StopRequest
from rl_runner.jobs.display import print_line, print_table, score_text
from rl_runner.jobs.launchers import open_launcher
from rl_runner.jobs.launchers.base import Launcher, Watch
from rl_runner.jobs.request import Ending
from rl_runner.runs.begin import claim_folder, seal_jobs, start_over
from rl_runner.runs.edits import Review
from rl_runner.runs.heartbeat import is_beating, look
from rl_runner.runs.job import Job, Outcome


def announce(jobs: list[Job], review: Review) -> None:
    notes = [note for job in jobs for note in job.notes] + [f"warning: {text}" for text in review.warnings]
    for note in dict.fromkeys(notes):
        print_line(note)


def show_plan(jobs: list[Job], accept_edits: bool) -> Ending:
    announce(jobs, Review(jobs, accept_edits))
    for job in jobs:
        look(job.run.heartbeat_file)
    rows = []
    for job in jobs:
        state = "running" if job.run.status() == "running" else job.action()
        rows.append((job.path, state, f"{job.config['total_steps']:,}", format_bytes(job.replay_bytes)))
    print_table(("folder", "would", "steps", "disk for replay"), rows)
    print_line(f"{len(jobs)} jobs, {format_bytes(sum(job.replay_bytes for job in jobs))} in all. Nothing was run.")
    return Ending(0, results_folder(jobs))


def run(jobs: list[Job], choice: Plugin, limit: int | None, accept_edits: bool) -> Ending:
    with open_launcher(choice, limit) as launcher:
        launch(jobs, launcher, accept_edits)
    return summarise(jobs, launcher.stop)


def launch(jobs: list[Job], launcher: Launcher, accept_edits: bool, watch: Watch = set) -> None:
    """Run those that have work left. No cluster is reached unless one has."""
    review = Review(jobs, accept_edits)
    for job in jobs:
        job.outcome = Outcome("skipped" if job.action() == "skip" else "pending")
    if due := [job for job in jobs if job.outcome.is_unfinished]:
        launcher.connect()  # before any folder is claimed
    announce(jobs, review)
    seal_jobs(due, print_line)
    review.accept()
    # Now, or a run that the sweep never reaches would pass for redone. A live one is refused in its turn.
    at_rest = (job for job in due if job.action() == "restart" and not is_beating(job.run.heartbeat_file))
    for job in chain(review.to_set_aside, at_rest):
        start_over(job, print_line)
    for job in jobs:
        if job.outcome.is_unfinished:
            claim_folder(job)
        else:
            cause = job.run.read_record().get("stopped")
            ending = f"stopped early: {cause}" if cause else f"run {job.config['total_steps']:,} steps"
            print_line(f"{job.path} has already {ending}. To redo it, add resume=false.")
        _note_length(job)
    if due:
        launcher.run(due, watch)


def _note_length(job: Job) -> None:
    """Until its turn comes, a run's config has an earlier command's total_steps. The latest command's counts."""
    with suppress(OSError, BadInput):  # the job will report it
        record, wanted = job.run.read_record(), job.config["total_steps"]
        noted = {key: value for key, value in record.items() if key != "extending_to"}
        if job.outcome.is_unfinished and wanted != job.run.read_config()["total_steps"]:
            noted["extending_to"] = wanted
        if noted != record and not is_beating(job.run.heartbeat_file):
            job.run.write_record(noted)


def summarise(jobs: list[Job], stop: StopRequest) -> Ending:
    """Print how every job ended and where the results are."""
    if len(jobs) > 1:
        rows = []
        for job in jobs:
            last = job.run.last_evaluation()
            scores = (f"{last['step']:,.0f}", score_text(last["return_mean"])) if last else ("-", "-")
            rows.append((job.title, job.outcome.status, *scores))
        print_table(("job", "status", "step", "return"), rows)
    failed = [job for job in jobs if job.outcome.status == "failed"]
    for job in failed:
        print_line(f"error: {job.title} failed. {job.outcome.error}")
    if unfinished := [job for job in jobs if job.outcome.is_unfinished]:
        without = "" if all(job.config["resume"] for job in unfinished) else " without resume=false"
        print_line(f"Stopped and saved. Repeat the command{without} to continue.")
    print_line(f"Results are in {results_folder(jobs)}")
    if unfinished and stop.signal:
        return Ending(128 + stop.signal)
    if refusals := [str(job.outcome.error) for job in jobs if job.outcome.status == "refused"]:
        raise BadInput("\n".join(dict.fromkeys(refusals)))
    # A run that has had the time that it was given has not failed.
    untimed = [job for job in unfinished if not lookup(job.config, "stop.after_minutes")]
    return Ending(1 if failed or untimed else 0, results_folder(jobs), [str(job.outcome.error) for job in failed])


def results_folder(jobs: list[Job]) -> Path:
    paths = [job.run.path for job in jobs]
    relative = not any(path.is_absolute() for path in paths)
    return Path(os.path.commonpath(paths if relative else [path.absolute() for path in paths]))
