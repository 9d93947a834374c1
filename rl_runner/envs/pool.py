"""EnvPool's tasks as a vector environment that obeys its seeds."""

from __future__ import annotations

import os
import warnings
from importlib import import_module
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from rl_runner.envs.simulator import each_array, first_lane_seed
from rl_runner.envs.suites import is_from
from rl_runner.errors import EnvFault

_NO_LIMIT = 2**31 - 1
_LEAST_POSITIVE = np.finfo(np.float32).tiny, np.finfo(np.float64).tiny


def make_pool(task: str, lanes: int, num_threads: int = 1, **kwargs: Any) -> Pool:
    if kwargs.keys() & {"seed", "env_seed", "num_envs", "batch_size"}:
        raise TypeError("its seeds and size follow from the run's seed and env.count")
    envpool = import_module("envpool")
    draws_mujoco = "render_mode" in kwargs and "mujoco" in envpool.registration.registry.specs[task][0]
    if draws_mujoco and os.environ.get("MUJOCO_GL") != "egl":  # it would end the process
        raise TypeError("EnvPool draws it only with EGL. Install libegl1, and unset MUJOCO_GL")
    with warnings.catch_warnings(action="ignore"):  # that its bounds are rounded to float32
        pool = Pool(envpool.make_gymnasium(task, num_threads=num_threads, **kwargs), lanes)
    pool.metadata = pool.metadata | {"autoreset_mode": AutoresetMode.DISABLED}  # no user's wrapper relies on its own
    return pool


def obeying_seeds(env: Any) -> Any:
    """What the user's function made, with any pool inside it as a `Pool`."""
    if isinstance(env, VectorWrapper):
        env.env = obeying_seeds(env.env)
    return Pool(env, env.num_envs) if is_from(env, "envpool") else env


class Pool(VectorEnv):
    """EnvPool takes seeds only when a pool is made, so each seeded reset makes a new one like `pool`."""

    def __init__(self, pool: Any, lanes: int) -> None:
        if pool.config["max_num_players"] > 1:
            raise TypeError("it has several players, and rlrun trains one")
        self._pool, self.num_envs, self.metadata = pool, lanes, pool.metadata
        self.single_observation_space, self.single_action_space = pool.observation_space, pool.action_space
        each_array(_mend_bounds, self.single_observation_space)
        if isinstance(box := pool.action_space, spaces.Box) and box.dtype.kind == "i":  # which are choices, not amounts
            self.single_action_space = spaces.MultiDiscrete(box.high - box.low + 1, box.dtype.type, start=box.low)
        self._limit = pool.config["max_episode_steps"] or _NO_LIMIT  # BabyAI's 0 leaves it to the level
        self.spec = EnvSpec("envpool", max_episode_steps=self._limit if self._limit < _NO_LIMIT else None)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if options:  # it gives rows for those lanes alone
            obs, _ = self._pool.reset(np.flatnonzero(options["reset_mask"]).astype(np.int32))
            return each_array(lambda rows: rows[np.cumsum(options["reset_mask"]) - 1], obs), {}
        if seed is not None:
            kind, spec = type(self._pool), self._pool.spec
            size = {"num_envs": self.num_envs, "batch_size": self.num_envs}
            drawing = {name: value for name, value in vars(self._pool).items() if name.startswith("_render")}
            self._pool = None  # two might not fit in memory
            self._pool = kind(type(spec)(spec.config._replace(seed=first_lane_seed(seed), env_seed=[], **size)))
            vars(self._pool).update(drawing)
            self._pool._gym_observation_space = self.single_observation_space  # or it warns again
        return self._pool.reset()

    def step(self, actions: np.ndarray) -> Any:
        obs, reward, terminated, truncated, info = self._pool.step(actions)
        if ((cut := info["elapsed_step"] >= self._limit) > (terminated | truncated)).any():
            raise EnvFault(f"EnvPool does not end this task at {self._limit} steps, so env.max_episode_steps cannot")
        # Some pay for the step that only resets, and some call their time limit a termination.
        return obs, np.where(info["elapsed_step"], reward, 0), terminated > cut, truncated | cut, info

    def render(self) -> Any:
        return self._pool.render()

    def close_extras(self, **_: Any) -> None:
        self._pool = None  # which ends its threads


def _mend_bounds(space: Any) -> None:
    """EnvPool writes an unbounded array's lower bound as the least positive number."""
    if isinstance(space, spaces.Box) and np.isin(space.low, _LEAST_POSITIVE).all():
        spaces.Box.__init__(space, -np.inf, np.inf, space.shape, space.low.dtype.type)
