"""Turns proposed trials into runs, prunes and scores them, and reports the best."""

import hashlib
import json
import shlex
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from rl_runner.config.compose import Composer
from rl_runner.config.identity import differing_keys, experiment_settings, lasting_settings
from rl_runner.config.launching import Plugins
from rl_runner.config.library import TEXT_KEYS
from rl_runner.config.overrides import expand, key_of, parse_with_hydra, refuse_too_many
from rl_runner.config.tree import Config, flatten
from rl_runner.errors import BadInput, RunFailed
from rl_runner.jobs import sweep
from rl_runner.jobs.display import print_line, print_table
from rl_runner.jobs.launchers import open_launcher
from rl_runner.jobs.launchers.base import Launcher
from rl_runner.jobs.plan import Planner, refuse_clashes
from rl_runner.jobs.request import Ending, Request
from rl_runner.jobs.search.record import Record, find_record
from rl_runner.jobs.search.study import Study
from rl_runner.jobs.search.trial import Trial, curve_of
from rl_runner.runs.job import Job, Outcome
from rl_runner.runs.task import is_task_key, task_settings

_WATCH_SECONDS = 2.0


class Search:
    def __init__(self, composer: Composer, request: Request, settings: Plugins) -> None:
        self._composer, self._request = composer, request
        self._launcher, self._options = settings.launcher, settings.sweeper.options
        self._planner = Planner(request.config_flags, local=settings.launcher.name == "basic")
        arguments = settings.arguments(request.overrides)
        last = {argument.partition("=")[0].lstrip("+"): argument for argument in arguments}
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
                raise BadInput(
                    f"A search cannot compare tasks ({argument}): its best trial would only be the task with the "
                    "larger returns. Run one search for each env."
                )
            if is_task_key(key_of(argument)):
                print(
                    f"warning: {key_of(argument)} changes the task or its scoring, so the best trial may only be "
                    "the one with the easiest task.",
                    file=sys.stderr,
                )
        self._variants: list[Config] = []  # of the one task
        self._trials: list[Trial] = []
        self._named: dict[tuple[str, str], Config] = {}
        self._jobs: dict[str, Job] = {}  # by folder: trials with equal settings share their runs
        self._next_watch = 0.0
        self._record = self._find_record(Study(self._options, self._space))
        self._study = Study(self._options | {"prune_keep_percent": self._kept_percent()}, self._space)

    @property
    def jobs(self) -> list[Job]:
        return list(self._jobs.values())

    def preview(self) -> list[Job]:
        """The jobs up to the first batch with work left; later ones depend on its scores."""
        while batch := self._next_batch():
            if any(job.action() != "skip" for job in self._fresh_jobs()):
                break
            for job in self._fresh_jobs():
                job.outcome = Outcome("skipped")
            self._score(batch)
        return self.jobs

    def show_plan(self) -> Ending:
        ending = sweep.show_plan(self.preview(), self._request.accept_edits)
        print("A search proposes further trials only once these have their scores.")
        return ending

    def run(self) -> Ending:
        with open_launcher(self._launcher, self._request.jobs) as launcher:
            complete, stop = self._run_batches(launcher), launcher.stop
            if not self._jobs:
                return Ending(128 + stop.signal)
            ending = sweep.summarise(self.jobs, stop)
            self._report(complete)
        if complete and all(trial.score is None for trial in self._trials):
            raise RunFailed("No trial has a score, so there is no best one.")
        return Ending(128 + stop.signal) if stop.signal and not complete else ending

    def _run_batches(self, launcher: Launcher) -> bool:
        """False if the search is cut short."""
        while batch := self._next_batch():
            if fresh := self._fresh_jobs():
                self._next_watch = 0.0
                sweep.launch(fresh, launcher, self._request.accept_edits, lambda: self._watch(batch))
            self._score(batch)
            for trial in batch:
                result = f"has no score. {trial.error}" if trial.score is None else f"scored {trial.result}"
                print_line(f"Trial {trial.number} ({' '.join(trial.overrides)}) {result}")
            # Going on without a score that a repeat will have would send the search another way than an unbroken one.
            unfinished = any(job.outcome.is_unfinished for job in self.jobs)
            if unfinished or (launcher.stop.signal and len(self._trials) < self._options["n_trials"]):
                return False
        return True

    def _kept_percent(self) -> int:
        given = int(self._options["prune_keep_percent"])
        if self._record.inverted and self._options["prune"] and given != 50:
            print_line(
                f"{self._record.file} began when prune_keep_percent={given} kept the best {100 - given}%, and goes on "
                f"so. To keep {given}%, start a new search with another out=."
            )
        return 100 - given if self._record.inverted else given

    def _find_record(self, study: Study) -> Record:
        """`study` is used up."""

        def locate(overrides: list[str]) -> tuple[list[Path], Path] | None:
            jobs = self._plan(overrides).jobs if study.values(overrides) else []
            return ([job.run.path for job in jobs], self._file(jobs)) if jobs else None

        first = trial = self._plan(study.propose())
        for _ in range(self._options["n_trials"] - 1):
            trial = trial if trial.jobs else self._plan(study.propose())
        if not trial.jobs:
            raise BadInput(f"No trial is valid. The first was {' '.join(first.overrides)}: {first.error}")
        record = find_record(trial.overrides, self._file(trial.jobs), locate)
        return record if trial.jobs[0].config["resume"] else Record(record.file)

    def _file(self, jobs: list[Job]) -> Path:
        """From the first valid trial's jobs, so the same for a search that is repeated or given more trials."""
        first = jobs[0].config
        identity = [self._space, self._options["sampler"], self._options["n_jobs"], lasting_settings(first)]
        identity += [first["total_steps"], sorted({job.config["seed"] for job in jobs})]
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True, default=str).encode()).hexdigest()[:6]
        return Path(first["out"]).expanduser() / f"search-{digest}.yaml"

    def _next_batch(self) -> list[Trial]:
        start = len(self._trials)
        for number in range(start, min(start + self._options["n_jobs"], self._options["n_trials"])):
            earlier = self._record.trials[number] if number < len(self._record.trials) else {}
            trial = self._plan(self._study.propose(earlier.get("overrides")))
            self._refuse_other_task(trial, is_recorded=bool(earlier))
            trial.jobs = [self._jobs.setdefault(job.path, job) for job in trial.jobs]
            twin = next((other for other in self._trials[:start] if other.overrides == trial.overrides), None)
            trial.recorded_score = twin.score if twin else earlier.get("score")
            trial.pruned_at = twin.pruned_at if twin else None
            self._trials.append(trial)
        for trial in self._trials[start:]:  # afresh, since the pruning's settings or the runs may have changed
            self._judge(trial)
            trial.withdraw_if_pruned()
        return self._trials[start:]

    def _fresh_jobs(self) -> list[Job]:
        return [job for job in self.jobs if job.outcome.status == "pending"]

    def _plan(self, overrides: list[str]) -> Trial:
        grid, trial = [[*fixed, *overrides] for fixed in self._per_seed], Trial(len(self._trials), overrides)
        try:
            compositions = [self._composer.compose(arguments) for arguments in grid]
        except BadInput as error:
            return replace(trial, error=str(error))
        self._refuse_unsearchable(compositions[0].config)
        try:
            trial.jobs = list(map(self._planner.plan, compositions, grid))
        except BadInput as error:
            return replace(trial, error=str(error))
        refuse_clashes(trial.jobs)
        return trial

    def _refuse_other_task(self, trial: Trial, is_recorded: bool) -> None:
        """A searched algorithm or file may bring its own task, protocol or length, which nobody asked to search."""
        searched = tuple(f"{key_of(argument)}." for argument in self._space)
        for job in trial.jobs[:1]:
            settings = {"env": job.config["env"]["id"], "total_steps": job.config["total_steps"]}
            settings |= task_settings(job.config)
            task = {key: value for key, value in settings.items() if not f"{key}.".startswith(searched)}
            if self._variants and task not in self._variants and not is_recorded:
                raise BadInput(
                    f"A search cannot compare tasks or lengths: {' '.join(trial.overrides)} differs from the first "
                    f"trial in {', '.join(differing_keys(task, self._variants[0]))}. Set that in the command."
                )
            self._variants.append(task)

    def _refuse_unsearchable(self, config: Config) -> None:
        if config["eval"]["episodes"] == 0:
            raise BadInput(
                "A search scores each trial by its final evaluation, and eval.episodes=0 makes none. Raise it."
            )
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

    def _watch(self, batch: list[Trial]) -> set[str]:
        if not self._next_watch:  # by now the launcher has been reached, and a kill must not lose the proposals
            self._save()
        if time.monotonic() >= self._next_watch:
            for trial in (trial for trial in batch if trial.pruned_at is None):
                self._judge(trial)
                if trial.pruned_at is not None:
                    self._save()  # `rlrun status` reads the verdict there
            self._next_watch = time.monotonic() + _WATCH_SECONDS
        return {job.launch_id for trial in batch if trial.pruned_at is not None for job in trial.jobs}

    def _judge(self, trial: Trial) -> None:
        """Point by point against earlier batches alone, so the verdict does not depend on which job is faster."""
        if not self._options["prune"] or not trial.jobs:
            return
        with suppress(BadInput):  # scoring reports it
            for job in trial.jobs:  # until a job begins, its files may be those of a run that it will replace
                ours = job.outcome.status != "pending" or job.run.read_record().get("launch_id") == job.launch_id
                if not ours and job.action() == "restart":
                    return
            curves, total = [curve_of(job) for job in trial.jobs], trial.jobs[0].config["total_steps"]
            after = total / 4 if self._options["prune_after_steps"] is None else self._options["prune_after_steps"]
            # On the schedule alone: a shorter run's last evaluation is there only until its extension has another.
            for step in sorted(set(curves[0]).intersection(*curves)):
                is_due = step % trial.jobs[0].config["eval"]["every"] == 0
                if is_due and trial.judged_to < step <= (total if trial.pruned_at is None else trial.pruned_at):
                    lags = self._study.lags(trial.number, step, fmean(curve[step] for curve in curves))
                    trial.judged_to = step
                    if lags and after <= step < total and trial.is_open:
                        trial.pruned_at = step

    def _score(self, batch: list[Trial]) -> None:
        for trial in batch:
            self._judge(trial)
        for trial in batch:
            trial.conclude()
            self._study.tell(trial.number, trial.score, trial.pruned_at is not None)

    def _save(self, complete: bool = False) -> None:
        self._record.save([trial.entry() for trial in self._trials], complete)

    def _report(self, complete: bool) -> None:
        rows = [(t.number, t.result if t.pruned_at is None else "pruned", " ".join(t.overrides)) for t in self._trials]
        print_table(("trial", "score", "settings"), rows)
        if scored := [trial for trial in self._trials if trial.score is not None]:
            best, so_far = max(scored, key=lambda trial: trial.score or 0.0), "" if complete else " so far"
            print_line(f"Best trial{so_far}: {best.number}, with score {best.result}: {shlex.join(best.overrides)}")
            # The run's saved config, because an experiment file may hold the search itself.
            job, seed = best.jobs[0], max(job.config["seed"] for job in best.jobs) + 1
            command = ["rlrun", "--config-dir", job.path, f"total_steps={job.config['total_steps']}", f"seed={seed}"]
            print_line(f"To try it on another seed: {shlex.join(command)}")
        self._save(complete)
        print_line(f"The search is saved in {self._record.file}")


def _varies(argument: str) -> bool:
    if argument.startswith("~") or key_of(argument) in (*TEXT_KEYS, "env"):
        return len(expand([argument])) > 1
    return bool(parse_with_hydra(argument).is_sweep_override())
