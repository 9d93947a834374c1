"""Builds an environment from its `options`, the `env` section of a config."""

import inspect
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from functools import cache, partialmethod
from pathlib import Path
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from rl_runner.config.env_ids import BATCHED_SUITES, canonical_id, env_class, working_folder
from rl_runner.config.registry import import_object
from rl_runner.config.tree import Config
from rl_runner.envs import wrappers as shipped_wrappers
from rl_runner.envs.actions import Bounded, Masked, find_mask
from rl_runner.envs.images import Frames, Pixels, drawing_problem, with_frames
from rl_runner.envs.pool import make_pool, obeying_seeds
from rl_runner.envs.recipe import ENTROPY
from rl_runner.envs.simulator import OneLane, attribute_of, is_batched, start_workers
from rl_runner.envs.spaces import Adapter
from rl_runner.envs.suites import Atari, ForgetsHeldAction, as_numbers, is_from
from rl_runner.errors import BadInput, RunFailed, suggest
from rl_runner.ground.opengl import prepare_drawing

_KWARGS_OF_ALES_BATCH = {"full_action_space", "repeat_action_probability", "num_threads"}
_ANY_SIZE = "Let it take num_envs: env.count sets it for training, and trials and evaluation take fewer"
_OWN_STATISTICS = (
    "its NormalizeObservation or NormalizeReward would reach no saved policy, and would change the scores. "
    "Drop it, for env.normalize_obs=true or algo.reward_scale"
)
INSTABILITIES: list[str] = []  # what MuJoCo has reported, and no step has yet failed for


def make_env(
    options: Config, *, training: bool, render_mode: str | None = None, lanes: int = 1, check_limit: bool = False
) -> gymnasium.Env:
    """With several `lanes`, a view of its batched form. It may change the current folder until it is closed."""
    mujoco_problem = prepare_drawing() if options["pixels"] else None
    env = _make_base(options, "rgb_array" if options["pixels"] else render_mode, lanes)
    if options["atari"] and lanes > 1:
        return env  # which keeps to the protocol by itself
    _set_up_mujoco(options["id"])  # its constructor may have imported it
    try:
        if options["pixels"] and (problem := drawing_problem(env, mujoco_problem)):
            raise BadInput(f"env.pixels=true, but {options['id']} cannot be drawn: {problem}")
        env = _as_the_policy_sees_it(wrapped(_under_protocol(env, options), options, "wrappers"), options)
        # Only a registered limit can be replaced. One that the user's code adds may count other steps.
        if check_limit and (wanted := options["max_episode_steps"]) and (found := time_limit(env) or wanted) < wanted:
            raise BadInput(
                f"env.max_episode_steps={wanted} would have no effect: a TimeLimit inside {options['id']} or "
                f"env.wrappers ends episodes after {found} steps. Raise that one, as with "
                "gymnasium.make(..., max_episode_steps=N)."
            )
        return wrapped(env, options, "train_wrappers") if training else env
    except BadInput:
        close_env(env)
        raise


def _under_protocol(env: gymnasium.Env, options: Config) -> gymnasium.Env:
    if options["atari"]:
        env = Atari(env, options["atari"] == "sticky", options["action_repeat"], options["kwargs"].get("obs_type"))
    elif options["action_repeat"] > 1:
        env = shipped_wrappers.ActionRepeat(env, options["action_repeat"], find_mask(env, options["action_mask"]))
    if options["max_episode_steps"] and (options["atari"] or options["action_repeat"] > 1):
        env = TimeLimit(env, options["max_episode_steps"])
    if is_from(env, "minatar"):
        env = ForgetsHeldAction(env)
    return Pixels(env, options["pixel_size"]) if options["pixels"] else env


def _as_the_policy_sees_it(env: gymnasium.Env, options: Config) -> gymnasium.Env:
    if is_from(env, "minigrid"):
        env = as_numbers(env, options["mission"])
    if options["action_bounds"] is not None:
        env = Bounded(env, options["action_bounds"])
    env = with_frames(env, options["channels"], options["frame_stack"])
    if (found := find_mask(env, name := options["action_mask"])) is None:
        if name not in ("none", "auto"):
            raise BadInput(
                f"env.action_mask={name}, but {options['id']} has no discrete actions with an observation key, "
                "an entry in reset's info, an attribute or a method of that name."
            )
        return env
    if any(isinstance(layer, shipped_wrappers.ActionRepeat) and not layer.held_to for layer in layers(env)):
        raise BadInput(
            "The action mask comes from one of env.wrappers, so env.action_repeat would hold actions that it forbids. "
            "Let the environment itself offer the mask, or drop env.action_repeat."
        )
    return Masked(env, *found, stacked=isinstance(env, Frames) and env.whole)


