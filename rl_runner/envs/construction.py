"""What holds while the constructors of an environment and its wrappers run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial, partialmethod
from typing import Any

from gymnasium.vector import AsyncVectorEnv


@contextmanager
def under_construction() -> Iterator[None]:
    """The environments in an `AsyncVectorEnv` can be reached only as it is made."""
    vector: Any = AsyncVectorEnv
    start, vector.__init__ = vector.__init__, partialmethod(_start_workers, vector.__init__)
    try:
        yield
    finally:
        vector.__init__ = start


def _start_workers(vector: Any, start: Callable[..., None], env_fns: Any, *args: Any, **kwargs: Any) -> None:
    start(vector, [partial(_keeping_last_steps, make) for make in env_fns], *args, **kwargs)


def _keeping_last_steps(make: Callable[[], Any]) -> Any:
    env = make()
    env.step = partial(_step, env.step)  # a wrapper would catch the attributes that `set_attr` adds
    return env


def _step(step: Callable[[Any], Any], action: Any) -> Any:
    """A same-step worker resets before it sends the last step, and so overwrites what the environment reuses."""
    result = step(action)
    return deepcopy(result) if any(result[2:4]) else result
