"""EnvPool's tasks, for real."""

import json
import os
import sys

import numpy as np
import psutil
import pytest
from grid import PPO
from gymnasium.wrappers.vector import TransformReward
from parts import TINY, compose, drive, fingerprint, logged, returns
from support import rlrun

import rl_runner
from rl_runner import BadInput
from rl_runner.envs.layers import time_limit
from rl_runner.envs.make import make_env
from rl_runner.envs.native import Native
from rl_runner.ground.opengl import prepare_drawing
from rl_runner.runs.task import task_settings

pytestmark = pytest.mark.second_tier

envpool = pytest.importorskip("envpool")
CARTPOLE = [*TINY, "algo=ppo", *PPO, "env=envpool/CartPole-v1", "env.count=4"]


def env_of(*overrides, lanes=1):
    return make_env(compose(*CARTPOLE, *overrides)["env"], training=False, lanes=lanes)


def starts(*overrides):
    envs = drive([*CARTPOLE, *overrides], 0).envs
    envs.begin()
    return {row.tobytes() for row in envs.obs}


def test_a_seeded_reset_repeats_its_episode_whatever_came_before():
    env = env_of()
    first, other, again = (env.reset(seed=seed)[0].tolist() for seed in (2**32 - 1, 0, 2**32 - 1))
    assert first == again != other != env.reset()[0].tolist()


def test_no_two_lanes_share_a_stream():
    runs = [starts(f"seed={seed}", f"env.vector={vector}") for seed in (0, 1) for vector in ("auto", "copies")]
    pool = env_of(lanes=4).simulator
    adjacent = {row.tobytes() for seed in (0, 1) for row in pool.reset(seed=seed)[0]}
    assert len(adjacent.union(*runs)) == 24


def own_pool(num_envs):
    return TransformReward(envpool.make_gymnasium("CartPole-v1", num_envs=num_envs, seed=7), lambda reward: 2 * reward)


@pytest.mark.filterwarnings("ignore:.*precision lowered")
def test_a_pool_from_the_users_function_follows_the_runs_seed_too():
    assert starts(f"env={__name__}:own_pool") == starts() != starts(f"env={__name__}:own_pool", "seed=1")


def test_it_takes_one_thread_unless_asked_and_more_change_nothing_else():
    def threads(*overrides):
        env = env_of(*overrides, lanes=4)
        before = {thread.id for thread in psutil.Process().threads()}
        env.reset(seed=0)
        return len({thread.id for thread in psutil.Process().threads()} - before)

    assert threads() == threads("env.kwargs.num_threads=1") == threads("env.kwargs.num_threads=3") - 2
    assert starts("env.kwargs.num_threads=3") == starts()
    assert task_settings(compose(*CARTPOLE, "env.kwargs.num_threads=3")) == task_settings(compose(*CARTPOLE))


def test_replay_holds_no_reset_and_a_time_limit_does_not_terminate():
    agent = drive([*TINY, "env=envpool/Pendulum-v1", "env.count=4", "env.max_episode_steps=5"], 80)
    steps = agent.buffer.sample(500)
    assert isinstance(agent.envs, Native) and not steps.terminated.any() and (steps.reward < 0).all()
    turned = np.arccos((steps.obs[:, :2] * steps.next_obs[:, :2]).sum(1).clamp(max=1).numpy())
    assert turned == pytest.approx(0.05 * steps.next_obs[:, 2].abs().numpy(), abs=1e-3)


def test_a_time_limit_that_envpool_calls_a_termination_is_a_truncation():
    env = env_of("env=envpool/RubiksCube-v0")
    env.reset(seed=0)
    ends = [env.step(env.action_space.start)[2:4] for _ in range(200)]
    assert ends == [(False, False)] * 199 + [(False, True)]


def test_unbounded_observations_and_the_time_limit_are_read_as_such():
    env = env_of("env=envpool/CheetahRun-v1", "env.action_repeat=4")
    assert env.reset(seed=0)[0] in env.observation_space
    assert time_limit(env) == 250


@pytest.mark.parametrize("task", ["Hopper-v4", "CheetahRun-v1", "Acrobot-v1"])
def test_a_run_repeats_from_its_seed_and_its_policy_scores_the_same_again(here, task):
    overrides = [*CARTPOLE, f"env=envpool/{task}", "env.max_episode_steps=8"]
    run = rl_runner.train(overrides)
    assert {length for _, length in logged(run, "episode_length")} == {8}
    assert fingerprint(run) == fingerprint(rl_runner.train([*overrides, "out=again"]))


def test_a_single_environment_resumes_exactly(here, stop_at):
    stop_at(task := [*TINY, "env=envpool/Pendulum-v1", "env.max_episode_steps=15"], 50)
    assert fingerprint(rl_runner.train(task)) == fingerprint(rl_runner.train([*task, "out=unbroken"]))


