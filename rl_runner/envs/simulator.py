"""A `gymnasium.vector.VectorEnv`, whichever way it resets, as arrays that are the caller's to keep."""

import sys
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import partial, reduce
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from rl_runner.ground.seeds import derive_seed

_LAST_OBSERVATION = ("final_obs", "final_observation")


def is_batched(env: Any) -> bool:
    return hasattr(env, "single_observation_space") and hasattr(env, "num_envs")


def owner_of(env: Any, name: str) -> Any:
    """The outermost of a batch's layers that has this attribute, or else the innermost."""
    if hasattr(env, name):
        return env
    return owner_of(env.env, name) if isinstance(env, VectorWrapper) else getattr(env, "unwrapped", env)


def attribute_of(env: Any, name: str) -> Any:
    """Its own or, in one of Gymnasium's vectors of ordinary environments, the first one's. Otherwise None."""
    if isinstance(env, SyncVectorEnv | AsyncVectorEnv) and all(env.call("has_wrapper_attr", name)):
        return env.call("get_wrapper_attr", name)[0]
    return getattr(env, name, None)


def call_each(vector: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    """Calls a method in all of such a vector's environments, and gives the first one's result."""
    return vector.call(name, *args, **kwargs)[0]


def first_lane_seed(seed: int) -> int:
    """For a simulator that gives lane i this plus i, in 31 bits. Adjacent seeds would otherwise share their lanes."""
    return derive_seed(seed, "lanes") % (2**31 - 2**24)


def each_array(change: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Through Dicts and Tuples."""
    if hasattr(first, "keys"):
        return {key: each_array(change, first[key], *(other[key] for other in others)) for key in first.keys()}  # noqa: SIM118
    if isinstance(first, tuple | gymnasium.spaces.Tuple):
        return tuple(each_array(change, *parts) for parts in zip(first, *others, strict=True))
    return change(first, *others)


def on_host(array: Any) -> np.ndarray:
    """A copy, since simulators reuse their buffers."""
    return np.array(array.detach().cpu().numpy() if hasattr(array, "detach") else array)


def as_floats(array: Any) -> np.ndarray:
    """Flat. Gymnasium keeps NumPy's bools as objects, among which None becomes NaN."""
    return on_host(array).astype(float).ravel()


class LaneInfos(Sequence[dict[str, Any]]):
    """A batch's info, lane by lane. Where an episode has ended it is that of its last step."""

    def __init__(self, info: Mapping[str, Any], ended: np.ndarray) -> None:
        self.batch, self._ended = info, ended

    def __len__(self) -> int:
        return len(self._ended)

    def __getitem__(self, lane: Any) -> Any:
        own = self._of(self.batch, range(len(self))[lane])
        return own | (own.pop("final_info", None) or {}) if self._ended[lane] else own

    def _of(self, info: Mapping[str, Any], lane: int) -> dict[str, Any]:
        found = {}
        for key, value in info.items():
            if not (str(key).startswith("_") or key in _LAST_OBSERVATION) and (
                f"_{key}" not in info or info[f"_{key}"][lane]
            ):
                by_lane = getattr(value, "shape", ())[:1] == (len(self),)
                value = self._of(value, lane) if isinstance(value, Mapping) else value[lane] if by_lane else value
                found[key] = on_host(value)[()] if hasattr(value, "shape") else value
        return found


def _add_intact(add: Callable[..., Any], infos: Any, info: dict[str, Any], lane: int) -> Any:
    """Gymnasium casts each value to the first lane's type, and notes a last observation that a reset may overwrite."""
    for key, value in info.items():
        if isinstance(infos.get(key), np.ndarray) and isinstance(value, int | float | np.number | np.ndarray):
            infos[key] = infos[key].astype(np.result_type(infos[key], value), copy=False)
    return add(infos, (info | {"final_obs": deepcopy(info["final_obs"])}) if "final_obs" in info else info, lane)


def start_workers(vector: Any, start: Callable[..., None], env_fns: Any, *args: Any, **kwargs: Any) -> None:
    """`AsyncVectorEnv.__init__`. Its workers reset before they send the last step, so there that is copied."""
    start(vector, [partial(_copying_last_steps, make) for make in env_fns], *args, **kwargs)


def _copying_last_steps(make: Callable[[], Any]) -> Any:
    env = make()
    env.step = partial(_step_and_copy, env.step)  # a wrapper would catch the attributes that `set_attr` adds
    return env


def _step_and_copy(step: Callable[[Any], Any], action: Any) -> Any:
    result = step(action)
    return deepcopy(result) if any(result[2:4]) else result


class Simulator:
    def __init__(self, env: Any) -> None:
        self.env, self.lost_last_observations = env, False
        declared = (getattr(env, "metadata", None) or {}).get("autoreset_mode")
        self.mode, self._declared = AutoresetMode(declared or AutoresetMode.NEXT_STEP), declared is not None
        self._tensor: Any = None  # one of its own, if it works in torch's
        self.keep: Callable[[Any], Any] = on_host  # copies its observations
        self._reset_masks: set[str] = set()  # Gymnasium's, of what a reset reports
        if isinstance(vector := getattr(env, "unwrapped", env), VectorEnv):
            self._add_info = vector._add_info = partial(_add_intact, vector._add_info)  # type: ignore[method-assign]

    def reset(self, **arguments: Any) -> tuple[Any, Mapping[str, Any]]:
        obs, info = self.env.reset(**arguments)
        info = self._as_columns(info)
        self._reset_masks.update(f"_{key}" for key in info or () if f"_{key}" in info)
        return each_array(self._taken, obs), info

    def _as_columns(self, info: Any) -> Mapping[str, Any]:
        """Some give a list, with a dict for each lane."""
        if not isinstance(info, list | tuple):
            return info
        return reduce(lambda columns, lane: self._add_info(columns, info[lane], lane), range(len(info)), {})

    def _taken(self, array: Any) -> np.ndarray:
        self._tensor = array if hasattr(array, "detach") else None
        return self.keep(array)

    def as_its_own(self, array: Any) -> Any:
        if self._tensor is None:
            return np.asarray(array)
        return sys.modules["torch"].asarray(getattr(array, "tensor", array), device=self._tensor.device, copy=True)

    def step(self, actions: Any, before: Any) -> tuple[Any, Any, np.ndarray, np.ndarray, np.ndarray, LaneInfos]:
        """The observations to act on next, those that the steps led to, rewards, terminations, ends and infos."""
        shown, *numbers, info = self.env.step(each_array(self.as_its_own, actions))
        obs, info = each_array(self._taken, shown), self._as_columns(info)
        reward, terminated, truncated = (on_host(column).reshape(self.env.num_envs) for column in numbers)
        terminated = terminated.astype(bool)
        ended = terminated | truncated.astype(bool)
        if "final_info" in info:  # beside which stands what the next episode's reset has reported
            info = {**info, **{mask: on_host(info[mask]) & ~ended for mask in self._reset_masks & info.keys()}}
        name = next((name for name in _LAST_OBSERVATION if name in info), None)
        if name and not self._declared:
            self.mode = AutoresetMode.SAME_STEP
        reached = obs
        if self.mode is AutoresetMode.SAME_STEP and ended.any():
            # Without the last observation, a time limit bootstraps from the one before, as in rsl_rl.
            last = info[name] if name and info[name] is not shown else before  # which the reset has overwritten
            self.lost_last_observations |= last is before and bool((ended & ~terminated).any())
            reached = self._with_last(obs, last, np.flatnonzero(ended))
        return obs, reached, reward.astype(float), terminated, ended, LaneInfos(info, ended)

    def _with_last(self, obs: Any, last: Any, lanes: np.ndarray) -> Any:
        """`last` is a whole batch, or has an object for each lane."""
        if isinstance(last, list) or (isinstance(last, np.ndarray) and last.dtype == object):
            rows = each_array(lambda *arrays: np.stack([*map(self.keep, arrays)]), *(last[lane] for lane in lanes))
        else:
            rows = each_array(lambda array: self.keep(array)[lanes], last)

        def replaced(array: np.ndarray, new: np.ndarray) -> np.ndarray:
            (array := array.copy())[lanes] = new
            return array

        return each_array(replaced, obs, rows)


def resets_singly(env: gymnasium.Env) -> bool:
    return isinstance(env.unwrapped, OneLane) and env.unwrapped.simulator.mode is AutoresetMode.DISABLED


def has_moved_on(env: gymnasium.Env, source: str) -> bool:
    return isinstance(env.unwrapped, OneLane) and source in env.unwrapped.moved_on


class OneLane(gymnasium.Env):
    """A batch of one as an ordinary environment, for trying, scoring and filming. Of a larger one, only its spaces."""

    moved_on: tuple[str, ...] = ()  # what already shows the next episode, where the latest step has reset it

    def __init__(self, env: Any) -> None:
        self.simulator, self.metadata = Simulator(env), getattr(env, "metadata", None) or {}
        self.observation_space, self.action_space = env.single_observation_space, env.single_action_space
        spec = getattr(env, "spec", None)
        self.time_limit = isinstance(spec, EnvSpec) and spec.kwargs.get("max_episode_steps", spec.max_episode_steps)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        (self._obs, info), self.moved_on = self.simulator.reset(seed=seed), ()
        return each_array(lambda array: array[0], self._obs), LaneInfos(info, np.zeros(self.simulator.env.num_envs))[0]

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        actions = each_array(lambda part: np.array([part]), action)
        self._obs, reached, reward, terminated, ended, infos = self.simulator.step(actions, self._obs)
        if ended[0] and self.simulator.mode is AutoresetMode.SAME_STEP:
            self.moved_on = ("attribute", "picture") + ("info",) * ("final_info" not in infos.batch)
        return each_array(lambda array: array[0], reached), reward[0], terminated[0], ended[0] > terminated[0], infos[0]

    def render(self) -> Any:
        frames = self.simulator.env.render()
        return on_host(frames[0] if isinstance(frames, list | tuple) or frames.ndim == 4 else frames)

    def close(self) -> None:
        self.simulator.env.close()

    def has_wrapper_attr(self, name: str) -> bool:
        return attribute_of(owner_of(self.simulator.env, name), name) is not None

    def get_wrapper_attr(self, name: str) -> Any:
        if (found := attribute_of(owner := owner_of(self.simulator.env, name), name)) is None:
            return getattr(owner, name)  # so that a mistyped name is an error
        # A method that comes from another process is bound to a copy of its environment.
        is_remote = callable(found) and isinstance(owner, AsyncVectorEnv) and owner.num_envs == 1
        return partial(call_each, owner, name) if is_remote else found

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        owner = owner_of(self.simulator.env, name)
        owner.set_attr(name, [value]) if hasattr(owner, "set_attr") else setattr(owner, name, value)
        return True
