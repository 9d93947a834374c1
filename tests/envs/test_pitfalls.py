"""Settings that would give wrong numbers are made right, or refused before anything is written."""

import itertools
import json
import math
from functools import partial
from importlib.util import find_spec

import mujoco
import numpy as np
import pytest
import torch
from grid import PPO
from parts import TINY, WALK, compose, drive, fingerprint, logged, returns

import rl_runner
from rl_runner import BadInput, RunFailed
from rl_runner.cli import eval as eval_command
from rl_runner.config.tree import flatten
from rl_runner.envs.make import opened_env

PONG = "algo=dqn env=PongNoFrameskip-v4"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{PONG} env.wrappers=[{{class:MaxAndSkipObservation,skip:4}}]", "rlrun already skips"),
        (f"{PONG} env.train_wrappers=[gymnasium.wrappers.AtariPreprocessing]", "rlrun already skips"),
        (f"{PONG} env.wrappers=[envs.pitfalls:Skips]", "lasts 8 frames"),
        ("algo=dqn env=Breakout-v4", "ALE/Breakout-v5.*BreakoutNoFrameskip-v4"),
        ("env=Pendulum-v1 env.wrappers=[NormalizeReward]", "env.train_wrappers"),
        ("env=Pendulum-v1 env.wrappers=[NormalizeObservation]", "env.normalize_obs=true"),
        ("env=Pendulum-v1 env.train_wrappers=[NormalizeObservation]", "env.normalize_obs=true"),
        (
            "env=toys:Walk-v0 buffer=her env.train_wrappers=[toys:PayDouble]",
            "two kinds of reward.*env.check_goals=false",
        ),
        ("env=Hopper-v5 env.wrappers=[{class:envs.pitfalls:Kicks,at:3}]", "went unstable"),
        ("env=toys:Counter", "still going at eval.max_steps=10000.*env.max_episode_steps"),
        ("algo=ppo env=Pendulum-v1 algo.warmup_steps=0 buffer.capacity=2048", "within the first rollout"),
        ("algo=c51 env=Acrobot-v1 algo.gamma=1", "algo.value_range"),
        ("algo=dac env=Pendulum-v1 demos.path=x algo.reward_shift=-1", "reward_shift edits the environment's"),
        ("env=Pendulum-v1 eval.actions=sampled", "no distribution"),
        ("env=Pendulum-v1 env.standardize=[speed]", "fields are observation"),
        ("env.frame_stack=100000000", "from 1 to 1000"),
        (f"algo.hidden={[4] * 101}".replace(" ", ""), "1 to 100 layer widths"),
        ("device.graphs=true", "auto or false"),
    ],
    ids=lambda text: text[:70],
)
def test_refusals(here, command, message):
    if "algo=dqn" in command:
        pytest.importorskip("ale_py")
    small = [one for one in TINY if not one.startswith(("tuned", "eval.cut"))]
    with pytest.raises(BadInput, match=message):
        rl_runner.train([*small, *command.split()])
    assert not list(here.iterdir())


def test_mujocos_own_clock_is_stopped_and_a_users_goes_on():
    def seconds_of_a_step():
        with opened_env(compose("algo=td3", "env=Hopper-v5")["env"], training=True) as env:
            env.reset(seed=0)
            env.step(np.zeros(3))
            return env.unwrapped.data.timer[0].duration

    assert seconds_of_a_step() == 0
    mujoco.set_mjcb_time(partial(next, itertools.count()))
    try:
        assert seconds_of_a_step() > 0
    finally:
        mujoco.set_mjcb_time(None)


def test_a_simulation_that_goes_unstable_later_fails_the_run(here):
    with pytest.raises(RunFailed, match=r"At step 250, .*went unstable"):
        rl_runner.train(
            [*TINY, "env=Hopper-v5", "env.train_wrappers=[{class:envs.pitfalls:Kicks,at:250}]", "total_steps=300"]
        )


@pytest.mark.parametrize(
    ("command", "settings"),
    [
        ("algo=dqn env=PongNoFrameskip-v4", {"env.atari": "classic"}),
        ("algo=dqn env=PongNoFrameskip-v0", {"env.atari": "sticky"}),
        (
            "algo=der env=PongNoFrameskip-v4",
            {"env.atari": "100k", "eval.first_episodes": 2, "algo.value_range": [-10, 10]},
        ),
        ("algo=c51 env=CartPole-v1 algo.gamma=0.99 algo.reward_scale=1", {"algo.value_range": [0, 100]}),
        ("algo=c51 env=CartPole-v1 algo.gamma=0.999", {"algo.value_range": None}),
        ("algo=c51 env=CartPole-v1 algo.terminal_reward=-1", {"algo.value_range": None}),
        ("algo=c51 env=CartPole-v1 env.train_wrappers=[toys:PayDouble]", {"algo.value_range": None}),
        ("algo=der env=PongNoFrameskip-v4 algo.reward_shift=1", {"algo.value_range": None}),
        ("algo=iql env=Hopper-v4 demos.path=x", {"algo.return_span": 1000}),
        ("algo=iql env=Pendulum-v1 demos.path=x", {"algo.return_span": None}),
        (
            "algo=simba_v2 env=dm_control/cheetah-run-v0",
            {"env.action_repeat": 2, "algo.gamma": 0.99, "algo.critics": 1},
        ),
        ("algo=drq_v2 env=dm_control/quadruped-run-v0", {"buffer.capacity": 100_000}),
        ("algo=rlpd env=AntMaze_UMaze-v5 demos.path=x", {"algo.subset": 1, "algo.entropy_in_target": False}),
        ("algo=rlpd env=AntMaze_UMazeDense-v5 demos.path=x", {"algo.subset": 2, "algo.entropy_in_target": True}),
    ],
)
def test_the_authors_settings(command, settings):
    for part, package in {"Pong": "ale_py", "dm_control": "shimmy", "AntMaze": "gymnasium_robotics"}.items():
        if part in command and not find_spec(package):
            pytest.skip(f"{package} is not installed")
    assert flatten(compose(*command.split())).items() >= settings.items()


