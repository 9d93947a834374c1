"""Wraps a task as its `options`, the `env` section of a config, say, and closes it afterwards."""

import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit

from rl_runner.config.registry import import_object
from rl_runner.config.tree import Config
from rl_runner.envs import wrappers as shipped_wrappers
from rl_runner.envs.actions import Bounded
from rl_runner.envs.construct import make_base, set_up_mujoco, under_construction
from rl_runner.envs.images import Framed, Pixels, drawing_problem, with_frames
from rl_runner.envs.layers import layers, time_limit
from rl_runner.envs.masks import WithMask, find_mask
from rl_runner.envs.spaces import Adapter
from rl_runner.envs.suites import Atari, ForgetsHeldAction, as_numbers, is_from
from rl_runner.errors import BadInput, RunFailed, suggest
from rl_runner.ground.opengl import prepare_drawing


def make_env(
    options: Config, *, training: bool, render_mode: str | None = None, lanes: int = 1, check_limit: bool = False
) -> gymnasium.Env:
    """With several `lanes`, a view of its batched form. It may change the current folder until it is closed."""
    mujoco_problem = prepare_drawing() if options["pixels"] else None
    env = make_base(options, "rgb_array" if options["pixels"] else render_mode, lanes)
    if options["atari"] and lanes > 1:
        return env  # which keeps to the protocol by itself
    set_up_mujoco(options["id"])  # its constructor may have imported it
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
    return WithMask(env, *found, stacked=isinstance(env, Framed) and env.whole)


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


@under_construction()
def wrapped(env: gymnasium.Env, options: Config, key: str) -> gymnasium.Env:
    for entry in options[key]:
        name, arguments = wrapper_call(entry)
        wrapper = wrapper_class(name, f"env.{key}")
        try:
            env = wrapper(env, **arguments)
        except (Exception, SystemExit) as error:
            raise BadInput(f"env.{key}: {name} failed with {type(error).__name__}: {error}") from error
    return env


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
