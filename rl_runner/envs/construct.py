"""Constructs the bare task that `env.id` names, alone or as a batch, before any of rlrun's wrappers."""

import inspect
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partialmethod
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from rl_runner.config.env_ids import BATCHED_SUITES, canonical_id, env_class, working_folder
from rl_runner.config.tree import Config
from rl_runner.envs.layers import layers
from rl_runner.envs.pool import make_pool, obeying_seeds
from rl_runner.envs.recipe import ENTROPY
from rl_runner.envs.simulator import OneLane, attribute_of, is_batched, start_workers
from rl_runner.errors import BadInput

_KWARGS_OF_ALES_BATCH = {"full_action_space", "repeat_action_probability", "num_threads"}
_ANY_SIZE = "Let it take num_envs: env.count sets it for training, and trials and evaluation take fewer"
_OWN_STATISTICS = (
    "its NormalizeObservation or NormalizeReward would reach no saved policy, and would change the scores. "
    "Drop it, for env.normalize_obs=true or algo.reward_scale"
)
INSTABILITIES: list[str] = []  # what MuJoCo has reported, and no step has yet failed for


@contextmanager
def under_construction() -> Iterator[None]:
    """Neither a passing generator nor the environments in an `AsyncVectorEnv` can be reached afterwards."""
    seeding, vector = cast(Any, np.random.bit_generator), cast(Any, gymnasium.vector.AsyncVectorEnv)
    before = getattr(seeding, "randbits", None), vector.__init__
    seeding.randbits, vector.__init__ = ENTROPY.getrandbits, partialmethod(start_workers, vector.__init__)
    try:
        yield
    finally:
        seeding.randbits, vector.__init__ = before


def has_batched_form(options: Config) -> bool:
    """One that is the same task: rlrun's protocols and the user's wrappers are for one environment."""
    if any(options[key] for key in ("wrappers", "train_wrappers", "pixels")):
        return False
    protocol = options["atari"], options["action_repeat"], options["frame_stack"]
    if protocol != (None, 1, 1):
        return protocol == ("sticky", 4, 4) and options["kwargs"].keys() <= _KWARGS_OF_ALES_BATCH
    if options["id"].partition("/")[0] in BATCHED_SUITES:
        return True
    if maker := env_class(options["id"]):
        return _takes_lanes(maker) and not options["max_episode_steps"]
    spec = gymnasium.registry[canonical_id(options["id"], []).rpartition(":")[2]]
    entry = str(spec.vector_entry_point or "")
    return bool(entry) and not entry.startswith(("ale_py", "gymnasium.envs.phys2d"))  # which have other rules


def _takes_lanes(maker: Any) -> bool:
    is_class = isinstance(maker, type) and issubclass(maker, gymnasium.vector.VectorEnv)
    return is_class or "num_envs" in inspect.signature(maker).parameters


def _made_by(maker: Any, kwargs: Config, lanes: int) -> gymnasium.Env:
    env = maker(**kwargs, **({"num_envs": lanes} if _takes_lanes(maker) else {}))
    if not hasattr(env, "reset"):
        raise TypeError(f"it returned {env!r}, which is not an environment")
    if hasattr(env, "possible_agents"):
        raise TypeError("it is PettingZoo's, with several agents, and rlrun trains one. Wrap it as a gymnasium.Env")
    if hasattr(env, "env_is_wrapped"):
        raise TypeError("it is Stable-Baselines3's VecEnv. Name one environment, and set env.count for several")
    if (found := env.num_envs if is_batched(env) else 1) != lanes:
        raise TypeError(f"it made {found} environments when asked for {lanes}. {_ANY_SIZE}")
    if is_batched(env) and any(attribute_of(layer, "update_running_mean") for layer in layers(env)):
        raise TypeError(_OWN_STATISTICS)
    return OneLane(obeying_seeds(env)) if is_batched(env) else env


