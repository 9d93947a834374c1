"""Optuna proposes trials and judges their curves. It keeps nothing: a repeated search tells it everything again."""

import warnings
from typing import Any

import optuna
from hydra.core.override_parser.types import Transformer
from hydra.errors import HydraException
from hydra.utils import instantiate
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from rl_runner.config.overrides import parse_with_hydra
from rl_runner.config.tree import Config
from rl_runner.errors import BadInput


class Study:
    """Trials go by their number, in the order in which they were proposed."""

    def __init__(self, options: Config, space: list[str]) -> None:
        """`space` holds overrides such as `algo.lr=interval(0,1)`."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._space = {argument.partition("=")[0]: _distribution(argument) for argument in space}
        keep = options["prune_keep_percent"]
        pruner = optuna.pruners.PercentilePruner(keep, n_startup_trials=options["prune_after_trials"])
        self._keeps_all = keep == 100  # Optuna would still prune a trial that is the worst so far
        self._study = optuna.create_study(direction="maximize", sampler=_sampler(options["sampler"]), pruner=pruner)
        self._trials: list[optuna.Trial] = []

    def values(self, overrides: list[str]) -> Config | None:
        """None unless these overrides are a point of the space."""
        texts, values = dict(override.partition("=")[::2] for override in overrides), {}
        try:
            for key, kind in self._space.items():
                if isinstance(kind, CategoricalDistribution):
                    values[key] = {str(choice): choice for choice in kind.choices}[texts.pop(key)]
                else:
                    values[key] = (int if isinstance(kind, IntDistribution) else float)(texts.pop(key))
            optuna.trial.create_trial(params=values, distributions=self._space, value=0)  # checks the bounds
        except (KeyError, ValueError):
            return None
        return None if texts else values

    def propose(self, recorded: list[str] | None = None) -> list[str]:
        """The next trial's overrides. Even for a recorded trial the sampler draws, or it would repeat itself later."""
        trial = self._study.ask(self._space)
        if recorded is not None and (values := self.values(recorded)) not in (None, trial.params):
            self._study.tell(trial, state=TrialState.FAIL)
            self._study.enqueue_trial(values or {})
            trial = self._study.ask(self._space)
        self._trials.append(trial)
        return [f"{key}={trial.params[key]}" for key in self._space]

    def lags(self, number: int, step: int, score: float) -> bool:
        """Takes the next point of a trial's curve, and compares its best so far with those of the scored trials."""
        self._trials[number].report(score, step)
        return not self._keeps_all and self._trials[number].should_prune()

    def tell(self, number: int, score: float | None, pruned: bool) -> None:
        state = TrialState.PRUNED if pruned else TrialState.FAIL if score is None else TrialState.COMPLETE
        self._study.tell(self._trials[number], score, state)


def _distribution(argument: str) -> BaseDistribution:
    try:
        override = parse_with_hydra(argument)
        sweep: Any = override.value()
        log = "log" in getattr(sweep, "tags", ())
        if override.is_interval_sweep():
            whole = isinstance(sweep.start, int) and isinstance(sweep.end, int)
            return (IntDistribution if whole else FloatDistribution)(sweep.start, sweep.end, log)
        if override.is_range_sweep() and not sweep.shuffle:
            whole = all(isinstance(number, int) for number in (sweep.start, sweep.stop, sweep.step))
            return (IntDistribution if whole else FloatDistribution)(sweep.start, sweep.stop, log, sweep.step)
        return CategoricalDistribution(list[Any](override.sweep_iterator(Transformer.encode)))
    except (AssertionError, HydraException, ValueError) as error:
        raise BadInput(
            f"Cannot search '{argument}': {str(error).rstrip('.')}. Use choice(a,b), range(1,5), "
            "interval(0.1,0.9) or tag(log,interval(1e-4,1e-2))."
        ) from error


def _sampler(options: Config) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):  # of options that are experimental, or on their way out
            return instantiate(options, _convert_="all")
    except HydraException as error:
        raise BadInput(f"hydra.sweeper.sampler: {error.__cause__ or error}. --cfg shows its options.") from error
