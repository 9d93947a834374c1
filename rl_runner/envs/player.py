"""Evaluation's environments, whose episodes always end."""

import copy
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from rl_runner.envs.checks import success_of
from rl_runner.envs.child import in_child
from rl_runner.envs.layers import time_limit
from rl_runner.envs.levels import Level, level_of, set_level
from rl_runner.envs.make import opened_env
from rl_runner.envs.recipe import Recipe, seed_every_global
from rl_runner.envs.spaces import Adapter
from rl_runner.envs.stepper import stepper_for


def cut_episode(steps: int) -> str:
    return (
        f"An episode was still going at eval.max_steps={steps}, so its return is not known. Give the task a time limit "
        f"with env.max_episode_steps=N, or raise eval.max_steps; or score the first {steps} steps, with eval.cut=scored"
    )


class Step(NamedTuple):
    """Raw values are valid only until the environment's next step."""

    env: Any
    observation: Any
    flat: np.ndarray
    action: Any = None  # None at a reset
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    success: float | None = None
    cut: bool = False  # truncated by `eval.max_steps`, not by the task
    episode: int = 0


class Player:
    """Evaluation's episodes, which always end. Without `raw`, steps hold only what can go to another process."""

    def __init__(self, env: gymnasium.Env, adapter: Adapter, recipe: Recipe, raw: bool = True, among: int = 1) -> None:
        self._stepper = stepper_for(env, adapter, recipe, among, training=False)
        self._limit, self._length = None if time_limit(env) else recipe.evaluation["max_steps"], 0
        self._env, self._as_built = env if raw else None, level_of(env)

    def begin(self, seed: int, episode: int = 0, level: Level | None = None, lanes: int = 1) -> Step:
        set_level(self._stepper.env, self._as_built if level is None else level, lanes)
        self._length, self._episode = 0, episode
        seed_every_global(seed)
        raw, obs = self._stepper.reset(seed)
        return Step(self._env, None if self._env is None else raw, obs, episode=episode)

    def act(self, action: Any) -> Step:
        self._length += 1
        raw, obs, reward, terminated, truncated, info = self._stepper.step(copy.deepcopy(action))  # which it may change
        now, cut = success_of(info), self._length == self._limit and not (terminated or truncated)
        success = now if self._stepper.success is None else self._stepper.success
        raw = None if self._env is None else raw
        return Step(self._env, raw, obs, action, reward, terminated, truncated or cut, success, cut, self._episode)


@contextmanager
def new_player(
    recipe: Recipe, adapter: Adapter, render_mode: str | None = None, raw: bool = True, among: int = 1
) -> Iterator[Player]:
    """On an environment of its own."""
    recipe.seed_startup("evaluation")
    with opened_env(recipe.env, training=False, render_mode=render_mode) as env:
        yield Player(env, adapter, recipe, raw, among)


@contextmanager
def players_for_evaluation(recipe: Recipe, adapter: Adapter, count: int = 1) -> Iterator[list[Player]]:
    with ExitStack() as stack:
        if recipe.evaluation["on"] == "process":
            yield [stack.enter_context(in_child(new_player, recipe, adapter, None, False))]
        else:
            players, folder = [], Path.cwd()
            for _ in range(count):
                os.chdir(folder)  # which a constructor may have left
                players.append(stack.enter_context(new_player(recipe, adapter, among=count)))
            yield players
