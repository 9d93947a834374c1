"""Takes planned jobs to their end: announces, claims, launches and sums up."""

from __future__ import annotations

import os
from pathlib import Path

from rl_runner.config.launching import Plugin
from rl_runner.config.tree import lookup
from rl_runner.errors import BadInput, format_bytes
from rl_runner.jobs.display import print_line, print_table
from rl_runner.jobs.launchers import open_launcher
from rl_runner.jobs.launchers.base import Launcher, Watch
from rl_runner.jobs.request import Ending
from rl_runner.runs.begin import claim_folder, seal_jobs, start_over
from rl_runner.runs.edits import Review
from rl_runner.runs.heartbeat import look
from rl_runner.runs.job import Job, Outcome
from rl_runner.stop import StopRequest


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
        outcomes = launch(jobs, launcher, accept_edits)
    return summarise(jobs, outcomes, launcher.stop)


def launch(jobs: list[Job], launcher: Launcher, accept_edits: bool, watch: Watch = set) -> list[Outcome]:
    """Run those that have work left. No cluster is reached unless one has."""
    review = Review(jobs, accept_edits)
    if due := {index: job for index, job in enumerate(jobs) if job.action() != "skip"}:
        launcher.connect()  # before any folder is claimed
    announce(jobs, review)
    seal_jobs(list(due.values()), print_line)
    review.accept()
    for job in review.to_set_aside:
        start_over(job, print_line)
    for index, job in enumerate(jobs):
        if index in due:
            claim_folder(job)
        else:
            print_line(f"{job.path} has already run {job.config['total_steps']:,} steps. To redo it, add resume=false.")
    outcomes = dict(zip(due, launcher.run(list(due.values()), watch), strict=True)) if due else {}
    return [outcomes.get(index, Outcome("skipped")) for index in range(len(jobs))]


def summarise(jobs: list[Job], outcomes: list[Outcome], stop: StopRequest) -> Ending:
    """Print how every job ended and where the results are."""
    ended = list(zip(jobs, outcomes, strict=True))
    if len(jobs) > 1:
        rows = []
        for job, outcome in ended:
            last = job.run.last_evaluation()
            scores = (f"{last['step']:,.0f}", f"{last['return_mean']:.1f}") if last else ("-", "-")
            rows.append((job.title, outcome.status, *scores))
        print_table(("job", "status", "step", "return"), rows)
    failed = [(job, outcome) for job, outcome in ended if outcome.status == "failed"]
    for job, outcome in failed:
        print_line(f"error: {job.title} failed. {outcome.error}")
    if unfinished := [job for job, outcome in ended if outcome.is_unfinished]:
        print_line("Stopped and saved. Repeat the command to continue.")
    print_line(f"Results are in {results_folder(jobs)}")
    if unfinished and stop.signal:
        return Ending(128 + stop.signal)
    if refusals := [str(outcome.error) for outcome in outcomes if outcome.status == "refused"]:
        raise BadInput("\n".join(dict.fromkeys(refusals)))
    # A run that has had the time that it was given has not failed.
    untimed = [job for job in unfinished if not lookup(job.config, "stop.after_minutes")]
    return Ending(1 if failed or untimed else 0, results_folder(jobs), [str(outcome.error) for _, outcome in failed])


def results_folder(jobs: list[Job]) -> Path:
    paths = [job.run.path for job in jobs]
    relative = not any(path.is_absolute() for path in paths)
    return Path(os.path.commonpath(paths if relative else [path.absolute() for path in paths]))
