"""Scores a policy on an environment of its own."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from rl_runner.config.tree import Config
from rl_runner.demos.recording import counted
from rl_runner.envs.checks import require_finite
from rl_runner.envs.construct import has_batched_form
from rl_runner.envs.layers import time_limit
from rl_runner.envs.levels import level_of
from rl_runner.envs.make import opened_env
from rl_runner.envs.native import Native
from rl_runner.envs.player import Player, Step, cut_episode, new_player
from rl_runner.envs.recipe import Recipe, seed_every_global
from rl_runner.envs.simulator import OneLane
from rl_runner.errors import StateIntact
from rl_runner.ground.seeds import derive_seed, preserved_globals
from rl_runner.policies.policy import Policy


def play(policy: Policy, config: Config, purpose: str = "evaluation", render_mode: str | None = None) -> Iterator[Step]:
    """`eval.episodes` episodes. The environment is new and the seeds fixed, so nothing carries over between calls."""
    warnings = set[str]()
    if purpose != "evaluation" or config["seed"] != policy.config["seed"]:  # other episodes, also for a stored run
        config = config | {"env": config["env"] | {"own_startup": True}}
    recipe = _as_trained(policy, config)
    if is_scored_in_batch(policy, config) and purpose == "evaluation" and not render_mode:
        with preserved_globals():
            yield from on_new_batch(policy, config, warnings.add)
    else:
        with preserved_globals(), new_player(recipe, policy.adapter, render_mode) as player:
            yield from episodes([player], policy, config, warnings.add, purpose)
    for warning in warnings:
        print(f"warning: {warning}")


def _as_trained(policy: Policy, config: Config) -> Recipe:
    """Another seed gives other episodes, but not another draw of a task that the constructor makes."""
    return Recipe.of(config)._replace(seed=policy.config["seed"])


def evaluated_at(step: int, config: Config) -> Config:
    """With as many episodes as a run plays at that step."""
    options = config["eval"]
    if step == 0 and options["first_episodes"] and config["total_steps"]:
        return config | {"eval": options | {"episodes": min(options["episodes"], options["first_episodes"])}}
    return config


def is_scored_in_batch(policy: Policy, config: Config) -> bool:
    """As its own task was, unless `config` asks for another, or for what only one environment can do."""
    is_own_task = config["env"]["id"] == policy.config["env"]["id"] and not policy.adapter.mask
    return config["eval"]["at_once"] == "batch" and is_own_task and has_batched_form(config["env"])


def _level(policy: Policy, config: Config) -> dict[int, Any] | None:
    """None for the one that the environment is built with."""
    return None if policy.level and config["eval"].get("fixed_level") else policy.level


def _heeding_cuts(step: Step, config: Config, warn: Callable[[str], None], purpose: str = "evaluation") -> Step:
    if step.cut and config["eval"]["cut"] == "refused" and purpose == "evaluation":
        raise StateIntact(cut_episode(config["eval"]["max_steps"]).replace("An", "an", 1))
    if step.cut:
        warn(f"eval.max_steps cut episodes short: they score their first {config['eval']['max_steps']} steps.")
    return step


def on_new_batch(policy: Policy, config: Config, warn: Callable[[str], None]) -> Iterator[Step]:
    """A simulator's `state_dict()` is for as many lanes as it trains, and so are its scores on training's batch."""
    count, options = config["env"]["count"], config["eval"]
    _as_trained(policy, config).seed_startup("evaluation")
    lanes = count if policy.level or options["on"] == "training_env" else min(count, options["episodes"])
    with opened_env(config["env"], training=False, lanes=lanes) as view:
        if isinstance(view.unwrapped, OneLane):
            yield from on_batch(view, policy, config, warn)
        else:  # its one lane is an ordinary environment
            yield from episodes([Player(view, policy.adapter, Recipe.of(config))], policy, config, warn)


def on_batch(view: Any, policy: Policy, config: Config, warn: Callable[[str], None]) -> Iterator[Step]:
    """Each lane counts only with its first episode, or short ones would count more often."""
    options, simulator, adapter = config["eval"], view.unwrapped.simulator, policy.adapter
    count, limit = simulator.env.num_envs, None if time_limit(view) else options["max_steps"]
    level = level_of(view) if (given := _level(policy, config)) is None else given
    for first in range(0, options["episodes"], count):
        envs = Native(Recipe.of(config), adapter, simulator, first)
        rng = np.random.default_rng([config["seed"], first])
        # Lanes may differ, as in their terrain, so one is drawn from each of as many stretches as there are episodes.
        stretches = np.array_split(np.arange(count), min(count, options["episodes"] - first))
        playing, length = [int(rng.choice(stretch)) for stretch in stretches], 0
        envs.start_from(level)
        seed_every_global(derive_seed(config["seed"], "evaluation", first))
        memory = policy.new_memory(count)
        yield from (Step(None, None, envs.obs, episode=first + lane) for lane in playing)
        while playing:
            envs.begin()
            obs, actions, length = np.asarray(envs.obs), np.tile(adapter.resting_action, (count, 1)), length + 1
            actions[playing] = require_finite(
                policy.inner_actions(obs[playing], [rng] * len(playing), memory, playing), "the policy's action"
            )
            if (explores := rng.random(count) < options["epsilon"]).any():
                actions[explores] = np.reshape(adapter.random_action(rng, obs[explores]), (explores.sum(), -1))
            step = envs.step(actions)
            memory.note_actions(actions, slice(None))
            memory.note_rewards(step.reward, slice(None))
            for lane in list(playing):
                ended = bool(step.ended[lane])
                cut = length == limit and not ended
                success = envs.success(lane, step.infos) if cut else step.successes.get(lane)
                outcome = step.reward[lane], False, ended or cut, success, cut, first + lane
                yield _heeding_cuts(Step(None, None, obs[lane], actions[lane], *outcome), config, warn)
                if ended or cut:
                    playing.remove(lane)


def episodes(
    players: list[Player], policy: Policy, config: Config, warn: Callable[[str], None], purpose: str = "evaluation"
) -> Iterator[Step]:
    """Each player takes the next episode when it is free, and one pass of the policy acts for all."""
    waiting = list(range(config["eval"]["episodes"]))[::-1]
    trained = policy.config["env"]
    level, trained_lanes = _level(policy, config), trained["count"] if trained["vector"] == "auto" else 1
    playing: dict[int, tuple[np.ndarray, np.random.Generator, np.random.Generator]] = {}  # by player
    memory, adapter, epsilon = policy.new_memory(len(players)), policy.adapter, config["eval"]["epsilon"]
    while playing or waiting:
        for free in [index for index in range(len(players)) if index not in playing][: len(waiting)]:
            seed = derive_seed(config["seed"], purpose, waiting[-1])
            yield (step := players[free].begin(seed, waiting.pop(), level, trained_lanes))
            playing[free] = step.flat, np.random.default_rng([seed, 2]), np.random.default_rng([seed, 1])
            memory.clear(free)
        lanes, (rows, rngs, explorers) = list(playing), zip(*playing.values(), strict=True)
        actions = require_finite(policy.inner_actions(np.array(rows), rngs, memory, lanes), "the policy's action")
        for row, explorer in enumerate(explorers if epsilon else ()):
            if explorer.random() < epsilon:
                actions[row] = adapter.random_action(explorer, rows[row])
                memory.note_actions(actions, lanes)
        for index, action in zip(lanes, adapter.env_actions(actions), strict=True):
            yield (step := _heeding_cuts(players[index].act(action), config, warn, purpose))
            playing[index] = step.flat, *playing[index][1:]
            memory.note_rewards(step.reward, index)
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


def describe_score(scores: dict[str, Any], config: Config) -> str:
    success = "" if scores["success_rate"] is None else f", success {scores['success_rate']:.0%}"
    return (
        f"return {scores['return_mean']:.3f} +/- {scores['return_std']:.3f}, length {scores['length_mean']:.1f}"
        f"{success} ({counted(config['eval']['episodes'], 'episode')}, seed {config['seed']})"
    )