@contextmanager
def opened_env(options: Config, **arguments: Any) -> Iterator[gymnasium.Env]:
    """From `make_env`. Afterwards it is closed, and the current folder is as before."""
    with chdir(Path.cwd()):
        env = make_env(options, **arguments)
        try:
            yield env
        except SystemExit as error:
            raise RunFailed(f"the environment called sys.exit({error.code!r})") from error
        finally:
            close_env(env)


def read_spaces(options: Config, absorbing: bool, check_limit: bool = False) -> Adapter:
    with opened_env(options, training=False, check_limit=check_limit) as env:
        return Adapter.of(env, options["id"], absorbing)


def close_env(env: gymnasium.Env) -> None:
    """By now its work is done, so a failure costs no result."""
    try:
        env.close()
    except (Exception, SystemExit) as error:
        _warn_once(f"The environment's close() raised {error!r}.")


@cache
def _warn_once(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


@contextmanager
def _under_construction() -> Iterator[None]:
    """Neither a passing generator nor the environments in an `AsyncVectorEnv` can be reached afterwards."""
    seeding, vector = cast(Any, np.random.bit_generator), cast(Any, gymnasium.vector.AsyncVectorEnv)
    before = getattr(seeding, "randbits", None), vector.__init__
    seeding.randbits, vector.__init__ = ENTROPY.getrandbits, partialmethod(start_workers, vector.__init__)
    try:
        yield
    finally:
        seeding.randbits, vector.__init__ = before


@_under_construction()
def wrapped(env: gymnasium.Env, options: Config, key: str) -> gymnasium.Env:
    for entry in options[key]:
        name, arguments = wrapper_call(entry)
        wrapper = wrapper_class(name, f"env.{key}")
        try:
            env = wrapper(env, **arguments)
        except (Exception, SystemExit) as error:
            raise BadInput(f"env.{key}: {name} failed with {type(error).__name__}: {error}") from error
    return env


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


@_under_construction()
def _make_base(options: Config, render_mode: str | None, lanes: int) -> gymnasium.Env:
    env_id = canonical_id(options["id"], [])
    kwargs = (
        _protocol_kwargs(options, env_id) | options["kwargs"] | ({"render_mode": render_mode} if render_mode else {})
    )
    limit = None if options["atari"] else options["max_episode_steps"]
    limit = limit and limit * options["action_repeat"]
    _set_up_mujoco(env_id)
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


def _set_up_mujoco(env_id: str) -> None:
    if "mujoco" in sys.modules or "mujoco" in _entry_point(env_id):
        import mujoco

        mujoco.set_mju_user_warning(_note_instability)  # its own handler drops MUJOCO_LOG.TXT into the current folder
        # A user's clock stays. MuJoCo's own, which shows as None, takes up to 8% of a step to fill `data.timer`.
        mujoco.set_mjcb_time(mujoco.get_mjcb_time())


def _note_instability(message: str) -> None:
    if "unstable" in message:
        INSTABILITIES.append(message)


def wrapper_call(entry: str | Config) -> tuple[str, Config]:
    if isinstance(entry, str):
        return entry, {}
    arguments = {key: value for key, value in entry.items() if key not in ("class", "_target_")}
    return str(entry.get("class", entry.get("_target_"))), arguments


def wrapper_class(name: str, key: str) -> Any:
    if ":" in name or "." in name:
        return import_object(name if ":" in name else ":".join(name.rsplit(".", 1)), key)
    for module in (shipped_wrappers, gymnasium.wrappers):
        if name in module.__all__:
            return getattr(module, name)
    known = [*shipped_wrappers.__all__, *gymnasium.wrappers.__all__]
    raise BadInput(f"{key}: unknown wrapper '{name}'.{suggest(name, known)} Name your own as my_module:MyWrapper.")


def layers(env: Any) -> list[Any]:
    """Its wrappers from the outside in, and then the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper) else [env]


def time_limit(env: gymnasium.Env) -> int | None:
    """The tightest limit among the wrappers, in the policy's steps."""
    limits, repeat = [], 1
    for layer in layers(env):
        repeat *= layer.steps if isinstance(layer, shipped_wrappers.ActionRepeat) else 1
        limits += [-(-layer._max_episode_steps // repeat)] if isinstance(layer, TimeLimit) else []
        limits += [-(-layer.time_limit // repeat)] if isinstance(layer, OneLane) and layer.time_limit else []
    return min(limits, default=None)
