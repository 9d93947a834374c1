"""Builds an environment from the `env` section of a config."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, TimeLimit

from rl_runner.config.env_ids import canonical_id, env_class, working_folder
from rl_runner.config.tree import Config
from rl_runner.envs import wrappers as shipped_wrappers
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput, RunFailed, suggest
from rl_runner.registry import import_object


def make_env(config: Config, *, training: bool, render_mode: str | None = None) -> gymnasium.Env:
    """An environment may change the current folder, and count on its staying so until it is closed."""
    env = _make_base(config, {**config["kwargs"], **({"render_mode": render_mode} if render_mode else {})})
    env = wrapped(env, config, "wrappers")
    return wrapped(env, config, "train_wrappers") if training else env


@contextmanager
def opened_env(config: Config, *, training: bool, render_mode: str | None = None) -> Iterator[gymnasium.Env]:
    """Afterwards it is closed, and the current folder is as before."""
    with chdir(Path.cwd()):
        env = make_env(config, training=training, render_mode=render_mode)
        try:
            yield env
        except SystemExit as error:
            raise RunFailed(f"the environment called sys.exit({error.code!r})") from error
        finally:
            close_env(env)


def read_spaces(config: Config, absorbing: bool) -> Adapter:
    with opened_env(config, training=False) as env:
        return Adapter.of(env, config["id"], absorbing)


def close_env(env: gymnasium.Env) -> None:
    """By now its work is done, so a failure costs no result."""
    try:
        env.close()
    except (Exception, SystemExit) as error:
        _warn_once(f"The environment's close() raised {error!r}.")


@cache
def _warn_once(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


def wrapped(env: gymnasium.Env, config: Config, key: str) -> gymnasium.Env:
    for entry in config[key]:
        name, arguments = wrapper_call(entry)
        wrapper = wrapper_class(name, f"env.{key}")
        try:
            env = wrapper(env, **arguments)
        except (Exception, SystemExit) as error:
            raise BadInput(f"env.{key}: {name} failed with {type(error).__name__}: {error}") from error
    return env


def _make_base(config: Config, kwargs: Config) -> gymnasium.Env:
    env_id = canonical_id(config["id"], [])
    limit = config["max_episode_steps"]
    _silence_mujoco(env_id)
    os.chdir(working_folder(env_id))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*is out of date")
            if unregistered := env_class(env_id):
                env = unregistered(**kwargs)
                return env if limit is None else TimeLimit(env, limit)
            return gymnasium.make(env_id, max_episode_steps=limit, disable_env_checker=True, **kwargs)
    except gymnasium.error.DependencyNotInstalled as error:
        raise BadInput(f"{env_id} needs another package: {error}") from error
    except (Exception, SystemExit) as error:
        advice = "Check env.kwargs." if config["kwargs"] else ""
        if isinstance(error, AssertionError) and env_id.startswith("Fetch"):
            advice = 'The Fetch tasks need an older MuJoCo: pip install "mujoco<3.12".'
        cause = str(error).partition(" was raised from the environment creator")[0]
        raise BadInput(f"Cannot create {env_id}: {type(error).__name__}: {cause}. {advice}".strip()) from error


def _silence_mujoco(env_id: str) -> None:
    """MuJoCo's own warning handler drops MUJOCO_LOG.TXT into the current folder."""
    spec = gymnasium.registry.get(env_id.rpartition(":")[2])
    if "mujoco" in sys.modules or (spec and "mujoco" in str(spec.entry_point)):
        import mujoco

        mujoco.set_mju_user_warning(_pass_on_mujoco_warning)


def _pass_on_mujoco_warning(message: str) -> None:
    if "unstable" in message:
        warnings.warn(f"MuJoCo: {message}", RuntimeWarning, stacklevel=1)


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


def layers(env: gymnasium.Env) -> list[gymnasium.Env]:
    """Its wrappers from the outside in, and then the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def time_limit(env: gymnasium.Env) -> int | None:
    """The tightest limit among the wrappers."""
    return min((layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)), default=None)


def wrapper_warnings(scored: gymnasium.Env, trained: gymnasium.Env) -> Iterator[str]:
    if any(isinstance(layer, NormalizeReward) for layer in layers(scored)):
        yield (
            "NormalizeReward rescales evaluation's rewards too, so the returns are not the task's. "
            "Move it to env.train_wrappers, or use algo.reward_scale."
        )
    if any(isinstance(layer, NormalizeObservation) for layer in layers(trained)):
        yield (
            "NormalizeObservation's statistics reach neither evaluation nor the saved policy, so the policy is "
            "scored on inputs that it never saw. Use env.normalize_obs=true in its place."
        )
