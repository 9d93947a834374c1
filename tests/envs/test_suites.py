"""The suites by their plain ids, with their published settings."""

import json
from importlib.util import find_spec

import gymnasium
import numpy as np
import pytest
import torch
from parts import compose, drive, fingerprint, logged
from support import rlrun

import rl_runner
from rl_runner.config import env_ids
from rl_runner.config.tree import flatten
from rl_runner.envs.make import make_env
from rl_runner.envs.simulator import first_lane_seed
from rl_runner.envs.spaces import Adapter
from rl_runner.envs.suites import LOST_LIFE
from rl_runner.ground import opengl
from rl_runner.training.task import native_lanes

pytestmark = pytest.mark.second_tier

SMALL = ["algo.warmup_steps=30", "algo.batch_size=4", "algo.hidden=[8]", "total_steps=40", "eval.episodes=0"]


def env_of(*overrides):
    return make_env(compose("algo=dqn", *overrides)["env"], training=True)


def test_atari_gives_gymnasiums_own_frames():
    pytest.importorskip("ale_py")
    ours = env_of("env=ALE/Breakout-v5")
    theirs = gymnasium.wrappers.AtariPreprocessing(gymnasium.make("ALE/Breakout-v5", frameskip=1), noop_max=0)
    theirs = gymnasium.wrappers.FrameStackObservation(theirs, 4)
    assert (ours.reset(seed=1)[0] == theirs.reset(seed=1)[0]).all()
    for action in np.random.default_rng(0).integers(4, size=100):
        (mine, reward, *_, info), (other, their_reward, *_) = ours.step(action), theirs.step(action)
        assert ((mine == other).all(), reward, info[LOST_LIFE]) == (True, their_reward, False)


def test_ataris_limit_on_frames_is_a_time_limit_and_no_termination():
    pytest.importorskip("ale_py")
    env = env_of("env=ALE/Pong-v5", "env.kwargs.max_num_frames_per_episode=12")
    env.reset(seed=0)
    assert [env.step(0)[2:4] for _ in range(3)] == [(False, False), (False, False), (False, True)]


@pytest.mark.parametrize(
    ("game", "more"),
    [
        ("Breakout", []),
        ("SpaceInvaders", ["env.max_episode_steps=150"]),
        ("NameThisGame", ["env.max_episode_steps=300"]),  # which begins at its 134th frame
    ],
)
def test_ales_batch_plays_the_same_games_as_a_copy(game, more):
    pytest.importorskip("ale_py")
    config = compose("algo=dqn", f"env=ALE/{game}-v5", "env.kwargs.num_threads=2", *more)["env"]
    copy, view = make_env(config, training=True), make_env(config, training=True, lanes=2)
    assert Adapter.of(copy, game).leaves == Adapter.of(view, game).leaves
    copy.unwrapped.seed_game = lambda seed: copy.unwrapped.ale.setInt("random_seed", first_lane_seed(0) + 1)
    obs, batch, score = copy.reset(seed=0)[0], view.simulator, 0
    stacks = batch.reset(seed=0)[0]
    for action in np.random.default_rng(0).integers(4, size=2000):
        assert (stacks[1] == obs).all()
        obs, reward, terminated, truncated, _ = copy.step(action)
        stacks, _, *outcome, _ = batch.step(np.array([0, action]), stacks)
        assert [column[1] for column in outcome] == [reward, terminated, terminated or truncated]
        score = max(score, reward)
        if terminated or truncated:
            break
    assert (truncated and score > 1 and (stacks[1] == obs).all()) if more else terminated
    again = batch.reset(options={"reset_mask": np.array([False, True])})[0]
    assert (again[0] == stacks[0]).all() and (again[1] == copy.reset()[0]).all()
    for _ in range(5):
        assert (batch.step(np.array([0, 0]), again)[0][1] == copy.step(0)[0]).all()


def test_a_stopped_batch_of_games_goes_on_and_says_that_it_is_not_exact(here, stop_at):
    pytest.importorskip("ale_py")
    task = ["algo=dqn", "env=ALE/Pong-v5", *SMALL, "env.count=2", "env.vector=auto", "env.max_episode_steps=7"]
    stop_at(task := [*task, "network=data_efficient", "eval.episodes=1"], 32)
    run = rl_runner.train(task)
    assert not json.loads((run / "run.json").read_text())["exact"] and rl_runner.load_policy(run).step == 40
    assert {length for _, length in logged(run, "episode_length")} == {7}


@pytest.mark.parametrize(
    ("command", "batched"),
    [
        ("algo=pqn", True),
        ("algo=ppo", False),  # which resumes exactly
        ("algo=ppo env.vector=auto", True),
        ("algo=pqn env.atari=classic", False),
        ("algo=pqn env.kwargs.obs_type=rgb", False),
        ("algo=pqn env.action_repeat=2", False),
    ],
)
def test_which_atari_runs_take_the_batch(command, batched):
    pytest.importorskip("ale_py")
    assert (native_lanes(compose("env=ALE/Pong-v5", *command.split())) > 1) == batched


def test_a_lost_life_stops_bootstrapping_but_not_the_game_and_only_learning_sees_clipped_rewards():
    pytest.importorskip("ale_py")
    agent = drive(["algo=der", "env=ALE/SpaceInvaders-v5", "buffer.n_step=1", "buffer.capacity=2000"], 0)
    assert agent._task.env.unwrapped.ale.getFloat("repeat_action_probability") == 0
    while not (episode := agent.step()):
        pass
    table, layout = agent.buffer._table, agent.buffer._layout
    assert 3 <= table[:, layout.terminated].sum() <= 4  # a last life may be counted before the game ends
    assert episode[0]["episode_return"] == table[:, layout.reward].sum() > 10
    agent.buffer.choose = lambda rows: torch.from_numpy(table[:, layout.reward].argsort()[-rows:].copy())
    agent.buffer.priorities = None
    assert agent.learner.next_batch().reward.max() == 1


