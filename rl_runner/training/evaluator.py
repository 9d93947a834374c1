"""Policies that wait to be evaluated during a run, and the place where that happens."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, chdir, nullcontext
from pathlib import Path
from typing import Any

from rl_runner.config.eval_envs import evaluated_configs
from rl_runner.config.tree import Config
from rl_runner.envs.player import Player, players_for_evaluation
from rl_runner.errors import RunFailed
from rl_runner.policies.evaluate import episodes, score
from rl_runner.policies.load import read_policy
from rl_runner.policies.policy import Policy
from rl_runner.runs.results import as_tensor
from rl_runner.seeds import preserved_globals
from rl_runner.training.task import Task


class Evaluator:
    """A policy is taken at its step. On the training environment it then waits for the episode's end."""

    def __init__(self, config: Config, task: Task) -> None:
        self._config, self._task = config, task
        self.interrupts = config["eval"]["on"] == "training_env" and config["eval"]["episodes"] > 0
        self.waiting: list[Policy] = []

    def score(self, policy: Policy, should_stop: Callable[[], object]) -> dict[str, Any] | None:
        """None if stopped. The columns of `eval.envs` have their names in front."""
        row: dict[str, Any] = {}
        for name, config in {"": self._config, **evaluated_configs(self._config)}.items():
            if (scores := self._score(config, policy, should_stop)) is None:
                return None
            row |= {f"{name}/{key}".removeprefix("/"): value for key, value in scores.items()}
        return row

    def _score(self, config: Config, policy: Policy, should_stop: Callable[[], object]) -> dict[str, Any] | None:
        task, options = self._task, config["eval"]
        if policy.step == 0 and options["first_episodes"] and config["total_steps"]:
            config = config | {"eval": options | {"episodes": min(options["episodes"], options["first_episodes"])}}
        folder = nullcontext() if self.interrupts else chdir(task.made_in)
        try:
            with (
                preserved_globals(),
                task.stepper.spaces_left_alone(),
                folder,
                self._players(config, policy) as players,
            ):
                return score(episodes(players, policy, config, task.warn), should_stop)
        except RunFailed:
            if should_stop():  # a scheduler signals every process of a job
                return None
            raise

    def _players(self, config: Config, policy: Policy) -> AbstractContextManager[list[Player]]:
        if self.interrupts:
            return nullcontext([Player(self._task.scored_env, policy.adapter, self._config)])
        tried = config["env"] is self._config["env"]  # the probe has not played those of eval.envs
        count = min(config["eval"]["episodes"], config["eval"]["at_once"] or 1) if tried else 1
        return players_for_evaluation(config, policy.adapter, count)

    def state(self, step: int) -> list[Any]:
        """Without this step's policy, which can be taken again."""
        return [as_tensor(policy.to_bytes()) for policy in self.waiting if policy.step < step]

    def restore(self, state: list[Any]) -> None:
        with preserved_globals():
            self.waiting[:] = [read_policy(one.numpy().tobytes, Path("checkpoint"), self._config) for one in state]
