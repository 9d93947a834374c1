"""What an environment carries from one episode to the next, such as a curriculum's level."""

import copy
import pickle
import random
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import SyncVectorEnv

from rl_runner.envs.levels import layers_outward, level_of, set_level
from rl_runner.envs.views import view_of, views_among
from rl_runner.ground.seeds import derive_seed, reseed, seed_globals

# Their tasks begin each episode from its seed alone, and their objects are no part of a task's own state.
_LIBRARIES = {"gymnasium", "rl_runner", "ale_py", "minatar", "minigrid", "shimmy", "dm_control", "highway_env"}
_LIBRARIES |= {"gymnasium_robotics", "numpy", "torch", "jax", "mujoco", "pygame", "pandas", "matplotlib"}
_LIBRARIES |= sys.stdlib_module_names - {"types"}
_WITH_STATISTICS = ("NormalizeReward", "NormalizeObservation", "RunningMeanStd")
_MOST_ITEMS = 100_000  # in an attribute that is copied at each episode's start; a larger one is taken for data
_GENERATOR, _MEMBER = "<generator>", "<member of an enum>"
_TRIES = 10  # so that no value that a reset draws passes for one that it counts on from
_MOST_HELPERS = 200  # of a collection's items, in which generators are looked for
_DEPTH = 2  # of objects within the environment


def _is_tasks_own(value: Any) -> bool:
    kind = type(value)
    foreign = kind.__module__.partition(".")[0] in _LIBRARIES and kind.__name__ not in _WITH_STATISTICS
    return hasattr(value, "__dict__") and not foreign


def users_layers(env: Any) -> list[Any]:
    return list(_owners_in(env, whole=False).values())


def _is_plain(value: Any, most: float) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf" and value.size <= most
    if type(value).__name__ == "Tensor":
        return bool(value.numel() <= most)
    if isinstance(value, list | tuple | deque | set | dict):
        items = value.items() if isinstance(value, dict) else value
        return len(value) <= most and all(_is_plain(item, most) for item in items)
    return value is None or type(value) in (bool, int, float, str)


def generator_state(value: Any) -> dict[str, Any] | None:
    """With its kind, since it may have to be made again: many are made at the first reset."""
    if isinstance(value, np.random.Generator):
        return {_GENERATOR: "numpy", "state": value.bit_generator.state}
    if isinstance(value, random.Random):
        return {_GENERATOR: "python", "state": value.getstate()}
    if type(value).__name__ in ("RandomState", "Generator") and hasattr(value, "get_state"):
        state = value.get_state()  # as an array, since a tensor's pickle holds its address
        return {_GENERATOR: type(value).__name__, "state": state.numpy() if hasattr(state, "numpy") else state}
    return None


def _generator_at(saved: dict[str, Any], current: Any) -> Any:
    kind, state = saved[_GENERATOR], saved["state"]
    generator = current if (generator_state(current) or {}).get(_GENERATOR) == kind else None
    if kind == "numpy":
        generator = generator or np.random.Generator(getattr(np.random, state["bit_generator"])())
        generator.bit_generator.state = state
    elif kind == "python":
        (generator := generator or random.Random()).setstate(state)
    elif kind == "RandomState":
        (generator := generator or np.random.RandomState()).set_state(state)
    else:
        torch = sys.modules["torch"]
        (generator := generator or torch.Generator()).set_state(torch.as_tensor(state))
    return generator


class _Place(NamedTuple):
    owner: Any
    name: str
    value: Any
    content: bytes | None  # None for an object, whose attributes are places of their own


def _content(value: Any) -> bytes:
    return pickle.dumps({_MEMBER: value.name} if isinstance(value, Enum) else generator_state(value) or value)


def _owners_in(env: Any, whole: bool) -> dict[str, Any]:
    """Its layers by path: the user's, or with `whole` all."""
    owners = {str(n): layer for n, layer in enumerate(layers_outward(env))}
    for n, layer in list(owners.items()):  # Gymnasium's vector of ordinary environments
        for lane, inner in enumerate(layer.envs if isinstance(layer, SyncVectorEnv) else ()):
            owners |= {f"{n}/{lane}/{depth}": one for depth, one in enumerate(layers_outward(inner))}
    return {path: layer for path, layer in owners.items() if whole or _is_tasks_own(layer)}


