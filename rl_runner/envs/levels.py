"""An environment's `state_dict()`, such as a curriculum's level, from which evaluation starts."""

import copy
from functools import partial
from typing import Any

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from rl_runner.envs.simulator import OneLane, call_each

Level = dict[int, Any]  # by the depth of the layer that has it


def layers_outward(env: Any) -> list[Any]:
    """From the inside out."""
    if isinstance(env, OneLane):
        return layers_outward(env.simulator.env)
    return [*layers_outward(env.env), env] if hasattr(vars(env).get("env"), "step") else [env]


def _method(layer: Any, name: str) -> Any:
    if not isinstance(layer, SyncVectorEnv | AsyncVectorEnv):
        return getattr(layer, name) if hasattr(type(layer), name) else None
    return partial(call_each, layer, name) if all(layer.call("has_wrapper_attr", name)) else None


def _keepers(env: Any) -> dict[int, Any]:
    """By their depth, the layers that can save and load a state."""
    layers = enumerate(layers_outward(env))
    return {depth: one for depth, one in layers if _method(one, "state_dict") and _method(one, "load_state_dict")}


def level_of(env: Any) -> Level:
    return {depth: copy.deepcopy(_method(layer, "state_dict")()) for depth, layer in _keepers(env).items()}


def set_level(env: Any, level: Level, lanes: int = 1) -> None:
    """In order, since evaluation may have other layers between them. Of several `lanes`, it takes the first's."""
    for layer, state in zip(_keepers(env).values() if level else (), level.values(), strict=False):
        state = _first_lane(state, _method(layer, "state_dict")(), lanes) if lanes > 1 else state
        _method(layer, "load_state_dict")(copy.deepcopy(state))


def _first_lane(state: Any, own: Any, lanes: int) -> Any:
    """The state of a batch of one, `own`, tells a row for each lane from another table of that length."""
    if isinstance(state, dict):
        own = own if isinstance(own, dict) else {}
        return {key: _first_lane(value, own.get(key), lanes) for key, value in state.items()}
    return state[:1] if _length(state) == lanes and _length(own) in (1, None) else state


def _length(value: Any) -> int | None:
    has_rows = isinstance(value, list) or getattr(value, "ndim", 0) > 0
    return len(value) if has_rows else None