@pytest.mark.parametrize(
    ("command", "settings"),
    [
        (
            "algo=dqn env=ALE/Pong-v5",
            {"env.atari": "sticky", "algo.lr": 6.25e-5, "algo.learning_starts": 20_000, "algo.double": False},
        ),
        ("algo=qr_dqn env=ALE/Pong-v5", {"algo.lr": 5e-5, "algo.target_every": 2500, "eval.epsilon": 0.001}),
        ("algo=c51 env=PongNoFrameskip-v4", {"algo.lr": 2.5e-4, "algo.exploration.decay_steps": 1_000_000}),
        ("algo=rainbow env=ALE/Pong-v5 env.atari=100k", {"total_steps": 100_000, "eval.episodes": 100}),
        ("algo=der env=ALE/Pong-v5", {"env.atari": "100k", "buffer.n_step": 10, "algo.updates_per_step": 1}),
        ("algo=der env=ALE/Pong-v5 buffer=uniform", {"env.atari": "100k", "buffer.n_step": 10}),
        ("algo=der env=ALE/Pong-v5 buffer.n_step=20", {"env.atari": "100k", "buffer.n_step": 20}),
        ("algo=der algo.name=mine env=ALE/Pong-v5", {"env.atari": "100k", "total_steps": 100_000}),
        ("algo=dqn env=ale_py:PongNoFrameskip-v4", {"env.atari": None, "total_steps": 1_000_000}),
        ("algo=dqn env=MinAtar/Breakout-v0", {"algo.optimizer": "centered_rmsprop", "buffer.capacity": 100_000}),
        ("algo=rainbow env=MinAtar/Breakout-v0", {"algo.value_range": [-100, 100], "network.padding": 1}),
    ],
)
def test_tuned_settings_are_the_published_ones(command, settings):
    pytest.importorskip("minatar" if "MinAtar" in command else "ale_py")
    assert flatten(compose(*command.split())).items() >= settings.items()


@pytest.mark.parametrize(
    ("package", "command"),
    [
        ("ale_py", "algo=dqn env=ALE/Pong-v5 network=data_efficient"),
        ("minatar", "algo=dqn env=MinAtar/Breakout-v1"),
        ("minigrid", "algo=dqn env=MiniGrid-DoorKey-5x5-v0"),
    ],
)
def test_a_suite_resumes_exactly(here, stop_at, package, command):
    pytest.importorskip(package)
    overrides = [*command.split(), *SMALL, "eval.episodes=1", "eval.max_steps=10", "eval.cut=scored"]
    stop_at(overrides, lambda loop: loop.step == 35)
    assert fingerprint(rl_runner.train(overrides)) == fingerprint(rl_runner.train([*overrides, "out=unbroken"]))


def test_minatar_forgets_the_last_episodes_action():
    pytest.importorskip("minatar")
    env = env_of("env=MinAtar/Breakout-v0")
    env.reset(seed=0), env.step(3), env.step(3), env.reset(seed=0)
    assert env.unwrapped.game.last_action == 0


def test_minigrids_codes_get_a_plane_each():
    pytest.importorskip("minigrid")
    env = env_of("env=MiniGrid-DoorKey-5x5-v0")
    planes, codes = env.reset(seed=0)[0]["image"], env.unwrapped.gen_obs()["image"]
    assert (np.stack([part.argmax(2) for part in np.split(planes, [11, 17], 2)], 2) == codes).all()
    assert (planes.sum(2) == 3).all()


@pytest.mark.parametrize(
    ("package", "command"),
    [
        ("highway_env", "algo=dqn env=highway-fast-v0 algo.warmup_steps=3 total_steps=5"),
        ("shimmy", "algo=drq_v2 env=dm_control/cartpole-swingup-v0 env.pixels=true env.pixel_size=16 total_steps=32"),
    ],
)
def test_the_command_as_typed(here, package, command):
    if not find_spec(package):
        pytest.skip(f"{package} is not installed")
    rlrun(*SMALL, *command.split(), cwd=here)
    assert rl_runner.load_policy(here / "outputs").step == int(command.rpartition("total_steps=")[2])


@pytest.mark.parametrize("more", [[], ["env.count=2"]])
def test_copies_of_a_mujoco_task_leave_each_others_pictures_alone(here, more):
    if not (find_spec("mujoco") and (opengl._draws("egl") or opengl._draws("osmesa"))):
        pytest.skip("MuJoCo cannot draw here")
    task = ["algo=sac", "env=InvertedPendulum-v5", "env.pixels=true", "env.pixel_size=16", "eval.every=20", *more]
    rlrun(*SMALL, *task, "eval.episodes=2", cwd=here)
    rlrun(*SMALL, *task, "out=unscored", cwd=here)
    scored, unscored = (rl_runner.load_policy(here / out).module.parameters() for out in ("outputs", "unscored"))
    assert all(map(torch.equal, scored, unscored))


def test_a_missing_package_names_its_extra(monkeypatch):
    monkeypatch.setitem(env_ids._SUITES, "nowhere/", ("not_installed", "atari"))
    with pytest.raises(rl_runner.BadInput, match=r'"\.\[atari\]"'):
        compose("env=Nowhere/Pong-v5")


def test_a_function_makes_the_environment():
    assert env_of("env=pixel_toys:make_spot", "env.kwargs.size=9").observation_space.shape == (9, 9, 3)
