"""The environment that a Minari dataset names, as settings. Its entry points are never imported."""

import json
import re
import shlex
from collections.abc import Collection
from typing import Any

import gymnasium

from rl_runner.config.env_ids import canonical_id
from rl_runner.config.tree import Config, lookup
from rl_runner.errors import BadInput

# Wrappers that change neither observations, actions nor rewards. The time limit has its own entry.
_ONLOOKERS = re.compile(
    r"(.*:)?(RecordEpisodeStatistics|RecordVideo|HumanRendering|RenderCollection|OrderEnforcing|PassiveEnvChecker"
    r"|Autoreset|TimeLimit|DataCollector|Monitor)"
)
_WITHOUT_ARGUMENTS = ("minigrid.wrappers:FullyObsWrapper", "minigrid.wrappers:ImgObsWrapper")
# Other text could be an interpolation, or a class that the environment would import.
_PLAIN_TEXT = re.compile(r"[\w -]*|[\w./-]+\.xml")


class DatasetEnv:
    def __init__(self, spec: Config) -> None:
        self.id, self.entry_point = str(spec["id"]), str(spec.get("entry_point"))
        self.kwargs = {key: value for key, value in (spec.get("kwargs") or {}).items() if key != "render_mode"}
        self.limit = int(spec.get("max_episode_steps") or 0) or None
        wrappers = spec.get("additional_wrappers", ())
        self.wrappers = [_as_entry(one) for one in wrappers if not _ONLOOKERS.fullmatch(one["entry_point"])]

    def __str__(self) -> str:
        return _command({"env": self.id} | self._settings())

    def overrides(self) -> list[str]:
        """Only what is plainly data. `require_stated` then asks the user for the rest."""
        try:
            env_id = _canonical(self.id)
        except BadInput as error:
            raise BadInput(
                f"The dataset was recorded for {self}, so choose an environment with env=. {error}"
            ) from error
        settings = {key: value for key, value in self._settings().items() if _is_data({key[4:]: value})}
        # A function may have applied the wrappers itself.
        if not self.entry_point.rpartition(":")[2][:1].isupper():
            settings.pop("env.wrappers", None)
        return [f"env={env_id}", *(f"{key}={_typed(value)}" for key, value in settings.items())]

    def require_stated(self, env: Config, typed: Collection[str]) -> None:
        """A run in this task must say, of each of the dataset's settings, whether it follows it."""
        name, chosen = env["id"].rpartition(":")[2], _registered(env["id"].rpartition(":")[2])
        same_class = self.entry_point == (chosen.entry_point if chosen else env["id"])
        if not same_class and name.rsplit("-v", 1)[0] != self.id.rsplit("-v", 1)[0]:
            return
        stated = {*typed, *(f"env.kwargs.{key}" for key in env["kwargs"])}
        stated |= {key for key in ("env.max_episode_steps", "env.wrappers") if lookup({"env": env}, key)}
        if env["frame_stack"] > 1 and [one["class"] for one in self.wrappers] == ["FrameStackObservation"]:
            stated.add("env.wrappers")
        if unstated := {key: value for key, value in self._settings().items() if key not in stated}:
            raise BadInput(
                f"The dataset's environment is not the plain {env['id']}. To train and score in the dataset's, add "
                f"{_command(unstated)}\nTo depart from it, set the same keys to values of your own."
            )

    def _settings(self) -> Config:
        """Where it departs from what its id is registered with."""
        usual = _registered(self.id) or gymnasium.envs.registration.EnvSpec("Unknown-v0")
        defaults = json.loads(json.dumps(usual.kwargs, default=repr))
        settings = {f"env.kwargs.{key}": value for key, value in self.kwargs.items() if defaults.get(key, ()) != value}
        if self.limit not in (None, usual.max_episode_steps):
            settings["env.max_episode_steps"] = self.limit
        built_in = sum(not _ONLOOKERS.fullmatch(one.entry_point) for one in usual.additional_wrappers)
        if wrappers := self.wrappers[built_in:]:
            settings["env.wrappers"] = wrappers
        return settings


def _canonical(env_id: str) -> str:
    if ":" in env_id:
        raise BadInput("A module that a dataset names is never imported.")
    return canonical_id(env_id, [])


def _registered(env_id: str) -> gymnasium.envs.registration.EnvSpec | None:
    try:
        return gymnasium.registry.get(_canonical(env_id))
    except BadInput:
        return None


def _as_entry(wrapper: Config) -> Config:
    """For `env.wrappers`, which knows Gymnasium's own by their bare names."""
    module, _, name = wrapper["entry_point"].partition(":")
    own = module.startswith("gymnasium.wrappers.") and wrapper["kwargs"] is not None
    return {**(wrapper["kwargs"] or {}), "class": name if own else wrapper["entry_point"]}


def _is_data(value: Any) -> bool:
    if isinstance(value, dict):
        plain_keys = all(re.fullmatch(r"(kwargs\.)?[A-Za-z]\w*", key) for key in value)
        return plain_keys and _is_data(list(value.values()))
    if isinstance(value, list):
        return all(map(_is_data, value))
    return not isinstance(value, str) or value in _WITHOUT_ARGUMENTS or bool(_PLAIN_TEXT.fullmatch(value))


def _typed(value: Any) -> str:
    """As in an override. Text is quoted, so that "1" and "null" stay text."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_typed(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_typed, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False).replace("${", r"\${")


def _command(settings: Config) -> str:
    return shlex.join(f"{key}={value if key == 'env' else _typed(value)}" for key, value in settings.items())