def _registered_batch(options: Config, env_id: str, lanes: int, kwargs: Config) -> Any:
    """None where one ordinary environment will do. The late imports need extras."""
    (suite, _, task), name = env_id.partition("/"), env_id.rpartition(":")[2]
    if suite == "envpool":
        return make_pool(task, lanes, **kwargs)
    if suite == "playground":
        from rl_runner.envs.playground import Playground

        return Playground(task, lanes, **kwargs)
    if lanes > 1 and options["atari"]:
        from rl_runner.envs.arcade import Arcade

        return Arcade(name, lanes, options["max_episode_steps"], **options["kwargs"])
    if lanes > 1 or gymnasium.spec(name).entry_point is None:
        return gymnasium.make_vec(env_id, lanes, "vector_entry_point", **kwargs)
    return None


@under_construction()
def make_base(options: Config, render_mode: str | None, lanes: int) -> gymnasium.Env:
    env_id = canonical_id(options["id"], [])
    kwargs = (
        _protocol_kwargs(options, env_id) | options["kwargs"] | ({"render_mode": render_mode} if render_mode else {})
    )
    limit = None if options["atari"] else options["max_episode_steps"]
    limit = limit and limit * options["action_repeat"]
    set_up_mujoco(env_id)
    os.chdir(working_folder(env_id))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*is out of date")
            if unregistered := env_class(env_id):
                env = _made_by(unregistered, kwargs, lanes)
                return env if limit is None else TimeLimit(env, limit)
            kwargs |= {"max_episode_steps": limit} if limit else {}
            if (batch := _registered_batch(options, env_id, lanes, kwargs)) is not None:
                return OneLane(batch)
            if options["atari"]:
                kwargs.pop("num_threads", None)  # which only the batch takes
            return gymnasium.make(env_id, disable_env_checker=True, **kwargs)
    except gymnasium.error.DependencyNotInstalled as error:
        raise BadInput(f"{env_id} needs another package: {error}") from error
    except (Exception, SystemExit) as error:
        advice = "Check env.kwargs." if options["kwargs"] else ""
        if isinstance(error, AssertionError) and env_id.startswith("Fetch"):
            advice = 'The Fetch tasks need an older MuJoCo: pip install "mujoco<3.12".'
        cause = str(error).partition(" was raised from the environment creator")[0]
        raise BadInput(f"Cannot create {env_id}: {type(error).__name__}: {cause}. {advice}".strip()) from error


def _entry_point(env_id: str) -> str:
    spec = gymnasium.registry.get(env_id.rpartition(":")[2])
    return str(spec.entry_point) if spec else ""


def _protocol_kwargs(options: Config, env_id: str) -> Config:
    if options["atari"]:
        if "ale_py" not in _entry_point(env_id) or options["kwargs"].keys() & {"frameskip", "continuous"}:
            raise BadInput(
                f"env.atari={options['atari']} is for ALE's games, without frameskip or continuous in env.kwargs. "
                "Use env.action_repeat, or tuned=none for the bare game."
            )
        return {"frameskip": 1, "repeat_action_probability": 0.25 * (options["atari"] == "sticky")}
    size = dict.fromkeys(("height", "width"), options["pixel_size"])  # far quicker than shrinking a large picture
    if options["pixels"] and "dm_control/" in env_id:
        return {"render_kwargs": size | {"camera_id": 2 * ("/quadruped" in env_id)}}
    return size if options["pixels"] and _entry_point(env_id).startswith("gymnasium.envs.mujoco") else {}


def set_up_mujoco(env_id: str) -> None:
    if "mujoco" in sys.modules or "mujoco" in _entry_point(env_id):
        import mujoco

        mujoco.set_mju_user_warning(_note_instability)  # its own handler drops MUJOCO_LOG.TXT into the current folder
        # A user's clock stays. MuJoCo's own, which shows as None, takes up to 8% of a step to fill `data.timer`.
        mujoco.set_mjcb_time(mujoco.get_mjcb_time())


def _note_instability(message: str) -> None:
    if "unstable" in message:
        INSTABILITIES.append(message)
