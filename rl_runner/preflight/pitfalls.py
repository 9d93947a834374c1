"""Ways of setting a task up that would run, and give wrong numbers."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any
from zlib import crc32

import gymnasium
import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from rl_runner.config.tree import Config
from rl_runner.envs.layers import layers, time_limit
from rl_runner.envs.levels import Level, level_of, set_level
from rl_runner.envs.make import wrapper_call
from rl_runner.envs.masks import MASK_NAMES
from rl_runner.envs.player import cut_episode
from rl_runner.envs.simulator import OneLane
from rl_runner.preflight.random_play import random_action, random_steps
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
    if config["eval"]["episodes"] > 1 and _level_picks_the_episode(task):
        yield (
            "Each episode of evaluation starts from the environment's state_dict(), which holds what picks the "
            "episode, so they would all be alike. Keep a generator, or a place in your data, out of it: a resume "
            "brings those back in any case. Or set eval.episodes=1."
        )
    if isinstance(task.env.unwrapped, OneLane) and _resets_twice(task):
        yield (
            "When reset() follows an episode's end, the simulator's next step still only resets it, and would pass for "
            "a real one. Let reset() forget which lanes had ended. Gymnasium's AsyncVectorEnv needs shared_memory=True."
        )
    env, adapter, rng = config["env"], task.adapter, np.random.default_rng(0)
    obs, ale = task.stepper.reset(0)[1], getattr(task.env.unwrapped, "ale", None) if env["atari"] else None
    frame, deadline = ale and ale.getFrameNumber(), time.monotonic() + _SECONDS_FOR_AN_EPISODE
    for length in range(1, config["eval"]["max_steps"] + 1):
        _, obs, _, terminated, truncated, info = task.stepper.step(random_action(adapter, rng, obs))
        if ale and length == 1 and (frames := ale.getFrameNumber() - frame) > env["action_repeat"]:
            yield f"An action lasts {frames} frames: a wrapper skips on top of env.action_repeat. {_OWN_PREPROCESSING}"
        if adapter.choice_dim and not adapter.mask and env["action_mask"] == "auto" and info.keys() & MASK_NAMES:
            yield "step() offers an action mask in info, but reset() does not. Add it, or set env.action_mask=none."
        may_be_cut = config["eval"]["episodes"] and config["eval"]["cut"] == "refused" and not time_limit(task.env)
        if terminated or truncated or ale or not may_be_cut or time.monotonic() > deadline:
            return
    yield cut_episode(config["eval"]["max_steps"]) + "."


def _level_picks_the_episode(task: Task) -> bool:
    """Whether seeds give one and the same episode from a `state_dict()`, but a single step later another one."""

    def episode(seed: int, level: Level, steps: int | None = None) -> list[Any]:
        set_level(task.env, level)
        seen: list[Any] = []
        for step in islice(random_steps(task.stepper, task.adapter, seed=seed), steps):
            seen += crc32(step.obs.data), crc32(step.next_obs.data), step.reward
            if step.ended:
                break
        return seen

    if not (level := level_of(task.env)) or episode(0, level, steps=1) != episode(1, level, steps=1):
        return False
    if (first := episode(0, level)) != episode(1, level):
        return False
    episode(0, level, steps=1)
    return first != episode(1, {})


def _resets_twice(task: Task) -> bool:
    """Whether a seed's first step is always the same, but for an unpaid one where the episode before it has ended."""

    def first_step() -> tuple[float, bytes]:
        step = next(random_steps(task.stepper, task.adapter))
        return step.reward, step.next_obs.tobytes()

    _, usual = first_step(), first_step()
    has_ended = any(step.ended for step in random_steps(task.stepper, task.adapter, to_the_end=True))
    is_odd = has_ended and (after_end := first_step()) != usual and after_end[0] == 0
    return is_odd and all(first_step() == usual for _ in range(50))  # a few starts may be alike by chance


def _adapts(layer: gymnasium.Env, kind: type) -> bool:
    return isinstance(layer, kind) and layer.get_wrapper_attr("update_running_mean")
