"""Scores a policy on an environment of its own."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from rl_runner.config.tree import Config
from rl_runner.envs.checks import require_finite
from rl_runner.envs.player import Player, Step, cut_episode, new_player
from rl_runner.errors import StateIntact
from rl_runner.policies.policy import Policy
from rl_runner.seeds import derive_seed, preserved_globals


def play(policy: Policy, config: Config, purpose: str = "evaluation", render_mode: str | None = None) -> Iterator[Step]:
    """`eval.episodes` episodes. The environment is new and the seeds fixed, so nothing carries over between calls."""
    warnings = set[str]()
    with preserved_globals(), new_player(config, policy.adapter, render_mode) as player:
        yield from episodes([player], policy, config, warnings.add, purpose)
    for warning in warnings:
        print(f"warning: {warning}")


def episodes(
    players: list[Player], policy: Policy, config: Config, warn: Callable[[str], None], purpose: str = "evaluation"
) -> Iterator[Step]:
    """Each player takes the next episode when it is free, and one pass of the policy acts for all."""
    waiting, options = list(range(config["eval"]["episodes"]))[::-1], config["eval"]
    playing: dict[int, tuple[np.ndarray, np.random.Generator]] = {}  # by player
    while playing or waiting:
        for free in [index for index in range(len(players)) if index not in playing][: len(waiting)]:
            seed = derive_seed(config["seed"], purpose, waiting[-1])
            yield (step := players[free].begin(seed, waiting.pop()))
            playing[free] = step.flat, np.random.default_rng([seed, 2])
        rows, rngs = zip(*playing.values(), strict=True)
        actions = require_finite(policy.inner_actions(np.array(rows), rngs), "the policy's action")
        for index, action, rng in zip(list(playing), policy.adapter.env_actions(actions), rngs, strict=True):
            step = players[index].act(action)
            if step.cut and options["cut"] == "refused" and purpose == "evaluation":
                raise StateIntact(cut_episode(config).replace("An", "an", 1))
            if step.cut:
                warn(f"eval.max_steps cut episodes short: they score their first {options['max_steps']} steps.")
            yield step
            playing[index] = step.flat, rng
            if step.terminated or step.truncated:
                del playing[index]


def score(steps: Iterator[Step], should_stop: Callable[[], object] = lambda: False) -> dict[str, Any] | None:
    """The columns of eval.csv that describe the episodes; None if stopped."""
    rewards, successes = dict[int, list[float]](), []  # episodes begin in order
    with closing(steps):  # type: ignore[type-var]
        for step in steps:
            if should_stop():
                return None
            rewards.setdefault(step.episode, []).append(step.reward)
            if step.terminated or step.truncated:
                successes.append(step.success)
    returns, reported = list(map(math.fsum, rewards.values())), any(success is not None for success in successes)
    return {
        "return_mean": float(np.mean(returns)),
        "return_std": float(np.std(returns)),
        "length_mean": sum(len(each) - 1 for each in rewards.values()) / len(returns),
        "success_rate": float(np.mean([success or 0.0 for success in successes])) if reported else None,
    }
