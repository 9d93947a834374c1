"""Policies that wait to be evaluated during a run, and the place where that happens."""

from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any

from rl_runner.config.eval_envs import evaluated_configs
from rl_runner.config.tree import Config
from rl_runner.envs.carried import Carried
from rl_runner.envs.native import Native
from rl_runner.envs.player import Player, Step, players_for_evaluation
from rl_runner.envs.recipe import Recipe
from rl_runner.errors import RunFailed
from rl_runner.ground.seeds import preserved_globals
from rl_runner.policies.evaluate import episodes, evaluated_at, is_scored_in_batch, on_batch, on_new_batch, score
from rl_runner.policies.load import read_policy
from rl_runner.policies.policy import Policy
from rl_runner.runs.results import file_as_tensor
from rl_runner.training.collector import Collector
from rl_runner.training.task import Task

_RESTARTS = (
    "The simulator cannot be put back after an evaluation, so training's episodes restart then, and evaluations wait "
    "until every lane has ended one. eval.episodes=0 leaves training alone."
)


class Evaluator:
    """A policy is taken at its step. On the training environment it then waits for the episode's end."""

    def __init__(self, config: Config, task: Task, collector: Collector) -> None:
        self._config, self._task, self._collector = config, task, collector
        self.interrupts = config["eval"]["on"] == "training_env" and config["eval"]["episodes"] > 0
        self.waiting: list[Policy] = []

    def is_free(self) -> bool:
        return not self.interrupts or self._collector.envs.can_be_lent()

    def score(self, policy: Policy, should_stop: Callable[[], object]) -> dict[str, Any] | None:
        """None if stopped. The columns of `eval.envs` have their names in front."""
        row: dict[str, Any] = {}
        for name, config in {"": self._config, **evaluated_configs(self._config)}.items():
            if (scores := self._score(config, policy, should_stop)) is None:
                return None
            row |= {f"{name}/{key}".removeprefix("/"): value for key, value in scores.items()}
        return row

    def _score(self, config: Config, policy: Policy, should_stop: Callable[[], object]) -> dict[str, Any] | None:
        task, config = self._task, evaluated_at(policy.step, config)
        try:
            with preserved_globals(), task.stepper.spaces_left_alone():
                return score(
                    (self._on_training_env if self.interrupts else self._on_copies)(config, policy), should_stop
                )
        except RunFailed:
            if should_stop():  # a scheduler signals every process of a job
                return None
            raise

    def _on_training_env(self, config: Config, policy: Policy) -> Iterator[Step]:
        """Afterwards it is put back as it was, as far as it can be."""
        task, envs = self._task, self._collector.envs
        if isinstance(envs, Native):
            state = envs.state_dict()
            try:
                yield from on_batch(task.env, policy, config, task.warn)
            finally:
                envs.load_state_dict(state)
                if not self._collector.reenter_episodes():
                    task.warn(_RESTARTS)
            return
        carried = Carried(task.scored_env)
        before = carried.snapshot()
        try:
            yield from episodes([Player(task.scored_env, policy.adapter, task.recipe)], policy, config, task.warn)
        finally:
            carried.restore(before)

    def _on_copies(self, config: Config, policy: Policy) -> Iterator[Step]:
        tried = config["env"] is self._config["env"]  # the probe has not played those of eval.envs
        at_once = config["eval"]["at_once"]
        with chdir(self._task.made_in):
            if is_scored_in_batch(policy, config):
                yield from on_new_batch(policy, config, self._task.warn)
                return
            count = min(config["eval"]["episodes"], at_once) if tried and isinstance(at_once, int) else 1
            with players_for_evaluation(Recipe.of(config), policy.adapter, count) as players:
                yield from episodes(players, policy, config, self._task.warn)

    def state(self, step: int) -> list[Any]:
        """Without this step's policy, which can be taken again."""
        return [file_as_tensor(policy.to_bytes()) for policy in self.waiting if policy.step < step]

    def restore(self, state: list[Any]) -> None:
        with preserved_globals():
            self.waiting[:] = [read_policy(one.numpy().tobytes, Path("checkpoint"), self._config) for one in state]
