"""A config's training environment, checked against the parts that are to learn from it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from rl_runner.config.declarations import declarations
from rl_runner.config.tree import Config
from rl_runner.demos.for_run import demonstrations_of
from rl_runner.envs.batch import Envs
from rl_runner.envs.construct import has_batched_form
from rl_runner.envs.copies import Copies
from rl_runner.envs.goals import Goals
from rl_runner.envs.layers import LOST_LAST, loses_last_observations, time_limit
from rl_runner.envs.make import close_env, make_env, wrapped
from rl_runner.envs.native import Native
from rl_runner.envs.recipe import Recipe
from rl_runner.envs.simulator import OneLane, resets_singly
from rl_runner.envs.spaces import Adapter
from rl_runner.envs.stepper import Stepper
from rl_runner.errors import BadInput

if TYPE_CHECKING:
    from rl_runner.demos.demonstrations import Demonstrations

_UNWRAPPED_DEMOS = (
    "env.train_wrappers act only on the agent's own steps. The demonstrations keep the file's rewards and "
    "observations, which `rlrun record` takes without those wrappers."
)


def native_lanes(config: Config) -> int:
    """How many lanes training asks of the task's own batched form; 1 for copies."""
    env = config["env"]
    return int(env["count"]) if env["count"] > 1 and env["vector"] == "auto" and has_batched_form(env) else 1


class Task:
    def __init__(self, config: Config, lanes: int = 1) -> None:
        self._config, self._lanes, env_id = config, lanes, config["env"]["id"]
        self.recipe = Recipe.of(config)
        self.made_in = Path.cwd()  # which the environment may change
        is_new = not config["settled"]  # stored runs go on
        self.env = self.scored_env = make_env(config["env"], training=False, lanes=lanes, check_limit=is_new)
        try:
            self.env = wrapped(self.scored_env, config["env"], "train_wrappers")
            self.adapter = Adapter.of(self.env, env_id, config["reward"].get("absorbing") is True)
            for problem in self._problems():
                raise BadInput(problem)
            needs_goals, with_demos = declarations(config)["buffer"].needs_goals, config["demos"]["path"] is not None
            self.goals = Goals(self.env, self.adapter, env_id, with_demos) if needs_goals else None
        except BadInput:
            self.close()
            raise
        self.stepper = Stepper(self.env, self.adapter, config["eval"]["success"])
        self._warnings: list[str] = []

    @property
    def warnings(self) -> list[str]:
        """What has been seen so far that bears on the run's numbers."""
        if loses_last_observations(self.env):
            self.warn(LOST_LAST)
        return self._warnings

    def warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.append(text)

    def open_envs(self) -> Envs:
        with chdir(self.made_in):
            if self._lanes > 1:
                return Native(self.recipe, self.adapter, cast(OneLane, self.env.unwrapped).simulator)
            return Copies(self.recipe, self.adapter, self.env)

    def close(self) -> None:
        close_env(self.env)

    def _problems(self) -> Iterator[str]:
        algo, env, adapter = self._config["algo"], self._config["env"], self.adapter
        kind = "discrete" if adapter.discrete else "continuous"
        if adapter.mixed and not declarations(self._config)["algo"].takes_mixed:
            yield (
                f"{env['id']}'s actions mix choices with continuous numbers ({self.env.action_space}), "
                f"and algo={algo['name']} learns only one kind at a time. Use algo=ppo, or bc."
            )
        if algo["actions"] not in (kind, "any"):
            others = "algo=dqn or ppo" if adapter.discrete else "algo=td3, sac, td7 or ppo"
            yield (
                f"algo={algo['name']} needs {algo['actions']} actions, but {env['id']} has "
                f"{kind} ones ({self.env.action_space}). Use {others}."
            )
        if env["normalize_obs"] == "bounds" and np.abs(adapter.observation_bounds()).max() >= np.finfo(np.float32).max:
            yield (
                f"env.normalize_obs=bounds needs bounded observations, unlike {env['id']}'s. "
                "Use env.normalize_obs=true."
            )
        if env["stagger"] and self._lanes > 1 and not resets_singly(self.env):
            yield "env.stagger needs env.vector=copies, or a simulator in autoreset_mode DISABLED. Or set it to 0."
        if _widths(Adapter.of(self.scored_env, env["id"], adapter.absorbing)) != _widths(adapter):
            yield (
                "env.train_wrappers changes the observation or action space, so the policy could not be "
                "evaluated. Move that wrapper to env.wrappers."
            )

    def load_demonstrations(self) -> Demonstrations | None:
        if self._config["demos"]["path"] is not None and self._config["env"]["train_wrappers"]:
            self.warn(_UNWRAPPED_DEMOS)
        with chdir(self.made_in):
            return demonstrations_of(self._config, self.adapter, time_limit(self.env))


def _widths(adapter: Adapter) -> object:
    return adapter.obs_dim, [leaf.planes for leaf in adapter.images], adapter.actions