def test_a_stopped_batch_keeps_what_it_learned_and_says_that_it_is_not_exact(here, stop_at):
    task = [*TINY, "env=envpool/Pendulum-v1", "env.count=4", "env.max_episode_steps=7", "algo.warmup_steps=8"]
    stop_at(task, 78)
    run, unbroken = rl_runner.train(task), rl_runner.train([*task, "out=unbroken"])
    assert not json.loads((run / "run.json").read_text())["exact"]
    assert [returns(run)[step] for step in (40, 80)] == [returns(unbroken)[step] for step in (40, 80)]
    assert {length for _, length in logged(run, "episode_length")} == {7} and max(returns(run)) == 100


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("env=envpool/cheetah-run", "Did you mean envpool/CheetahRun-v1"),
        ("env=EnvPool/pong-v5", "Use env=ALE/Pong-v5"),
        ("env=envpool/Go9x9-v1", "several players"),
        ("env=envpool/D1Basic-v1", "another program"),
        ("env=envpool/Game2048-v1 env.max_episode_steps=3", "does not end this task at 3 steps"),
        ("env=envpool/Tetris-v0", "each of the 14 choices, or env.action_mask=none"),  # its mask is of pairs
        ("env=envpool/MiniGrid-Empty-5x5-v0 env.mission=false", "env.actor_sees"),
        ("env.kwargs.seed=3", "the run's seed"),
        ("env.kwargs.batch_size=2", "env.count"),
        ("env.kwargs.gravity=2", "gravity.*Check env.kwargs"),
    ],
)
def test_refusals(here, override, message):
    with pytest.raises(BadInput, match=message):
        rl_runner.train([*CARTPOLE, *override.split()])
    assert not list(here.iterdir())


def test_its_mujoco_is_drawn_with_egl_and_refused_without(here, monkeypatch):
    task = [*TINY, "env=envpool/Hopper-v4", "env.pixels=true", "env.pixel_size=16", "env.max_episode_steps=2"]
    if prepare_drawing() is None and os.environ["MUJOCO_GL"] == "egl":
        rlrun(*task, "--dry-run", cwd=here)  # in a process that has not imported EnvPool yet
    monkeypatch.setenv("MUJOCO_GL", "disable")
    with pytest.raises(BadInput, match="only with EGL"):
        make_env(compose("env=envpool/Hopper-v4")["env"], training=False, render_mode="rgb_array")


def test_without_the_package_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    with pytest.raises(BadInput, match=r'"\.\[envpool\]"'):
        compose(*CARTPOLE)


@pytest.mark.parametrize(("algo", "task"), [("dqn", "CartPole-v1"), ("td3", "Hopper-v4")])
def test_a_task_gets_the_tuned_settings_of_gymnasiums(algo, task):
    choices = [f"env=envpool/{task}"], [f"env={task}"], [f"env={task}", "tuned=none"]
    pooled, plain, untuned = (compose(f"algo={algo}", *env)["algo"] for env in choices)
    assert pooled == plain != untuned


def test_a_batch_with_a_time_limit_is_never_cut_short(here):
    task = [*TINY, "env=envpool/Pendulum-v1", "env.count=4", "eval.max_steps=50", "total_steps=0"]
    assert rl_runner.load_results(rl_runner.train(task)).length_mean.tolist() == [200]


def test_lanes_that_are_reset_singly_get_their_own_rows():
    agent = drive(
        ["algo=ppo", "env=envpool/Pendulum-v1", "env.count=16", "env.stagger=4", "env.normalize_obs=false"], 0
    )
    for _ in range(6):
        agent.step()
        step = agent.collector.latest
        before, after = (np.arctan2(rows[:, 1], rows[:, 0]) for rows in (step.obs, step.next_obs))
        assert np.allclose(np.sin((after - before - 0.05 * step.next_obs[:, 2]) / 2), 0, atol=1e-5)
    assert agent.collector.lengths.tolist() == np.repeat([5, 4, 3, 2], 4).tolist()


def test_a_limit_of_0_leaves_the_end_to_the_task():
    agent = drive(["algo=ppo", "env=envpool/BabyAI-GoToObj-v0", "env.count=2"], 2 * 64)
    assert time_limit(env_of("env=envpool/BabyAI-GoToObj-v0")) is None
    assert agent.collector.lengths.max() < 64


def test_whole_numbered_actions_are_choices_under_their_mask():
    env = env_of("env=envpool/Cleaner-v0")
    assert env.action_space.nvec.tolist() == [4, 4, 4]
    assert env.reset(seed=0)[0]["action_mask"].reshape(3, 4)[:, [0, 3]].sum() == 0  # all start in the top left corner


def test_a_pools_lanes_are_weighed_before_they_are_made(here, monkeypatch):
    monkeypatch.setattr("rl_runner.preflight.memory.total_memory", lambda: 10**9)
    with pytest.raises(BadInput, match=r"env.count=512 would need at least [4-7]\.?\d* GB"):  # 11 MB each
        rl_runner.train(["algo=ppo", "env=envpool/CartpoleBalance-v1", "env.count=512", "--dry-run"])
    rl_runner.train(["algo=ppo", "env=envpool/CartPole-v1", "env.count=512", "--dry-run"])
