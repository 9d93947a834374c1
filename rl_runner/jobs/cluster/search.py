"""A hyperparameter search: turns proposed trials into runs, scores them and reports the best."""

from __future__ import annotations

import hashlib
import json
import math
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from rl_runner.config.compose import Composer, Composition
from rl_runner.config.identity import differing_keys, experiment_settings, lasting_settings
from rl_runner.config.library import TEXT_KEYS
from rl_runner.config.overrides import expand, key_of, parse_with_hydra, refuse_too_many
from rl_runner.config.tree import Config, flatten
from rl_runner.config.yaml_files import dump
from rl_runner.errors import BadInput, RunFailed
from rl_runner.files import write_atomically
from rl_runner.jobs import sweep
from rl_runner.jobs.cluster.proposals import EndSearch, propose
from rl_runner.jobs.cluster.runner import RunJobs
from rl_runner.jobs.cluster.settings import Settings
from rl_runner.jobs.display import print_line, print_table
from rl_runner.jobs.job import Job, Outcome
from rl_runner.jobs.plan import Planner, refuse_duplicates
from rl_runner.jobs.request import Request
from rl_runner.stop import StopRequest

# These change what a return means, and not only how well it is learned.
_SCORING_KEYS = ("env.kwargs", "env.wrappers", "env.max_episode_steps", "eval.")
_ONE_TASK = (
    "A search cannot compare tasks ({}): its best trial would only be the task with the larger returns. "
    "Run one search for each env."
)


@dataclass
class Trial:
    number: int
    overrides: list[str]
    jobs: list[Job] = field(default_factory=list)  # one for each seed; none if the trial is invalid
    score: float | None = None
    error: str | None = None


