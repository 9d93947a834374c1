"""Scores a policy on an environment of its own."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from rl_runner.config.tree import Config
from rl_runner.envs.checks import require_finite, success_of
from rl_runner.envs.make import make_env, time_limit
from rl_runner.policies.policy import Policy
from rl_runner.seeds import derive_seed, preserved_globals, seed_globals


class Step(NamedTuple):
    """Raw values, valid only until the environment's next step."""

    env: gymnasium.Env
    observation: Any
    action: Any = None  # None at a reset
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    success: float | None = None


def play(policy: Policy, config: Config, purpose: str = "evaluation", render_mode: str | None = None) -> Iterator[Step]:
    """`eval.episodes` episodes. The environment is new and the seeds fixed, so nothing carries over between calls."""
    seed, adapter = config["seed"], policy.adapter
    with preserved_globals():
        seed_globals(derive_seed(seed, "environment"))
        with closing(make_env(config["env"], training=False, render_mode=render_mode)) as env:
            limit = time_limit(env) or config["eval"]["max_steps"]
            for episode in range(config["eval"]["episodes"]):
                episode_seed = derive_seed(seed, purpose, episode)
                seed_globals(episode_seed)
                raw, _ = env.reset(seed=episode_seed)
                obs = require_finite(adapter.observation(raw), "the evaluation environment's observation")
                yield Step(env, raw)
                for length in range(1, limit + 1):
                    action = adapter.env_action(require_finite(policy.inner_action(obs), "the policy's action"))
                    raw, reward, terminated, truncated, info = env.step(action)
                    reward = require_finite(float(np.asarray(reward).item()), "the evaluation environment's reward")
                    obs = require_finite(adapter.observation(raw), "the evaluation environment's observation")
                    truncated = bool(truncated) or length == limit
                    yield Step(env, raw, action, reward, bool(terminated), truncated, success_of(info))
                    if terminated or truncated:
                        break


def score(steps: Iterator[Step], should_stop: Callable[[], object] = lambda: False) -> dict[str, Any] | None:
    """The columns of eval.csv that describe the episodes; None if stopped. Success is judged at the last step."""
    returns, successes, rewards, length = [], [], [], 0
    with closing(steps):  # type: ignore[type-var]
        for step in steps:
            if should_stop():
                return None
            rewards.append(step.reward)
            length += step.action is not None
            if step.terminated or step.truncated:
                returns.append(math.fsum(rewards))
                successes.append(step.success)
                rewards.clear()
    reported = any(success is not None for success in successes)
    return {
        "return_mean": float(np.mean(returns)),
        "return_std": float(np.std(returns)),
        "length_mean": length / len(returns),
        "success_rate": float(np.mean([success or 0.0 for success in successes])) if reported else None,
    }
