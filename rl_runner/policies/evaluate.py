"""Scores a policy on an environment of its own."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from rl_runner.config.tree import Config
from rl_runner.envs.checks import require_finite
from rl_runner.envs.stepper import Player, Step, cut_episode, new_player
from rl_runner.errors import StateIntact
from rl_runner.policies.policy import Policy
from rl_runner.seeds import derive_seed, preserved_globals


def play(policy: Policy, config: Config, purpose: str = "evaluation", render_mode: str | None = None) -> Iterator[Step]:
    """`eval.episodes` episodes. The environment is new and the seeds fixed, so nothing carries over between calls."""
    warnings = set[str]()
    with preserved_globals(), new_player(config, policy.adapter, render_mode) as player:
        yield from episodes(player, policy, config, warnings.add, purpose)
    for warning in warnings:
        print(f"warning: {warning}")


def episodes(
    player: Player, policy: Policy, config: Config, warn: Callable[[str], None], purpose: str = "evaluation"
) -> Iterator[Step]:
    for episode in range(config["eval"]["episodes"]):
        yield (step := player.begin(seed := derive_seed(config["seed"], purpose, episode)))
        rng = np.random.default_rng([seed, 2])
        while not (step.terminated or step.truncated):
            action = require_finite(policy.inner_action(step.flat, rng), "the policy's action")
            step = player.act(policy.adapter.env_action(action))
            if step.cut and config["eval"]["cut"] == "refused" and purpose == "evaluation":
                raise StateIntact(cut_episode(config).replace("An", "an", 1))
            yield step
        if step.cut:
            warn(f"eval.max_steps cut episodes short: they score their first {config['eval']['max_steps']} steps.")


def score(steps: Iterator[Step], should_stop: Callable[[], object] = lambda: False) -> dict[str, Any] | None:
    """The columns of eval.csv that describe the episodes; None if stopped."""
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
