"""Plays an environment at random, the same way each time, and leaves the global generators as they were."""

import inspect
import pickle
import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from rl_runner.envs.checks import success_of
from rl_runner.envs.layers import layers
from rl_runner.envs.recipe import ENTROPY, seed_every_global
from rl_runner.envs.spaces import Adapter
from rl_runner.envs.stepper import Stepper
from rl_runner.errors import EnvFault
from rl_runner.ground.seeds import preserved_globals

# Whole episodes until the fewest steps are taken, unless the most steps or the time run out first.
_FEWEST_STEPS, MOST_STEPS, SECONDS = 20, 200, 1.0


class Played(NamedTuple):
    obs: Any
    reward: float
    next_obs: Any
    info: dict[str, Any]
    ended: bool


def random_steps(stepper: Stepper, adapter: Adapter, to_the_end: bool = False, seed: int = 0) -> Iterator[Played]:
    """Random steps, the same each time. With `to_the_end` it stops by itself."""
    rng, deadline, ended = np.random.default_rng(0), time.monotonic() + SECONDS, True
    for step in range(1, MOST_STEPS + 1):
        if ended:
            _, obs = stepper.reset(seed + step)
        _, next_obs, reward, terminated, truncated, info = stepper.step(random_action(adapter, rng, obs))
        success_of(info)
        ended = terminated or truncated
        yield Played(obs, reward, next_obs, dict(info), ended)
        obs = next_obs
        if to_the_end and ((ended and step >= _FEWEST_STEPS) or (step > 2 and time.monotonic() > deadline)):
            return


def random_action(adapter: Adapter, rng: np.random.Generator, obs: np.ndarray) -> Any:
    return adapter.env_action(adapter.random_action(rng, obs))


def fault_within(env: gymnasium.Env) -> EnvFault | None:
    """An exception may come from a wrapper that chokes on what the layer inside it returns."""
    for layer in layers(env):
        try:
            inspect.signature(layer.reset).bind(seed=0, **({} if layer is env else {"options": None}))
        except (AttributeError, TypeError):
            return EnvFault(
                f"{type(layer).__name__}.reset() is not Gymnasium's, but perhaps the old gym API's. Define "
                "reset(self, *, seed=None, options=None), and return (observation, info)"
            )
        if getattr(type(layer), "step", gymnasium.Env.step) is gymnasium.Env.step:
            return EnvFault(f"{type(layer).__name__} has no step(self, action) method. Define one")
        try:
            adapter = Adapter.from_spaces(layer.observation_space, layer.action_space)
            for _ in random_steps(Stepper(layer, adapter, "last"), adapter, to_the_end=True):
                pass
        except EnvFault as fault:
            return fault
        except (Exception, SystemExit):
            continue
        break
    return None


@contextmanager
def seeded_globals() -> Iterator[Callable[[], bool]]:
    """Yields whether they have been drawn from, and leaves them as they were. Torch's counts if it is imported."""
    torch: Any = sys.modules.get("torch")

    def states() -> bytes:
        return pickle.dumps((random.getstate(), np.random.get_state(), torch and torch.get_rng_state().numpy()))

    with preserved_globals():
        seed_every_global(0)
        ENTROPY.seed(0)
        fresh = states()
        yield lambda: states() != fresh
