"""MuJoCo Playground, for real. Compiling is slow, so these run only with RLRUN_PLAYGROUND=1 and the extra."""

import json
import os

import numpy as np
import pytest
from grid import PPO
from parts import TINY, compose, logged

import rl_runner
from rl_runner.envs.make import make_env

pytestmark = pytest.mark.skipif(not os.environ.get("RLRUN_PLAYGROUND"), reason="RLRUN_PLAYGROUND is not set")
TASK = [*TINY, "algo=ppo", *PPO, "env=playground/CartpoleBalance", "env.count=2", "env.max_episode_steps=5"]


def batch(*overrides):
    return make_env(compose(*TASK, *overrides)["env"], training=True, lanes=2).simulator


def test_each_episode_has_its_own_start_and_ends_on_its_own_observation():
    pool, push = batch(), np.ones((2, 1), np.float32)
    starts = [pool.reset(seed=1)[0], obs := pool.reset(seed=0)[0]]
    for age in range(1, 6):
        speed = obs[:, -2]
        obs, reached, reward, terminated, ended, infos = pool.step(push, obs)
        assert (reached[:, -2] > speed + 0.05).all() and (ended == (age == 5)).all() and not terminated.any()
    assert infos[0]["reward/upright"] > 0.9 and (reward > 0).all()
    again = pool.reset(options={"reset_mask": np.array([True, False])})[0]
    assert (again[1] == obs[1]).all() and abs(again[0, -2]) < 0.05
    assert pool.step(push, again)[4].tolist() == [False, True]
    assert len({row.tobytes() for row in (*starts[0], *starts[1], again[0])}) == 5
    assert (pool.reset(seed=0)[0] == starts[1]).all()


@pytest.mark.parametrize("vector", ["auto", "copies"])
def test_it_trains_and_resumes_exactly_only_as_copies(here, stop_at, vector):
    stop_at(task := [*TASK, f"env.vector={vector}"], 54)
    run = rl_runner.train(task)
    assert {length for _, length in logged(run, "episode_length")} == {5}
    assert json.loads((run / "run.json").read_text())["exact"] == (vector == "copies")


def test_it_is_drawn():
    env = make_env(compose(*TASK, "env.pixels=true", "env.pixel_size=16")["env"], training=False)
    assert env.reset(seed=0)[0].std() > 0


def test_an_unknown_id_gets_a_suggestion():
    with pytest.raises(rl_runner.BadInput, match="Did you mean playground/CheetahRun"):
        compose("env=playground/cheetah-run")
