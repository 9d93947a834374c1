"""The agent's own steps have infos and training's wrappers, and demonstrations have neither."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import rl_runner

PARTS = "observation", "achieved_goal", "desired_goal"
SETTINGS = {"algo": "dqn", "algo.hidden": [8], "total_steps": 0, "eval.episodes": 1, "demos.path": "demos.npz"}


class Tolled(gymnasium.Env):
    """One step, which reaches the goal."""

    observation_space = spaces.Dict({part: spaces.Box(-2, 2, (1,)) for part in PARTS})
    action_space = spaces.Discrete(2)

    def __init__(self, reads=None):
        self.reads = reads

    def compute_reward(self, achieved, desired, info):
        toll = info["toll"] if self.reads == "key" else info.get("toll", 0) if self.reads else 0
        return -np.abs(achieved - desired).sum(-1) - toll

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return dict.fromkeys(PARTS, np.zeros(1, np.float32)), {}

    def step(self, action):
        place, info = np.ones(1, np.float32), {"toll": 0.5}
        return dict.fromkeys(PARTS, place), self.compute_reward(place, place, info), True, False, info


@pytest.fixture(autouse=True)
def demos(here):
    arrays = {f"observations/{part}": np.zeros((1, 1)) for part in PARTS}
    arrays |= {f"next_observations/{part}": np.ones((1, 1)) for part in PARTS}
    np.savez("demos.npz", **arrays, actions=[1], rewards=[-0.5], terminals=[True], timeouts=[False])


@pytest.mark.parametrize("reads", ["key", "default"])
def test_her_refuses_demonstrations_if_the_reward_reads_info(reads):
    settings = SETTINGS | {"buffer": "her", "env.kwargs.reads": reads}
    with pytest.raises(rl_runner.BadInput, match="depends on info, which demonstrations lack"):
        rl_runner.train(settings, env=Tolled)
    rl_runner.train(settings | {"demos.path": None}, env=Tolled)


def test_her_takes_demonstrations_otherwise():
    run = rl_runner.train(SETTINGS | {"buffer": "her"}, env=Tolled)
    assert not json.loads((run / "run.json").read_text())["warnings"]


def test_a_run_warns_that_train_wrappers_miss_the_demonstrations():
    run = rl_runner.train(SETTINGS | {"env.train_wrappers": ["SparseReward"]}, env=Tolled)
    (warning,) = json.loads((run / "run.json").read_text())["warnings"]
    assert "The demonstrations keep the file's rewards" in warning
