"""Ways of setting a task up that would run, and give wrong numbers."""

import time
from collections.abc import Iterator

import gymnasium
import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from rl_runner.config.tree import Config
from rl_runner.envs.actions import MASK_NAMES
from rl_runner.envs.make import layers, time_limit, wrapper_call
from rl_runner.envs.player import cut_episode
from rl_runner.training.task import Task

_SECONDS_FOR_AN_EPISODE = 3.0
# Gymnasium's and Stable-Baselines3's wrappers for what `env.atari` does.
_ATARI_PREPROCESSING = {
    *("AtariPreprocessing", "MaxAndSkipObservation", "StickyAction", "FrameStackObservation", "GrayscaleObservation"),
    *("AtariWrapper", "MaxAndSkipEnv", "StickyActionEnv", "NoopResetEnv", "EpisodicLifeEnv", "WarpFrame"),
    *("ClipReward", "ClipRewardEnv"),
}
_OWN_PREPROCESSING = "Drop it; or use your own preprocessing on the bare game, with tuned=none."


def in_config(config: Config) -> Iterator[str]:
    env = config["env"]
    for name, _ in map(wrapper_call, env["wrappers"] + env["train_wrappers"] if env["atari"] else ()):
        if (short := name.replace(":", ".").rpartition(".")[2]) in _ATARI_PREPROCESSING:
            yield (
                f"{short} would come on top of env.atari={env['atari']}, under which rlrun already skips, pools, "
                f"greys, shrinks and stacks frames, and clips rewards in learning. {_OWN_PREPROCESSING}"
            )


def in_task(config: Config, task: Task) -> Iterator[str]:
    """It plays the task."""
    if any(_adapts(layer, NormalizeReward) for layer in layers(task.scored_env)):
        yield (
            "NormalizeReward would rescale evaluation's rewards too, so the returns would not be the task's. "
            "Move it to env.train_wrappers, or use algo.reward_scale."
        )
    if any(_adapts(layer, NormalizeObservation) for layer in layers(task.env)):
        yield (
            "NormalizeObservation's statistics would reach neither evaluation nor the saved policy, which would be "
            "scored on inputs that it never saw. Use env.normalize_obs=true in its place."
        )
    env, adapter, rng = config["env"], task.adapter, np.random.default_rng(0)
    obs, ale = task.stepper.reset(0)[1], getattr(task.env.unwrapped, "ale", None) if env["atari"] else None
    frame, deadline = ale and ale.getFrameNumber(), time.monotonic() + _SECONDS_FOR_AN_EPISODE
    for length in range(1, config["eval"]["max_steps"] + 1):
        _, obs, _, terminated, truncated, info = task.stepper.step(adapter.env_action(adapter.random_action(rng, obs)))
        if ale and length == 1 and (frames := ale.getFrameNumber() - frame) > env["action_repeat"]:
            yield f"An action lasts {frames} frames: a wrapper skips on top of env.action_repeat. {_OWN_PREPROCESSING}"
        if adapter.choice_dim and not adapter.mask and env["action_mask"] == "auto" and info.keys() & MASK_NAMES:
            yield "step() offers an action mask in info, but reset() does not. Add it, or set env.action_mask=none."
        may_be_cut = config["eval"]["episodes"] and config["eval"]["cut"] == "refused" and not time_limit(task.env)
        if terminated or truncated or ale or not may_be_cut or time.monotonic() > deadline:
            return
    yield cut_episode(config["eval"]["max_steps"]) + "."


def _adapts(layer: gymnasium.Env, kind: type) -> bool:
    return isinstance(layer, kind) and layer.get_wrapper_attr("update_running_mean")
