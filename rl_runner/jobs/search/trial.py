"""One trial of a search: its runs, and the score that they give it."""

import math
from dataclasses import dataclass, field
from statistics import fmean

from rl_runner.config.tree import Config
from rl_runner.errors import BadInput
from rl_runner.jobs.display import score_text
from rl_runner.runs.evaluations import due_steps
from rl_runner.runs.job import Job, Outcome


@dataclass
class Trial:
    number: int
    overrides: list[str]
    jobs: list[Job] = field(default_factory=list)  # one for each seed; none if the trial is invalid
    score: float | None = None
    recorded_score: float | None = None  # by an earlier command
    error: str | None = None
    pruned_at: int | None = None
    judged_to: int = -1  # the last step of its curve that the study has been given

    @property
    def is_open(self) -> bool:
        """False once it is pruned, or has a score from an earlier command or an equal trial."""
        return self.recorded_score is None and self.pruned_at is None

    @property
    def result(self) -> str:
        return "-" if self.score is None else score_text(self.score)

    def withdraw_if_pruned(self) -> None:
        for job in self.jobs:
            if self.pruned_at is not None and job.outcome.is_unfinished:
                job.outcome = Outcome("pruned")

    def conclude(self) -> None:
        """Gives it a score, or an error."""
        self.withdraw_if_pruned()
        if self.pruned_at is not None:
            self.error = f"It was pruned at step {self.pruned_at:,}."
        elif stopped := [job for job in self.jobs if job.outcome.status not in ("finished", "skipped")]:
            self.error = stopped[-1].outcome.error or "It was stopped."
        elif self.recorded_score is not None and any(map(_lost_its_end, self.jobs)):
            self.score = self.recorded_score
        elif self.jobs:
            try:
                self.score = fmean(map(final_score, self.jobs))
            except BadInput as error:
                self.error = str(error)

    def entry(self) -> Config:
        runs = [job.path for job in self.jobs]
        entry = {"trial": self.number, "score": self.score, "overrides": list(self.overrides), "runs": runs}
        return entry | {"error": self.error, "pruned_at": self.pruned_at}


def curve_of(job: Job) -> dict[int, float]:
    """The mean returns within `total_steps`: a run may have been extended since."""
    columns = job.run.evaluations()
    points = zip(due_steps(columns["step"], job.config), columns["return_mean"], strict=True)
    return {int(step): score for step, score in points if step <= job.config["total_steps"]}


def _lost_its_end(job: Job) -> bool:
    """Extending a run drops a final evaluation that was off the schedule."""
    total, record = job.config["total_steps"], job.run.read_record()
    stopped_early = record.get("stopped") and record["step"] < total
    return total not in curve_of(job) and not stopped_early


def final_score(job: Job) -> float:
    if _lost_its_end(job):
        raise BadInput("Its run has been extended since, and has no evaluation at total_steps.")
    if not math.isfinite(score := [math.nan, *curve_of(job).values()][-1]):
        raise BadInput("Its final evaluation is missing or not a finite number.")
    return score
