"""What an environment is wrapped in."""

from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit

from rl_runner.envs import wrappers as shipped_wrappers
from rl_runner.envs.simulator import OneLane

LOST_LAST = (
    "An episode ended without its last observation, picture or action mask, so a time limit bootstraps from the one "
    "before it. To make it exact, give the last step a mask; from a simulator, give a copy of the last observation as "
    "info['final_obs'] and its mask in info['final_info'], or reset at the next step."
)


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


def loses_last_observations(env: gymnasium.Env) -> bool:
    sources = (layer.simulator if isinstance(layer, OneLane) else layer for layer in layers(env))
    return any(vars(source).get("lost_last_observations") for source in sources)
