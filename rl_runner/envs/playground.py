"""MuJoCo Playground's tasks as a vector environment.

Its own wrappers start all of a lane's episodes from one state, and lose their last observations. None is used here.
"""

import json
from functools import cache
from typing import Any

import jax
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv
from mujoco_playground import registry

from rl_runner.config.tree import flatten


@cache
def _compiled(task: str, overrides: str) -> tuple[Any, ...]:
    """Shared by all instances, since compiling takes far longer than an evaluation."""
    game = registry.load(task, config_overrides=json.loads(overrides))
    return game, game.observation_size, jax.jit(jax.vmap(game.reset)), jax.jit(jax.vmap(game.step))


@jax.jit
@jax.vmap
def _either(restarts: Any, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda fresh, kept: jax.numpy.where(restarts, fresh, kept), new, old)


class Playground(VectorEnv):
    metadata = {"autoreset_mode": AutoresetMode.DISABLED, "render_modes": ["rgb_array"]}

    def __init__(
        self, task: str, lanes: int, max_episode_steps: int = 0, render_mode: str | None = None, **overrides: Any
    ) -> None:
        game, size, reset, step = _compiled(task, json.dumps({"impl": "jax"} | flatten(overrides)))
        # In a dict, where a checkpoint does not look: the game and its state refuse to be written to.
        self._jax: dict[str, Any] = {"game": game, "reset": reset, "step": step}
        self.num_envs, self._ages, self._repeat = lanes, np.zeros(lanes, int), game._config.action_repeat
        self._limit = max_episode_steps or game._config.episode_length // self._repeat
        self.spec = EnvSpec("playground", max_episode_steps=self._limit)
        self.single_action_space = spaces.Box(-1, 1, (game.action_size,))
        self.single_observation_space = (
            spaces.Box(-np.inf, np.inf, (size,))
            if isinstance(size, int)
            else spaces.Dict({key: spaces.Box(-np.inf, np.inf, shape) for key, shape in size.items()})
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        fresh = self._jax["reset"](self.np_random.integers(2**32, size=(self.num_envs, 2), dtype=np.uint32))
        self._jax["state"] = _either(options["reset_mask"], fresh, self._jax["state"]) if options else fresh
        self._ages[options["reset_mask"] if options else slice(None)] = 0
        return self._jax["state"].obs, {}

    def step(self, actions: np.ndarray) -> Any:
        rewards = []
        for _ in range(self._repeat):
            self._jax["state"] = state = self._jax["step"](self._jax["state"], actions)
            rewards.append(state.reward)
        self._ages += 1
        return state.obs, np.sum(rewards, 0), state.done, self._ages >= self._limit, jax.device_get(state.metrics)

    def render(self) -> Any:
        return self._jax["game"].render([jax.tree.map(lambda array: array[0], self._jax["state"])])
