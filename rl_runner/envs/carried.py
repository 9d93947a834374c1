"""What an environment carries from one episode to the next, such as a curriculum's level."""

from __future__ import annotations

import copy
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

# Their tasks begin each episode from its seed alone, and their objects are no part of a task's own state.
_LIBRARIES = {"gymnasium", "rl_runner", "ale_py", "minatar", "minigrid", "shimmy", "dm_control", "highway_env"}
_LIBRARIES |= {"gymnasium_robotics", "numpy", "torch", "jax", "mujoco", "pygame", "pandas", "matplotlib"}
_LIBRARIES |= sys.stdlib_module_names - {"types"}
_WITH_STATISTICS = ("NormalizeReward", "NormalizeObservation", "RunningMeanStd")
_MOST_ITEMS = 100_000  # in an attribute that is copied at each episode's start; a larger one is taken for data
_GENERATOR = "<generator>"
_DEPTH = 2  # of objects within the environment


def _layers(env: Any) -> list[Any]:
    """From the inside out."""
    return [*_layers(env.env), env] if hasattr(vars(env).get("env"), "step") else [env]


def _is_tasks_own(value: Any) -> bool:
    kind = type(value)
    foreign = kind.__module__.partition(".")[0] in _LIBRARIES and kind.__name__ not in _WITH_STATISTICS
    return hasattr(value, "__dict__") and not foreign


def _is_plain(value: Any, most: float) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf" and value.size <= most
    if type(value).__name__ == "Tensor":
        return bool(value.numel() <= most)
    if isinstance(value, list | tuple | deque | set | dict):
        items = value.items() if isinstance(value, dict) else value
        return len(value) <= most and all(_is_plain(item, most) for item in items)
    return value is None or type(value) in (bool, int, float, str)


def _generator_state(value: Any) -> dict[str, Any] | None:
    """With its kind, since it may have to be made again: many are made at the first reset."""
    if isinstance(value, np.random.Generator):
        return {_GENERATOR: "numpy", "state": value.bit_generator.state}
    if isinstance(value, random.Random):
        return {_GENERATOR: "python", "state": value.getstate()}
    if type(value).__name__ in ("RandomState", "Generator") and hasattr(value, "get_state"):
        return {_GENERATOR: type(value).__name__, "state": value.get_state()}
    return None


def _generator_at(saved: dict[str, Any], current: Any) -> Any:
    kind, state = saved[_GENERATOR], saved["state"]
    generator = current if (_generator_state(current) or {}).get(_GENERATOR) == kind else None
    if kind == "numpy":
        generator = generator or np.random.Generator(getattr(np.random, state["bit_generator"])())
        generator.bit_generator.state = state
    elif kind == "python":
        (generator := generator or random.Random()).setstate(state)
    else:
        make = np.random.RandomState if kind == "RandomState" else sys.modules["torch"].Generator
        (generator := generator or make()).set_state(state)
    return generator


def level_of(env: Any) -> dict[int, Any]:
    """The `state_dict()` of each layer that has one."""
    layers = enumerate(_layers(env))
    return {depth: copy.deepcopy(layer.state_dict()) for depth, layer in layers if hasattr(type(layer), "state_dict")}


def set_level(env: Any, level: dict[int, Any]) -> None:
    for depth, layer in enumerate(_layers(env)):
        if depth in level:
            layer.load_state_dict(copy.deepcopy(level[depth]))


class Carried:
    """Plain attributes and generators, where they are no longer as they were built, and any `state_dict()`.

    With `whole` it is a simulator's state in mid-episode, so a library's attributes count too, of any size.
    """

    def __init__(self, env: Any, whole: bool = False) -> None:
        self._env, self._most = env, np.inf if whole else _MOST_ITEMS
        self._owners = {str(n): layer for n, layer in enumerate(_layers(env)) if whole or _is_tasks_own(layer)}
        self._built = self._read()

    def _places(self, owners: dict[str, Any], depth: int = _DEPTH) -> Iterator[tuple[str, Any, str, Any]]:
        for path, owner in owners.items():
            for name, value in list(vars(owner).items()):
                if _generator_state(value) or _is_plain(value, self._most):
                    yield f"{path}.{name}", owner, name, value
                elif depth and name != "env" and _is_tasks_own(value):
                    yield from self._places({f"{path}.{name}": value}, depth - 1)

    def _read(self, generators: bool = True) -> dict[str, bytes]:
        found = ((path, value, _generator_state(value)) for path, _, _, value in self._places(self._owners))
        return {path: pickle.dumps(rng or value) for path, value, rng in found if generators or not rng}

    def snapshot(self) -> Any:
        if not self._owners:
            return None
        changed = {path: pickle.loads(now) for path, now in self._read().items() if now != self._built.get(path)}
        return changed, level_of(self._env)

    def restore(self, snapshot: Any) -> None:
        if snapshot is not None:
            set_level(self._env, snapshot[1])
            self._write({path: pickle.loads(built) for path, built in self._built.items()} | copy.deepcopy(snapshot[0]))

    def _write(self, values: dict[str, Any]) -> None:
        written = set()
        for path, value in values.items():
            layer, *parents, name = path.split(".")
            owner = self._owners[layer]
            for parent in parents:
                owner = getattr(owner, parent, None)
            current: Any = getattr(owner, "__dict__", {}).get(name)
            if isinstance(value, dict) and _GENERATOR in value:
                value = _generator_at(value, current)
            if value is None and _generator_state(current):  # as it was before its first use
                continue
            if _is_like(current, value) and id(current) not in written:  # in place, for any views of it
                current[...] = value
                written.add(id(current))
            elif owner is not None:
                if isinstance(current, deque):
                    value = deque(value, current.maxlen)
                elif hasattr(current, "detach") and hasattr(value, "to"):
                    value = value.to(current.device)
                vars(owner)[name] = value  # which a frozen object allows too

    def reset_keeping(self, reset: Callable[..., Any], seed: int) -> Any:
        """For one that clears its state when it is given a seed: only its generators keep what the seed did."""
        before = self._read(generators=False)
        reset(seed=seed)
        self._write({path: pickle.loads(value) for path, value in before.items()})
        return reset()

    def clears_on_seed(self, out_of_time: Callable[[], bool]) -> bool:
        """Whether some number outlasts a plain reset, while any seed sets it to one and the same value."""
        before = self.snapshot()
        for _, owner, name, value in list(self._places(self._owners)):
            after = []
            for seed in (1, 2, None) if type(value) in (int, float) and not out_of_time() else ():
                with suppress(Exception):  # it may take no such value
                    setattr(owner, name, value + 1)
                    self._env.reset(seed=seed)
                    after.append(repr(getattr(owner, name)))
                self.restore(before)
            if len(after) == 3 and after[0] == after[1] != after[2] == repr(value + 1):
                return True
        return False


def _is_like(current: Any, value: Any) -> bool:
    is_array = type(current).__name__ == "Tensor" or (isinstance(current, np.ndarray) and current.flags.writeable)
    return is_array and type(current) is type(value) and (current.shape, current.dtype) == (value.shape, value.dtype)
