"""Takes planned jobs to their end: announces, claims, launches and sums up."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from rl_runner.config.tree import lookup
from rl_runner.errors import BadInput, format_bytes
from rl_runner.jobs.display import JobMonitor, print_line, print_table, progress_bars
from rl_runner.runs.begin import claim_folder, seal_jobs, start_over
from rl_runner.runs.edits import Review
from rl_runner.runs.heartbeat import look
from rl_runner.runs.job import Job, Outcome
from rl_runner.stop import StopRequest

if TYPE_CHECKING:
    from rl_runner.jobs.launchers.base import Launcher

Launch = Callable[[list[Job]], list[Outcome]]


def announce(jobs: list[Job], review: Review) -> None:
    notes = [note for job in jobs for note in job.notes] + [f"warning: {text}" for text in review.warnings]
    for note in dict.fromkeys(notes):
        print_line(note)


def show_plan(jobs: list[Job], accept_edits: bool) -> None:
    announce(jobs, Review(jobs, accept_edits))
    for job in jobs:
        look(job.run.heartbeat_file)
    rows = []
    for job in jobs:
        state = "running" if job.run.status() == "running" else job.action()
        rows.append((job.path, state, f"{job.config['total_steps']:,}", format_bytes(job.replay_bytes)))
    print_table(("folder", "would", "steps", "disk for replay"), rows)
    print_line(f"{len(jobs)} jobs, {format_bytes(sum(job.replay_bytes for job in jobs))} in all. Nothing was run.")


def run_jobs(jobs: list[Job], launcher: Launcher, launch: Launch, accept_edits: bool) -> list[Outcome]:
    """Launch those that have work left."""
    review = Review(jobs, accept_edits)
    if due_jobs := [job for job in jobs if job.action() != "skip"]:
        launcher.connect()  # before any folder is claimed
    announce(jobs, review)
    seal_jobs(due_jobs, print_line)
    review.accept()
    for job in review.to_set_aside:
        start_over(job, print_line)
    outcomes, due = [Outcome("skipped")] * len(jobs), []
    for index, job in enumerate(jobs):
        if job.action() == "skip":
            print_line(f"{job.path} has already run {job.config['total_steps']:,} steps. To redo it, add resume=false.")
        else:
            claim_folder(job)
            due.append(index)
    if due:
        for index, outcome in zip(due, launch([jobs[index] for index in due]), strict=True):
            outcomes[index] = outcome
    return outcomes


def run_here(jobs: list[Job], stop: StopRequest) -> list[Outcome]:
    """In this process, where a debugger can see it."""
    from rl_runner.training.session import execute  # imports torch

    (job,) = jobs
    with progress_bars() as bars:
        return [execute(job, JobMonitor(job.config, bars=bars), stop)]


def summarise(jobs: list[Job], outcomes: list[Outcome], stop: StopRequest) -> int:
    """Print how every job ended and where the results are. Returns the exit status."""
    if len(jobs) > 1:
        rows = []
        for job, outcome in zip(jobs, outcomes, strict=True):
            last = job.run.last_evaluation()
            scores = (f"{last['step']:,.0f}", f"{last['return_mean']:.1f}") if last else ("-", "-")
            rows.append((job.title, outcome.status, *scores))
        print_table(("job", "status", "step", "return"), rows)
    failed = [(job, outcome) for job, outcome in zip(jobs, outcomes, strict=True) if outcome.status == "failed"]
    for job, outcome in failed:
        print_line(f"error: {job.title} failed. {outcome.error}")
    unfinished = any(outcome.status in ("interrupted", "pending") for outcome in outcomes)
    if unfinished:
        print_line("Stopped and saved. Repeat the command to continue.")
    print_line(f"Results are in {results_folder(jobs)}")
    if unfinished and stop.signal:
        return 128 + stop.signal
    if refusals := [str(outcome.error) for outcome in outcomes if outcome.status == "refused"]:
        raise BadInput("\n".join(dict.fromkeys(refusals)))
    # A run that has had the time that it was given has not failed.
    untimed = (o for job, o in zip(jobs, outcomes, strict=True) if not lookup(job.config, "stop.after_minutes"))
    return 1 if failed or any(outcome.status in ("interrupted", "pending") for outcome in untimed) else 0


def results_folder(jobs: list[Job]) -> Path:
    paths = [job.run.path for job in jobs]
    relative = not any(path.is_absolute() for path in paths)
    return Path(os.path.commonpath(paths if relative else [path.absolute() for path in paths]))
