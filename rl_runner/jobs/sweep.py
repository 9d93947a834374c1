"""Takes planned jobs to their end: announces, claims, launches and sums up."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from rl_runner.config.tree import lookup
from rl_runner.errors import format_bytes
from rl_runner.jobs.display import Display, JobMonitor, print_line, print_table
from rl_runner.jobs.job import Job, Outcome
from rl_runner.jobs.plan import claim_folder
from rl_runner.runs.heartbeat import look
from rl_runner.stop import StopRequest

Launch = Callable[[list[Job]], list[Outcome]]


def announce(jobs: list[Job]) -> None:
    warnings = [
        job.stale_code_warning()
        for job in {(job.run.path.parent, job.config["resume"] or job.path): job for job in jobs}.values()
    ]
    notes = [note for job in jobs for note in job.notes] + [f"warning: {text}" for text in warnings if text]
    for note in dict.fromkeys(notes):
        print_line(note)


def show_plan(jobs: list[Job]) -> None:
    announce(jobs)
    for job in jobs:
        look(job.run.heartbeat_file)
    rows = []
    for job in jobs:
        state = "running" if job.run.status() == "running" else job.action()
        rows.append((job.path, state, f"{job.config['total_steps']:,}", format_bytes(job.replay_bytes)))
    print_table(("folder", "would", "steps", "disk for replay"), rows)
    print_line(f"{len(jobs)} jobs, {format_bytes(sum(job.replay_bytes for job in jobs))} in all. Nothing was run.")


def run_jobs(jobs: list[Job], launch: Launch) -> list[Outcome]:
    """Launch those that have work left."""
    announce(jobs)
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
    from rl_runner.jobs.execute import execute  # imports torch

    (job,) = jobs
    with Display() as display:
        return [execute(job, JobMonitor(display, job.config["total_steps"]), stop)]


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
    # A run that has had the time that it was given has not failed.
    untimed = (o for job, o in zip(jobs, outcomes, strict=True) if not lookup(job.config, "stop.after_minutes"))
    return 1 if failed or any(outcome.status in ("interrupted", "pending") for outcome in untimed) else 0


def results_folder(jobs: list[Job]) -> Path:
    paths = [job.run.path for job in jobs]
    relative = not any(path.is_absolute() for path in paths)
    return Path(os.path.commonpath(paths if relative else [path.absolute() for path in paths]))
