"""The agent's own steps have infos and training's wrappers, and demonstrations have neither."""

import json
from contextlib import nullcontext

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import rl_runner
from rl_runner.cli import resume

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


class Changes(gymnasium.Wrapper):
    def __init__(self, env, what):
        super().__init__(env)
        self.what = what

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        assert self.env.reads is None  # a wrapper may reach into the task
        bonuses = {"scale": reward, "end": terminated, "success": info.get("is_success", 0)}
        obs = obs | {"observation": obs["observation"] / 2} if self.what == "obs" else obs
        return obs, reward + bonuses.get(self.what, 0), terminated, truncated, info


class Unpaid(Tolled):
    """Random steps never reach what the demonstrations were paid for."""

    def step(self, action):
        return super().step(action)[0], 0.0, False, True, {}


@pytest.mark.parametrize(
    ("what", "more", "refused"),
    [
        *[(what, {}, "rewards") for what in ("scale", "end", "success")],
        ("obs", {"algo": "bc"}, "observations"),
        ("scale", {"algo": "bc"}, None),
        ("scale", {"reward": "adversarial", "buffer.n_step": 1}, None),
        ("nothing", {}, None),
    ],
)
def test_train_wrappers_may_not_change_what_is_learned_from_demonstrations(what, more, refused):
    settings = SETTINGS | more | {"env.train_wrappers": [{"class": Changes, "what": what}]}
    with pytest.raises(rl_runner.BadInput, match=f"the agent's {refused}, but") if refused else nullcontext():
        rl_runner.train(settings, env=Unpaid)


def test_a_file_may_already_pay_as_a_wrapper_does():
    np.savez("demos.npz", **dict(np.load("demos.npz")) | {"rewards": [1.0]})
    rl_runner.train(SETTINGS | {"env.train_wrappers": ["SparseReward"]}, env=Tolled)


def test_a_stored_run_goes_on_and_warns_that_train_wrappers_miss_the_demonstrations(monkeypatch, stop_at, here):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("rl_runner.preflight.check.check_train_wrappers", lambda *_: None)
        task = [f"env={__name__}:Tolled", "env.train_wrappers=[SparseReward]", "demos.path=demos.npz"]
        stop_at([*task, "algo=dqn", "total_steps=4", "eval.episodes=1"], 2)
    (run,) = here.glob("outputs/*/*/seed_0")
    assert resume.run([str(run)]) == 0 and rl_runner.load_policy(run).step == 4
    (warning,) = json.loads((run / "run.json").read_text())["warnings"]
    assert "The demonstrations keep the file's rewards" in warning
