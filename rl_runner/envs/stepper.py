"""Seeds and steps an environment, and checks what it returns. Training and evaluation both go through here."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from rl_runner.config.tree import Config
from rl_runner.envs.checks import fault_in, require_finite, success_of
from rl_runner.envs.child import in_child
from rl_runner.envs.make import INSTABILITIES, layers, opened_env, time_limit
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import EnvFault
from rl_runner.seeds import seed_globals, seed_startup

_STRIDE = 0x9E3779B97F4A7C15F39CC0605CEDC835  # NumPy's own distance between two streams of PCG64


class Stepper:
    def __init__(self, env: gymnasium.Env, adapter: Adapter, success: str, name: str = "the environment") -> None:
        self.env, self._adapter, self._name, self._any_step = env, adapter, name, success == "any"
        self.success: float | None = None  # of the episode, once it has ended
        self._floats = slice(max((leaf.columns.stop for leaf in adapter.leaves if not leaf.in_bytes), default=0))
        # Space.seed makes a generator for each array, which would slow short episodes. These share one.
        self._spaces, self._bits = _sampling_spaces(env), np.random.PCG64(0)
        self._origin, self._generator = self._bits.state, np.random.Generator(self._bits)

    def reset(self, seed: int) -> tuple[Any, np.ndarray]:
        """The observation, raw and flat."""
        seed_globals(seed)
        self._bits.state = self._origin
        self._bits.advance(seed * _STRIDE % 2**128)
        for space in self._spaces:
            space._np_random = self._generator
        self.success = None
        INSTABILITIES.clear()
        result = self.env.reset(seed=seed)
        try:
            raw, _ = result if isinstance(result, tuple | list) else ()
            obs = self._adapter.observation(raw)
            require_finite(obs[self._floats], f"{self._name}'s observation")
            return raw, obs
        except Exception:
            self._refuse(result, "reset")
            raise

    def step(self, action: Any) -> tuple[Any, np.ndarray, float, bool, bool, dict[str, Any]]:
        """Gymnasium's five values, with the flat observation after the raw one."""
        result: Any = self.env.step(action)
        if INSTABILITIES:  # MuJoCo has put the robot back at its start, in mid-step
            raise EnvFault(
                f"{self._name}'s simulation went unstable, so its steps are not physical. MuJoCo: "
                f"{INSTABILITIES.pop()} Lower the model's timestep or gains, or the action bounds"
            )
        try:
            raw, reward, terminated, truncated, info = result
            reward = float(reward if isinstance(reward, float) else np.asarray(reward).item())
            obs = self._adapter.observation(raw)
            if not math.isfinite(sum(obs[self._floats].tolist(), reward)):  # one quick test for both
                require_finite(reward, f"{self._name}'s reward")
                require_finite(obs, f"{self._name}'s observation")
            terminated, truncated, _ = bool(terminated), bool(truncated), info.get
        except Exception:
            self._refuse(result, "step")
            raise
        if terminated or truncated or self._any_step:
            self._judge(info)
        return raw, obs, reward, terminated, truncated, info

    def _judge(self, info: dict[str, Any]) -> None:
        if (success := success_of(info)) is not None:
            self.success = max(success, self.success or 0.0)

    def _refuse(self, result: Any, method: str) -> None:
        if fault := fault_in(result, method, self._adapter):
            raise EnvFault(f"{self._name}'s {method}() returned {fault}") from None

    @contextmanager
    def spaces_left_alone(self) -> Iterator[None]:
        """Spaces that are class attributes are shared with every other instance."""
        generators = [space._np_random for space in self._spaces]
        for space in self._spaces:
            space._np_random = None
        try:
            yield
        finally:
            for space, generator in zip(self._spaces, generators, strict=True):
                space._np_random = generator


def _sampling_spaces(env: gymnasium.Env) -> list[Any]:
    """Every space that the environment or a wrapper holds, such as one that goals are drawn from."""
    owners = [owner for layer in layers(env) for owner in (layer, *type(layer).__mro__)]
    waiting, found = [value for owner in owners for value in getattr(owner, "__dict__", {}).values()], {}
    while waiting:
        if isinstance(space := waiting.pop(), spaces.Space) and hasattr(space, "_np_random"):
            found[id(space)] = space
            waiting += space.values() if isinstance(space, spaces.Dict) else getattr(space, "spaces", ())
    return list(found.values())


def cut_episode(config: Config) -> str:
    steps = config["eval"]["max_steps"]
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


class Player:
    """Evaluation's episodes, which always end. Without `raw`, steps hold only what can go to another process."""

    def __init__(self, env: gymnasium.Env, adapter: Adapter, config: Config, raw: bool = True) -> None:
        self._stepper = Stepper(env, adapter, config["eval"]["success"], "the evaluation environment")
        self._limit, self._length = None if time_limit(env) else config["eval"]["max_steps"], 0
        self._env, self._adapter, self._epsilon = env if raw else None, adapter, config["eval"]["epsilon"]

    def begin(self, seed: int) -> Step:
        self._length = 0
        self._rng = np.random.default_rng([seed, 1])  # apart from the environment's own stream
        raw, self._obs = self._stepper.reset(seed)
        return Step(self._env, None if self._env is None else raw, self._obs)

    def act(self, action: Any) -> Step:
        self._length += 1
        if self._epsilon and self._rng.random() < self._epsilon:
            action = self._adapter.env_action(self._adapter.random_action(self._rng, self._obs))
        raw, self._obs, reward, terminated, truncated, info = self._stepper.step(action)
        now, cut = success_of(info), self._length == self._limit and not (terminated or truncated)
        success = now if self._stepper.success is None else self._stepper.success
        raw = None if self._env is None else raw
        return Step(self._env, raw, self._obs, action, reward, terminated, truncated or cut, success, cut)


@contextmanager
def new_player(config: Config, adapter: Adapter, render_mode: str | None = None, raw: bool = True) -> Iterator[Player]:
    """On an environment of its own."""
    seed_startup(config, "evaluation")
    with opened_env(config["env"], training=False, render_mode=render_mode) as env:
        yield Player(env, adapter, config, raw)


def copy_for_evaluation(config: Config, adapter: Adapter) -> AbstractContextManager[Player]:
    if config["eval"]["on"] == "process":
        return in_child(new_player, config, adapter, None, False)
    return new_player(config, adapter)
