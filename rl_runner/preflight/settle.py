"""Decides from the task what a config leaves open.

Each choice is written into the config, so a run keeps it. Where the task makes no difference the value is the one that
earlier releases had, so that their runs stay the same experiment.
"""

import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv
from gymnasium.wrappers.utils import RunningMeanStd

from rl_runner.config.declarations import declarations
from rl_runner.config.tree import Config, assign, lookup
from rl_runner.envs.carried import users_layers
from rl_runner.envs.layers import layers, time_limit
from rl_runner.envs.levels import layers_outward
from rl_runner.envs.simulator import resets_singly
from rl_runner.envs.spaces import Adapter, Leaf
from rl_runner.envs.suites import is_from
from rl_runner.ground.packing import is_users
from rl_runner.training.task import Task, native_lanes

_OPEN = (None, "auto")
_ROBOT_KEYS = (("policy", "critic"), ("actor", "critic"), ("state", "privileged_state"))  # and the critic's own
_USUAL_LIMIT = 1000  # for a task that keeps its own, as dm_control's do
_LARGEST, _LEAST_DEVIATION = 30.0, 0.01  # of inputs that a network learns from as they are
# Their published scores are for raw inputs.
_BENCHMARKS = ("gymnasium.envs", "gymnasium_robotics", "shimmy", "minatar", "minigrid")


class Ranges:
    """Of each column of the observations seen."""

    def __init__(self) -> None:
        self._first: Any = None
        self._moments, self._peaks = RunningMeanStd(epsilon=0), np.zeros(1)

    def add(self, obs: np.ndarray) -> None:
        row = obs.astype(float)
        self._first = row if self._first is None else self._first
        self._moments.update(row[None])
        self._peaks = np.maximum(self._peaks, abs(row))

    def are_usable(self, leaf: Leaf) -> bool:
        if self._first is None:
            return True
        peak, deviation = self._peaks[leaf.columns].max(), self._moments.var[leaf.columns].max() ** 0.5
        if leaf.role == "image":  # a still picture has contrast too
            return bool(peak <= _LARGEST and max(deviation, self._first[leaf.columns].std()) >= 4 * _LEAST_DEVIATION)
        may_grow = np.dtype(leaf.dtype).kind in "iu" and max(leaf.high) > _LARGEST
        return bool(peak <= _LARGEST and not may_grow and not 0 < deviation < _LEAST_DEVIATION)


def choices(config: Config, task: Task, ranges: Ranges, infos: list[Any], own_startup: bool) -> Config:
    """By key, for the keys that a look at the task decides."""
    adapter, env = task.adapter, config["env"]
    own_wrappers = env["wrappers"] + env["train_wrappers"]
    published = not own_wrappers and (env["pixels"] or any(is_from(task.env, package) for package in _BENCHMARKS))
    published |= bool(is_from(task.env, "ale_py") and adapter.images)
    fields = [leaf for leaf in adapter.leaves if leaf.role == "image" or not (leaf.role or leaf.one_hot)]
    fields = [leaf for leaf in fields if leaf.role or env["normalize_obs"] in (None, True)]
    fields = [] if published or env["normalize_obs"] is False else fields
    keys = {leaf.path[0] for leaf in adapter.leaves if leaf.path}
    by_shape = any(getattr(layer, "__dict__", {}).get("read_by_shape") for layer in layers(task.env))
    in_one_batch = native_lanes(config) > 1 and not adapter.mask
    may_stagger = env["count"] > 1 and (resets_singly(task.env) or not in_one_batch)
    return {
        "env.action_mask": "auto" if adapter.mask else "none",
        "env.channels": "auto" if by_shape else None,
        "env.mission": is_from(task.env, "minigrid") and any(leaf.name == "mission" for leaf in adapter.leaves),
        "env.normalize_obs": False,
        "env.standardize": [leaf.name for leaf in fields if not ranges.are_usable(leaf)],
        "env.vector": "auto" if in_one_batch else "copies",
        "env.stagger": (time_limit(task.env) or _USUAL_LIMIT) if may_stagger else 0,
        "env.actor_sees": next(([actor] for actor, critic in _ROBOT_KEYS if {actor, critic} <= keys), None),
        "env.own_startup": own_startup,
        "eval.success": success_rule(task.env, infos),
    }


