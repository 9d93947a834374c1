"""The hooks through which code watches a run, and what it sees of it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rl_runner.config.tree import Config
from rl_runner.ground.state import Stateful

if TYPE_CHECKING:
    from rl_runner.envs.batch import Round
    from rl_runner.runs.results import Results
    from rl_runner.training.agent import Agent


class LiveRun:
    def __init__(self, config: Config, agent: Agent, results: Results, warn: Callable[[str], None]) -> None:
        self._agent, self._results, self.warn = agent, results, warn
        self.config, self.algorithm, self.buffer, self.reward = config, agent.algorithm, agent.buffer, agent.reward
        self.envs = agent.envs
        self.started_in, self.resumed = agent.made_in, False
        self.stopped: str | None = None

    @property
    def step(self) -> int:
        return self._agent.collector.step

    @property
    def folder(self) -> Path:
        return self._results.folder.path

    def policy(self) -> Any:
        """A copy of today's, as `load_policy` would give it."""
        return self._agent.policy()

    def log(self, **values: Any) -> None:
        """Into train.csv, at this step."""
        self._results.log(self.step, {name: float(value) for name, value in values.items()})

    def flush(self) -> None:
        """Brings the run's files up to date."""
        self._results.flush()

    def stop(self, reason: str = "a callback stopped it") -> None:
        """Finishes the run at this step, after its pending updates and a last evaluation."""
        self.stopped = self.stopped or str(reason)


class Callback(Stateful):
    """Override any of these. Its public attributes are checkpointed."""

    def on_start(self, run: LiveRun) -> None:
        """Whenever training begins or resumes."""

    def on_step(self, run: LiveRun, step: Round) -> None:
        """After each step of all the environments, with arrays that have a row for each."""

    def on_episode(self, run: LiveRun, values: dict[str, float]) -> None:
        """After a training episode, with its `episode_return`, `episode_length` and so on."""

    def on_log(self, run: LiveRun, values: dict[str, float]) -> None:
        """Every `log.every` steps, with the means of what the updates returned."""

    def on_evaluation(self, run: LiveRun, values: dict[str, Any]) -> None:
        """With the new row of eval.csv."""

    def on_end(self, run: LiveRun, status: str) -> None:
        """When training has finished, is interrupted or has failed."""
