"""The training environments of a run, here or in a process each. Both give the same numbers."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from rl_runner.config.tree import Config
from rl_runner.envs.child import Proxy, in_child
from rl_runner.envs.make import close_env, make_env
from rl_runner.envs.spaces import Adapter
from rl_runner.envs.stepper import Stepper
from rl_runner.errors import RunFailed, StateIntact
from rl_runner.seeds import seed_startup

Outcome = tuple[np.ndarray, float, bool, bool, dict[str, Any], float | None]  # Gymnasium's five, and the success


class Copy:
    """A step is sent and received apart, so that copies in other processes can work at the same time."""

    def __init__(self, stepper: Stepper) -> None:
        self._stepper, self._action = stepper, None

    def reset(self, seed: int) -> np.ndarray:
        return self._stepper.reset(seed)[1]

    def step(self, action: Any) -> Outcome:
        return *self._stepper.step(action)[1:], self._stepper.success

    def send(self, action: Any) -> None:
        self._action = action

    def receive(self) -> Outcome:
        return self.step(self._action)


class _WithOwnGlobals(Copy):
    """If copies shared Python's and NumPy's global generators, none could be replayed alone."""

    def __init__(self, stepper: Stepper) -> None:
        super().__init__(stepper)
        self._globals: Any = random.getstate(), np.random.MT19937(0)

    def _swap(self) -> None:
        (python, numpy), self._globals = self._globals, (random.getstate(), np.random.mtrand.get_bit_generator())
        random.setstate(python)
        np.random.mtrand.set_bit_generator(numpy)

    def _aside(self, call: Any, argument: Any) -> Any:
        self._swap()
        try:
            return call(argument)
        finally:
            self._swap()

    def reset(self, seed: int) -> np.ndarray:
        return self._aside(super().reset, seed)

    def step(self, action: Any) -> Outcome:
        return self._aside(super().step, action)


class _InProcess(Copy):
    def __init__(self, proxy: Proxy, index: int, seconds: float) -> None:
        self._proxy, self._index, self._seconds = proxy, index, seconds
        proxy.seconds_to_close = min(proxy.seconds_to_close, seconds)

    def reset(self, seed: int) -> Any:
        self._proxy.tell("reset", seed)
        return self.receive()

    def send(self, action: Any) -> None:
        self._proxy.tell("step", action)

    def receive(self) -> Any:
        try:
            return self._proxy.answer(self._seconds)
        except RunFailed as error:
            raise StateIntact(f"in copy {self._index}, {error}") from error


@contextmanager
def _new_copy(config: Config, adapter: Adapter, lane: int) -> Iterator[Copy]:
    seed_startup(config, lane)
    env = make_env(config["env"], training=True)
    try:
        yield _kind(config)(Stepper(env, adapter, config["eval"]["success"]))
    finally:
        close_env(env)


def _kind(config: Config) -> type[Copy]:
    return Copy if config["env"]["count"] == 1 else _WithOwnGlobals


def open_copies(config: Config, first: Stepper, adapter: Adapter, stack: ExitStack) -> list[Copy]:
    """They last as long as `stack`."""
    options = config["env"]
    if options["parallel"]:
        proxies: list[Any] = [
            stack.enter_context(in_child(_new_copy, config, adapter, lane)) for lane in range(options["count"])
        ]
        return [_InProcess(proxy, index, options["timeout_seconds"]) for index, proxy in enumerate(proxies)]
    others = [stack.enter_context(_new_copy(config, adapter, lane)) for lane in range(1, options["count"])]
    return [_kind(config)(first), *others]