def test_a_time_limit_that_an_inner_one_would_undercut_is_refused(here):
    task = [*TINY, "env=toys:short_counter", "total_steps=0"]
    for more, found in (("env.max_episode_steps=7", 6), ("env.max_episode_steps=4 env.action_repeat=2", 3)):
        with pytest.raises(BadInput, match=f"no effect.*after {found} steps"):
            rl_runner.train([*task, *more.split()])
    with pytest.raises(BadInput, match=r"eval\.envs\.long: .*no effect"):
        rl_runner.train([*task, "eval.envs.long.max_episode_steps=7"])
    run = rl_runner.train([*task, "env.max_episode_steps=3", "env.action_repeat=2"])
    assert returns(run) == {0: 6}
    with pytest.raises(BadInput, match="no effect"):
        eval_command.run([str(run), "env.max_episode_steps=4"])


def test_the_first_evaluation_can_be_short(here, capsys):
    task = [*TINY, "env=Pendulum-v1", "env.max_episode_steps=3", "total_steps=1"]
    short, one, two = (
        returns(rl_runner.train([*task, more, f"out={more}"]))
        for more in ("eval.first_episodes=1", "eval.episodes=1", "eval.episodes=2")
    )
    assert (short[0], short[1]) == (one[0], two[1]) and one[0] != two[0]
    eval_command.run([str(here / "eval.first_episodes=1"), "--policy", "best"])
    printed = capsys.readouterr().out
    assert printed.count("(1 episode,") == 2 and "identical" in printed


@pytest.mark.parametrize(("reward", "more"), [(-7.0, []), (30.0, ["algo=rainbow", "buffer.n_step=3"])])
def test_a_categorical_value_is_not_clamped(reward, more):
    settings = ["algo.gamma=0.8", "algo.lr=0.02", "algo.target_every=10", f"env.kwargs.reward={reward}"]
    agent = drive([*TINY, "algo=c51", "env=envs.pitfalls:Toll", *settings, *more], 500)
    assert agent.algorithm.policy.q(torch.zeros(1, 2)).max().item() == pytest.approx(reward / 0.2, rel=0.05)


def test_ppo_starts_with_a_deviation_of_one_unit_under_wide_bounds():
    algorithm = drive([*TINY, "algo=ppo", *PPO, "env=envs.pitfalls:Toll", "env.kwargs.bound=[100,2]"], 0).algorithm
    assert algorithm.log_std.tolist() == pytest.approx([-math.log(100), 0])


@pytest.mark.parametrize("algo", [["algo=ppo", *PPO], ["algo=discrete_sac"]], ids=["ppo", "sac"])
def test_a_softmax_policy_is_scored_saved_and_exported_by_its_draws(here, algo):
    task = [*TINY, *algo, "env=envs.pitfalls:Corridor", "total_steps=0", "eval.episodes=10"]
    run, greedy = rl_runner.train(task), rl_runner.train([*task, "eval.actions=greedy"])
    assert returns(greedy)[0] == -100 and returns(run)[0] > -40
    policy, seen = rl_runner.load_policy(run), np.ones(1, "f")
    chance = policy.module.q(torch.ones(1, 1)).softmax(1)[0, 1].item()
    assert np.mean([policy(seen) for _ in range(600)]) == pytest.approx(chance, abs=0.08)
    if "algo=ppo" in algo:
        runtime = pytest.importorskip("onnxruntime")
        from rl_runner.policies.export import to_onnx

        (actions,) = runtime.InferenceSession(to_onnx(policy)).run(None, {"observation": np.ones((4000, 1), "f")})
        assert actions.mean() == pytest.approx(chance, abs=0.05)


def test_a_gaussian_policy_can_be_sampled_too(here):
    task = [*TINY, "algo=ppo", *PPO, "env=envs.pitfalls:Toll", "env.kwargs.bound=[100]", "total_steps=0"]
    policy = rl_runner.load_policy(rl_runner.train([*task, "eval.actions=sampled"]))
    assert np.std([policy(np.zeros(2, "f")) for _ in range(600)]) == pytest.approx(1, abs=0.1)


def test_ppo_logs_its_last_update_and_an_extension_takes_that_back(here):
    task = [*WALK, "algo=ppo", *PPO, "log.every=1000"]
    assert [step for step, _ in logged(rl_runner.train([*task, "total_steps=24"]), "approx_kl")] == [24]
    assert fingerprint(rl_runner.train(task)) == fingerprint(rl_runner.train([*task, "out=unbroken"]))


def test_a_failed_run_logs_the_updates_before_its_failure(here):
    task = ["env=toys:Counter", "env.max_episode_steps=5", "env.kwargs.bad=crash", "env.kwargs.bad_at=30"]
    with pytest.raises(RunFailed, match="simulator broke"):
        rl_runner.train([*TINY, "algo=ppo", *PPO, *task, "log.every=1000"])
    run = next(here.rglob("run.json")).parent
    assert len(logged(run, "approx_kl")) == 1 and json.loads((run / "run.json").read_text())["status"] == "failed"
