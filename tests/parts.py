"""Builds single parts and tiny runs for the tests."""

import csv
from collections import namedtuple
from functools import cache

import numpy as np
import torch
from gymnasium import spaces

from rl_runner import Batch
from rl_runner.config.compose import Composer
from rl_runner.config.registry import part_class
from rl_runner.config.tree import assign
from rl_runner.envs.make import make_env
from rl_runner.envs.spaces import Adapter
from rl_runner.parts.base import Setup
from rl_runner.policies.record import write_demonstrations
from rl_runner.runs.manifest import manifest_paths, read_manifest
from rl_runner.training.agent import Agent

TINY = ["tuned=none", "algo.hidden=[8,8]", "algo.batch_size=8", "algo.warmup_steps=20", "eval.episodes=2"]
TINY += ["eval.every=40", "log.every=20", "total_steps=100", "buffer.capacity=1000", "device=cpu", "eval.cut=scored"]
WALK = ["env=toys:Walk-v0", *TINY]
composer = cache(Composer)
RawStep = namedtuple("RawStep", "observation action reward next_observation terminated truncated")


def compose(*overrides):
    return composer().compose(list(overrides)).config


def setup_for(*overrides, obs_dim=2, action_dim=1, absorbing=False, **fields):
    config = compose(*TINY, "demos.path=unused", *overrides)
    assign(config, "demos.path", None)
    discrete = config["algo"]["actions"] == "discrete"
    actions = spaces.Discrete(action_dim) if discrete else spaces.Box(-1, 1, (action_dim,))
    adapter = Adapter.from_spaces(spaces.Box(-9, 9, (obs_dim,)), actions, absorbing)
    return Setup(config, adapter, torch.device("cpu"), **fields)


def build(part, *overrides, **options):
    setup = setup_for(*overrides, **options)
    torch.manual_seed(0)
    return part_class(part, setup.config[part]["class"])(setup)


def column(*values):
    return torch.tensor(values, dtype=torch.float32).unsqueeze(1)


def random_batch(algorithm, rows=8, seed=0, **fields):
    generator = torch.Generator().manual_seed(seed)
    obs, next_obs = torch.randn(2, rows, algorithm.obs_dim, generator=generator)
    if algorithm.options.actions == "discrete":
        action = torch.randint(algorithm.action_dim, (rows, 1), generator=generator)
    else:
        action = torch.rand(rows, algorithm.action_dim, generator=generator) * 2 - 1
    reward = torch.randn(rows, 1, generator=generator)
    discount = 0.9 * (torch.arange(rows) % 4 > 0).float().unsqueeze(1)
    return Batch(obs, action, reward, next_obs, discount, **fields)


def drive(overrides, steps):
    """An agent after `steps` steps and the updates that they call for."""
    return advance(Agent(compose(*overrides)), steps)


def advance(agent, steps):
    while agent.learner.owed or agent.collector.step < steps:
        agent.learner.work(agent.collector.step) if agent.learner.owed else agent.step()
    return agent


def record_demonstrations(path, overrides, act, episodes):
    env, steps = make_env(compose(*overrides)["env"], training=False), []
    copy = lambda obs: {k: v.copy() for k, v in obs.items()} if isinstance(obs, dict) else obs.copy()  # noqa: E731
    for episode in range(episodes):
        obs, over = copy(env.reset(seed=episode)[0]), False
        while not over:
            action = act(obs)
            next_obs, reward, terminated, truncated, _ = env.step(action)
            steps.append(RawStep(obs, action, float(reward), obs := copy(next_obs), terminated, truncated))
            over = terminated or truncated
    write_demonstrations(path, steps)
    return path


def walk_demonstrations(folder, discrete):
    def act(obs):
        right = obs["desired_goal"][0] > obs["observation"][0]
        return 3 + int(right) if discrete else np.array([6 if right else 2], np.float32)

    overrides = ["env=toys:Walk-v0", f"env.kwargs.discrete={discrete}"]
    return record_demonstrations(folder / f"walk-{discrete}.npz", overrides, act, episodes=6)


def evaluations(run):
    """eval.csv without its wall times."""
    return [line.rpartition(",")[0] for line in (run / "eval.csv").read_text().splitlines()[1:]]


def returns(run):
    return {int(row.split(",")[0]): float(row.split(",")[1]) for row in evaluations(run)}


def logged(run, name):
    with (run / "train.csv").open() as file:
        return [(int(row["step"]), float(row["value"])) for row in csv.DictReader(file) if row["name"] == name]


def fingerprint(run):
    """All of a run's numbers: results, logs, policies, and the weights, moments and generators it ended with."""
    folder = run / "checkpoint"
    state = torch.load(folder / read_manifest(manifest_paths(folder)[0])["state"]["file"], weights_only=True)
    policies = [torch.load(run / f"policy_{which}.pt", weights_only=True) for which in ("last", "best")]
    return {
        "evaluations": evaluations(run),
        "curve": (run.parent / f"{run.name.removeprefix('seed_')}.txt").read_text(),
        "log": (run / "train.csv").read_text(),
        "policies": plain([{key: policy[key] for key in ("step", "weights", "normalizer")} for policy in policies]),
        **plain(state["agent"]["parts"]),
    }


def plain(value):
    if isinstance(value, torch.Tensor):
        return value.cpu().numpy().tobytes()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value