class Carried:
    """Plain attributes and generators, where they are no longer as they were built, and any `state_dict()`.

    What was changed in place is restored in place, for any views of it. What was replaced is replaced, since the old
    value may be a row of the user's table. With `whole` it is a simulator's state in mid-episode, so a library's
    attributes count too, of any size.
    """

    def __init__(self, env: Any, whole: bool = False) -> None:
        self._env, self._most = env, np.inf if whole else _MOST_ITEMS
        self._owners = _owners_in(env, whole)
        self._built = self._places(self._owners)
        self._has_state = bool(self._owners or level_of(env))

    def _places(self, owners: dict[str, Any], depth: int = _DEPTH) -> dict[str, _Place]:
        found = {}
        for above, owner in owners.items():
            for name, value in list(vars(owner).items()):
                path = f"{above}.{name}"
                if isinstance(value, Enum) or generator_state(value) or _is_plain(value, self._most):
                    found[path] = _Place(owner, name, value, _content(value))
                elif depth and name != "env" and _is_tasks_own(value):
                    found |= {path: _Place(owner, name, value, None), **self._places({path: value}, depth - 1)}
        return found

    def snapshot(self) -> Any:
        if not self._has_state:
            return None
        changes, first_paths = dict[str, tuple[str, Any]](), dict[int, str]()
        places = self._places(self._owners)
        for path, (owner, _, value, content) in places.items():
            built, first = self._built.get(path), first_paths.setdefault(id(value), path)
            if built and built.owner is owner and built.value is value:
                changes |= {path: ("changed", pickle.loads(content))} if content and content != built.content else {}
            elif first != path and not (value is None or np.isscalar(value)):
                changes[path] = "same as", first
            else:
                changes[path] = ("new", pickle.loads(content)) if content else ("object", type(value).__name__)
        replaced = {path for path, (how, _) in changes.items() if how != "changed"}
        values = {path: places[path].value for path in sorted(places, key=replaced.__contains__)}
        for path, view in views_among(values).items():
            if path in replaced:
                del changes[path]  # so that it comes after what it looks at
                changes[path] = "view", view
        return changes, level_of(self._env)

    def restore(self, snapshot: Any) -> None:
        if snapshot is None:
            return
        set_level(self._env, snapshot[1])
        _put_back(self._built.values())
        found = self._owners | {path: place.value for path, place in self._built.items()}
        for path, (how, saved) in copy.deepcopy(snapshot[0]).items():
            above, _, name = path.rpartition(".")
            if not hasattr(owner := found.get(above), "__dict__"):
                continue
            current = vars(owner).get(name)
            if how == "changed":
                _overwrite(current, saved)
            elif how == "view" and found.get(saved[0]) is not None:
                vars(owner)[name] = view_of(found[saved[0]], *saved[1:])
            elif how == "view" or (how == "object" and type(current).__name__ != saved):
                found[path] = None  # there is none to copy yet, so the next reset must make it
            else:
                made = copy.copy(current) if how == "object" else _like(current, saved)
                found[path] = vars(owner)[name] = found.get(saved) if how == "same as" else made

    def reset_keeping(self, reset: Callable[..., Any], seed: int) -> Any:
        """For one that clears its state when it is given a seed: only its generators keep what the seed did."""
        before = self._places(self._owners).values()
        reset(seed=seed)
        _put_back(place for place in before if not generator_state(vars(place.owner).get(place.name)))
        return reset()

    def clears_on_seed(self, deadline: float) -> bool:
        """Whether a plain reset goes on from some number, which any seed sets to one and the same value."""
        before = self._places(self._owners).values()

        def after_reset(place: _Place, added: int, seed: int | None) -> Any:
            try:
                vars(place.owner)[place.name] = place.value + added
                seed_globals(seed or 0)
                self._env.reset(seed=seed)
                return float(vars(place.owner)[place.name])
            except Exception:  # it may take no such value
                return np.nan
            finally:
                _put_back(before)

        def goes_on(place: _Place) -> bool:
            first, again, shifted = (after_reset(place, added, None) for added in (0, 0, 1))
            return first == again and abs(shifted - first) > 0

        return any(
            after_reset(place, 1, 1) == after_reset(place, 2, 2) and all(goes_on(place) for _ in range(_TRIES))
            for place in before
            if (type(place.value) in (int, float) or isinstance(place.value, np.number)) and time.monotonic() < deadline
        )


def generators_in(env: Any) -> list[Any]:
    """Those that a user's environment holds, also in a list of helpers, or within Gymnasium's vector."""
    owners = _owners_in(env, whole=isinstance(layers_outward(env)[0], SyncVectorEnv)).values()
    held = (value for owner in owners for value in vars(owner).values())
    return list({id(one): one for value in held for one in _generators_within(value, _DEPTH)}.values())


def _generators_within(value: Any, depth: int) -> Iterator[Any]:
    if generator_state(value):
        yield value
    elif isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        for item in islice(items, _MOST_HELPERS if depth else 0):
            yield from _generators_within(item, depth - 1)
    elif depth and _is_tasks_own(value):
        for item in vars(value).values():
            yield from _generators_within(item, depth - 1)


def generators_to_seed(env: Any) -> list[Any]:
    if generators_in(env):
        env.reset(seed=0)  # what it draws only the first time, such as a maze, must not depend on the episode
    return generators_in(env)


def seed_each(generators: list[Any], seed: int) -> None:
    for index, generator in enumerate(generators):
        reseed(generator, derive_seed(seed, "generator", index))


def _put_back(places: Iterable[_Place]) -> None:
    for owner, name, value, content in places:
        vars(owner)[name] = value  # which a frozen object allows too
        if content and content != _content(value):
            _overwrite(value, pickle.loads(content))


def _overwrite(current: Any, saved: Any) -> None:
    if generator_state(current):
        _generator_at(saved, current)
    elif isinstance(current, list | deque | set | dict):
        current.clear()
        (current.extend if isinstance(current, list | deque) else current.update)(saved)
    elif isinstance(current, tuple):
        for part, saved_part in zip(current, saved, strict=True):
            _overwrite(part, saved_part)
    elif hasattr(current, "__setitem__"):
        (current.detach() if hasattr(current, "detach") else current)[...] = saved


def _like(current: Any, saved: Any) -> Any:
    if isinstance(saved, dict) and _GENERATOR in saved:
        return _generator_at(saved, None)
    if isinstance(saved, dict) and _MEMBER in saved:
        return type(current)[saved[_MEMBER]] if isinstance(current, Enum) else current
    if isinstance(current, deque):
        return deque(saved, current.maxlen)
    return saved.to(current.device) if hasattr(current, "detach") and hasattr(saved, "to") else saved