def success_rule(env: Any, infos: list[Any]) -> str | None:
    """By the key that reports it. That may come only with a success, so a user's code is searched for it too."""
    own = users_layers(env)
    if isinstance(vector := layers_outward(env)[0], AsyncVectorEnv):  # whose environments are in other processes
        with closing(vector.env_fns[0]()) as inner:
            own += users_layers(inner)
    written = _texts_in([kind for layer in own for kind in type(layer).__mro__]).union(*infos)
    if any("success" in keys and "is_success" not in keys for keys in (*infos, written)):
        return "any"
    return "last" if "is_success" in written else None


def _texts_in(classes: list[type]) -> set[str]:
    """The constants of these classes, and of the helpers that their code names, but for other installed packages'."""
    texts, seen = set[str](), set[int]()
    homes = {kind.__module__.partition(".")[0] for kind in classes}

    def is_helper(thing: Any) -> bool:
        return is_users(thing) or str(thing.__module__).partition(".")[0] in homes - sys.stdlib_module_names

    def visit(thing: Any, scope: dict[str, Any]) -> None:
        inner: Iterable[Any] = ()
        if isinstance(thing, str):
            texts.add(thing)
        elif isinstance(thing, tuple):
            inner = thing
        elif isinstance(thing, CodeType):
            inner = *thing.co_consts, *map(scope.get, thing.co_names)
        elif isinstance(thing, type | FunctionType | staticmethod) and id(thing) not in seen and is_helper(thing):
            seen.add(id(thing))
            thing = inspect.unwrap(thing)
            inner = vars(thing).values() if isinstance(thing, type) else [getattr(thing, "__code__", None)]
        for item in inner:
            visit(item, getattr(thing, "__globals__", scope))

    visit(tuple(classes), {})
    return texts


def settle(config: Config, adapter: Adapter, found: Config) -> None:
    """`found` are the task's `choices`."""
    found = found | declarations(config)["algo"].choices(config, adapter) | {"demos.rescale_actions": False}
    for key, value in found.items():
        # With env.channels, null is a choice.
        if not config["settled"] and lookup(config, key) in _OPEN[key == "env.channels" :]:
            assign(config, key, value)
    config["settled"] = True


def readings(config: Config, adapter: Adapter) -> Iterator[str]:
    """A line on how each field of the observation reaches the networks."""
    env = config["env"]
    by_mode = {False: "as it is", "bounds": "scaled by its bounds", "dataset": "standardised by the dataset"}
    names = {role: [one.name for one in adapter.seen_by(env[f"{role}_sees"])[0].leaves] for role in ("actor", "critic")}
    if env["count"] > 1:
        own = "the task's own batched form" + ", which env.parallel does not divide" * env["parallel"]
        cuts = f" First episodes are staggered over {env['stagger']:,} steps." if env["stagger"] else ""
        yield f"{env['count']:,} environments: {own if native_lanes(config) > 1 else 'copies'}.{cuts}"
    for leaf in adapter.leaves:
        kind, scale = f"{leaf.size:,} number{'s' * (leaf.size > 1)}", by_mode.get(env["normalize_obs"], "standardised")
        if leaf.one_hot:
            kind = f"one-hot in {leaf.size:,} columns"
        elif leaf.role == "mask":
            kind, scale = "the legal actions", "as it is"
        elif leaf.role:
            order = "first" if leaf.channels_first else "last"
            kind = f"an image of {leaf.planes[1]} x {leaf.planes[2]} in {leaf.planes[0]} channels ({order})"
            scale = "as it is" if leaf.pixel_scale == 1 else "divided by 255"
        if leaf.name in (env["standardize"] or ()):
            scale = "standardised (env.standardize)"
        blind = [role for role in ("actor", "critic") if leaf.name not in names[role]]
        hidden = f"; not seen by the {' or the '.join(blind)}" * bool(blind)
        yield f"Input {leaf.name}, {leaf.dtype} {leaf.dims}: {kind}, {scale}{hidden}."
