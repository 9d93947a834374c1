"""Drives hydra-optuna-sweeper: it proposes trials, and is told their scores."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import HydraException
from hydra.utils import instantiate

from rl_runner.config.tree import Config
from rl_runner.errors import BadInput, import_extra
from rl_runner.jobs.cluster.task import bare_config, ticket_context

# From each trial's overrides to its score, None for a trial that has none.
ScoreBatch = Callable[[list[list[str]]], list[float | None]]


class EndSearch(Exception):
    """Raised while scoring, to have no more trials proposed."""


class _Scorer:
    """Takes the place of the sweeper's launcher."""

    def __init__(self, score_batch: ScoreBatch, n_trials: int) -> None:
        self._score_batch, self._n_trials = score_batch, n_trials

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> list[JobReturn]:
        scores = self._score_batch([list(overrides) for overrides in job_overrides])
        if initial_job_idx + len(scores) >= self._n_trials:
            raise EndSearch  # the sweeper's own summary fails if no trial has a score
        # To the sweeper, a trial whose value is not a number has failed.
        return [JobReturn(status=JobStatus.COMPLETED, _return_value=score) for score in scores]


def propose(options: Config, space: list[str], score_batch: ScoreBatch) -> None:
    """Calls `score_batch` until the trials are used up. `space` holds overrides such as `algo.lr=interval(0,1)`."""
    optuna = import_extra("optuna", "hydra/sweeper=optuna", "optuna")
    plugin = import_extra("hydra_plugins.hydra_optuna_sweeper._impl", "hydra/sweeper=optuna", "optuna")
    optuna.logging.set_verbosity(logging.WARNING)
    plugin.log.setLevel(logging.ERROR)
    if options["direction"] != "maximize":
        raise BadInput("hydra.sweeper.direction must be maximize: a trial's score is its return.")
    for argument in space:
        try:
            plugin.create_params_from_overrides([argument])
        except (AssertionError, HydraException, NotImplementedError, ValueError) as error:
            raise BadInput(
                f"Cannot search '{argument}': {str(error).rstrip('.')}. Use choice(a,b), range(1,5), "
                "interval(0.1,0.9) or tag(log,interval(1e-4,1e-2))."
            ) from error
    try:
        sampler = instantiate(options["sampler"])
    except HydraException as error:
        raise BadInput(f"hydra.sweeper.sampler: {error.__cause__ or error}. --cfg shows its options.") from error

    sweeper = plugin.OptunaSweeperImpl(
        sampler=sampler,
        direction="maximize",
        storage=None,  # the runs are the record: a repeated search proposes the same trials and finds them finished
        study_name=None,
        n_trials=options["n_trials"],
        n_jobs=options["n_jobs"],
        max_failure_rate=1.0,
        search_space=None,
        custom_search_space=None,
        params=None,
    )
    # What its `setup` does, except that the launcher is ours.
    sweeper.config, sweeper.hydra_context = bare_config(), ticket_context()
    sweeper.launcher = _Scorer(score_batch, options["n_trials"])
    with suppress(EndSearch):
        sweeper.sweep(space)
