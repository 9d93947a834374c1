"""A config's training environment, checked against the parts that are to learn from it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from rl_runner.config.declarations import declarations
from rl_runner.config.tree import Config
from rl_runner.envs.goals import Goals
from rl_runner.envs.make import make_env, time_limit
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput

if TYPE_CHECKING:
    from rl_runner.demos.demonstrations import Demonstrations


def demos_seed_replay(config: Config) -> bool:
    """Otherwise they are the reward source's, which tells them from replay."""
    return not declarations(config)["reward"].replaces_reward


class Task:
    def __init__(self, config: Config) -> None:
        self._config, env_id = config, config["env"]["id"]
        self.env = make_env(config["env"], training=True)
        absorbing = config["reward"].get("absorbing") is True
        self.adapter = Adapter.from_spaces(self.env.observation_space, self.env.action_space, absorbing)
        self._check_actions()
        self._check_bounds()
        self.goals = Goals(self.env, self.adapter, env_id) if declarations(config)["buffer"].needs_goals else None

    def _check_actions(self) -> None:
        algo, kind = self._config["algo"], "discrete" if self.adapter.discrete else "continuous"
        if algo["actions"] != kind:
            others = "algo=dqn" if self.adapter.discrete else "algo=td3, sac, ddpg or td7"
            raise BadInput(
                f"algo={algo['name']} needs {algo['actions']} actions, but {self._config['env']['id']} has "
                f"{kind} ones ({self.env.action_space}). Use {others}."
            )

    def _check_bounds(self) -> None:
        largest = np.abs(self.adapter.observation_bounds()).max()
        if self._config["env"]["normalize_obs"] == "bounds" and largest >= np.finfo(np.float32).max:
            raise BadInput(
                f"env.normalize_obs=bounds needs bounded observations, unlike {self._config['env']['id']}'s. "
                "Use env.normalize_obs=true."
            )

    def load_demonstrations(self) -> Demonstrations | None:
        options = self._config["demos"]
        if options["path"] is None:
            return None
        from rl_runner.demos.load import load_demonstrations  # most runs need not wait for h5py

        demos = load_demonstrations(
            options["path"],
            self.adapter,
            time_limit(self.env),
            episodes=options["episodes"],
            allow_pickle=options["allow_pickle"],
            need_rewards=demos_seed_replay(self._config),
        )
        if options["sha256"] not in (None, demos.sha256):
            raise BadInput(
                f"{options['path']} no longer holds what this run learned from (demos.sha256 differs). "
                "Restore the file, or start a new run with it."
            )
        return demos