class Search:
    def __init__(self, composer: Composer, request: Request, settings: Settings) -> None:
        self._composer, self._options = composer, settings.sweeper.options
        self._planner = Planner(request.config_flags, local=settings.launcher.name == "basic")
        arguments = settings.arguments(request.overrides)
        last = {key_of(argument): argument for argument in arguments}
        # The luckiest seed is no finding, so each trial runs all of them.
        self._space = [argument for key, argument in last.items() if key != "seed" and _varies(argument)]
        self._per_seed = expand([argument for argument in last.values() if argument not in self._space])
        if not self._space:
            raise BadInput(
                "hydra/sweeper=optuna has nothing to search. Give a range, such as "
                "'algo.lr=tag(log,interval(1e-4,1e-2))', on the command line or under hydra.sweeper.params."
            )
        refuse_too_many(self._options["n_trials"] * len(self._per_seed), "hydra.sweeper.n_trials, with its seeds,")
        for argument in self._space:
            if key_of(argument) in ("env", "env.id"):
                raise BadInput(_ONE_TASK.format(argument))
            if key_of(argument).startswith(_SCORING_KEYS):
                print(
                    f"warning: {key_of(argument)} changes the task or its scoring, so the best trial may only be "
                    "the one with the easiest task.",
                    file=sys.stderr,
                )
        self._tasks: dict[str, None] = {}
        self._trials: list[Trial] = []
        self._named: dict[tuple[str, str], Config] = {}
        self._jobs: dict[str, Job] = {}  # by folder: trials with equal settings share their runs
        self._outcomes: dict[str, Outcome] = {}  # by launch id, since claiming may move a job
        self._cut_short = False

    @property
    def jobs(self) -> list[Job]:
        return list(self._jobs.values())

    @property
    def outcomes(self) -> list[Outcome]:
        return [self._outcomes[job.launch_id] for job in self.jobs]

    def preview(self) -> list[Job]:
        """The jobs up to the first batch with work left; later ones depend on its scores."""

        def pretend(jobs: list[Job]) -> list[Outcome]:
            if any(job.action() != "skip" for job in jobs):
                raise EndSearch
            return [Outcome("skipped")] * len(jobs)

        self._explore(pretend, StopRequest(), quiet=True)
        return self.jobs

    def run(self, run_jobs: RunJobs, stop: StopRequest) -> int:
        """Returns the exit status."""
        self._explore(run_jobs, stop, quiet=False)
        status = sweep.summarise(self.jobs, self.outcomes, stop)
        self._report()
        if self._cut_short:
            return 128 + stop.signal if stop.signal else 1
        if all(trial.score is None for trial in self._trials):
            raise RunFailed("No trial has a score, so there is no best one.")
        return status

    def _explore(self, run_jobs: RunJobs, stop: StopRequest, quiet: bool) -> None:
        def score_batch(proposed: list[list[str]]) -> list[float | None]:
            batch = [self._plan(len(self._trials) + index, overrides) for index, overrides in enumerate(proposed)]
            self._trials += batch
            if fresh := [job for job in self.jobs if job.launch_id not in self._outcomes]:
                self._outcomes.update(zip([job.launch_id for job in fresh], run_jobs(fresh), strict=True))
            for trial in batch:
                self._score(trial)
                # While no trial is valid, the fault is likely the command's, and is reported once.
                if self._jobs and not quiet:
                    result = f"scored {trial.score:.1f}" if trial.score is not None else f"has no score. {trial.error}"
                    print_line(f"Trial {trial.number} ({' '.join(trial.overrides)}) {result}")
            # Going on without a score that a repeat will have would send that repeat another way.
            unfinished = any(outcome.status in ("interrupted", "pending") for outcome in self._outcomes.values())
            if unfinished or (stop.signal and len(self._trials) < self._options["n_trials"]):
                self._cut_short = True
                raise EndSearch
            return [trial.score for trial in batch]

        propose(self._options, self._space, score_batch)
        if not self._jobs:
            first = self._trials[0]
            raise BadInput(f"No trial is valid. The first was {' '.join(first.overrides)}: {first.error}")

    def _plan(self, number: int, overrides: list[str]) -> Trial:
        grid = [[*fixed, *overrides] for fixed in self._per_seed]
        try:
            compositions = [self._composer.compose(arguments) for arguments in grid]
        except BadInput as error:
            return Trial(number, overrides, error=str(error))
        self._refuse_unfair(compositions[0].config)
        self._refuse_shared_folder(compositions[0])
        try:
            jobs = list(map(self._planner.plan, compositions, grid))
        except BadInput as error:
            return Trial(number, overrides, error=str(error))
        refuse_duplicates(jobs)
        for job in jobs:
            job.run.refuse_other_seed(job.config)
        return Trial(number, overrides, [self._jobs.setdefault(job.path, job) for job in jobs])

    def _refuse_unfair(self, config: Config) -> None:
        if config["eval"]["episodes"] == 0:
            raise BadInput(
                "A search scores each trial by its final evaluation, and eval.episodes=0 makes none. Raise it."
            )
        self._tasks[config["env"]["id"]] = None  # a searched file may choose the task
        if len(self._tasks) > 1:
            raise BadInput(_ONE_TASK.format(", ".join(self._tasks)))

    def _refuse_shared_folder(self, composition: Composition) -> None:
        config = composition.config
        settings = experiment_settings(config)
        for key in map(key_of, self._space):
            if key == "device" or (key in flatten(config) and key not in settings):
                raise BadInput(f"Cannot search {key}: it does not make another experiment. Give it one value.")
        if config["name"] is not None:
            other = self._named.setdefault((config["env"]["id"], config["name"]), settings)
            if keys := differing_keys(settings, other):
                raise BadInput(
                    f"Trials cannot share name={config['name']}. Drop it and set out= for the search, "
                    f"or put each searched key into it: name='{config['name']}-${{{keys[0]}}}'."
                )

    def _score(self, trial: Trial) -> None:
        for outcome in (self._outcomes[job.launch_id] for job in trial.jobs):
            if outcome.status not in ("finished", "skipped"):
                trial.error = outcome.error or "It was stopped."
        if trial.error is None:
            try:
                score = fmean(map(final_score, trial.jobs))
            except BadInput as error:
                trial.error = str(error)
                return
            if math.isfinite(score):
                trial.score = score
            else:
                trial.error = "Its final evaluation is missing or not a finite number."

    def _report(self) -> None:
        rows = [
            (trial.number, "-" if trial.score is None else f"{trial.score:.1f}", " ".join(trial.overrides))
            for trial in self._trials
        ]
        print_table(("trial", "score", "settings"), rows)
        scored = [trial for trial in self._trials if trial.score is not None]
        if not scored:
            return
        best = max(scored, key=lambda trial: trial.score or 0.0)
        # The run's saved config, because an experiment file may hold the search itself.
        command = shlex.join(["rlrun", "--config-dir", best.jobs[0].path])
        content = {"complete": not self._cut_short, "best": _record(best), "trials": list(map(_record, self._trials))}
        file = Path(best.jobs[0].config["out"]).expanduser() / f"search-{self._digest()}.yaml"
        so_far = " so far" if self._cut_short else ""
        print_line(f"Best trial{so_far}: {best.number}, with score {best.score:.1f}: {shlex.join(best.overrides)}")
        print_line(f"To try it on another seed: {command} seed={max(job.config['seed'] for job in best.jobs) + 1}")
        try:
            write_atomically(file, dump(content))
        except OSError as error:
            raise RunFailed(f"Cannot write to {file}: {error.strerror}. Repeat the command to save it.") from error
        print_line(f"The search is saved in {file}")

    def _digest(self) -> str:
        """The same for a search that is repeated or given more trials."""
        first = self.jobs[0].config
        identity = [self._space, self._options["sampler"], self._options["n_jobs"], lasting_settings(first)]
        identity += [first["total_steps"], sorted({job.config["seed"] for job in self.jobs})]
        return hashlib.sha256(json.dumps(identity, sort_keys=True, default=str).encode()).hexdigest()[:6]


def _record(trial: Trial) -> Config:
    overrides, runs = list(trial.overrides), [job.path for job in trial.jobs]
    return {"trial": trial.number, "score": trial.score, "overrides": overrides, "runs": runs, "error": trial.error}


def _varies(argument: str) -> bool:
    if argument.startswith("~") or key_of(argument) in (*TEXT_KEYS, "env"):
        return len(expand([argument])) > 1
    return bool(parse_with_hydra(argument).is_sweep_override())


def final_score(job: Job) -> float:
    """The mean return of the last evaluation within `total_steps`: a run may have been extended since."""
    columns = job.run.evaluations()
    scores = zip(columns["step"], columns["return_mean"], strict=True)
    return [math.nan, *(score for step, score in scores if step <= job.config["total_steps"])][-1]
