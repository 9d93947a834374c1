"""env.stagger: first episodes of different lengths, so that lanes do not keep in step."""

import shlex
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from parts import advance, compose, drive, fingerprint, logged

import rl_runner
from rl_runner.config.compose import Composer
from rl_runner.runs.folder import single_run

PPO = ["algo=ppo", "algo.hidden=[8]", "algo.rollout_steps=16", "algo.batch_size=8", "algo.epochs=1", "eval.episodes=1"]
DQN = ["algo=dqn", "algo.hidden=[8]", "algo.warmup_steps=8", "algo.batch_size=8", "buffer.n_step=3", "eval.episodes=1"]


class Age(gymnasium.Env):
    """Shows its age and pays 1, until it terminates at `life` steps or is truncated at 8."""

    observation_space, action_space = spaces.Box(0, 8, (1,)), spaces.Discrete(2)

    def __init__(self, life=9):
        self.life = life

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return np.float32([0]), {}

    def step(self, action):
        self.age += 1
        return np.float32([self.age]), 1.0, self.age == self.life, self.age == 8, {}


def ages(num_envs, mode="Disabled", lives=(9, 9, 9, 9)):
    return gymnasium.vector.SyncVectorEnv([partial(Age, life) for life in lives[:num_envs]], autoreset_mode=mode)


def task(name, *more):
    return [f"env={__name__}:{name}", "env.count=4", "env.stagger=8", "env.normalize_obs=false", *more]


def rounds(overrides, count):
    agent = drive(overrides, 0)
    return [advance(agent, agent.collector.step + 4).collector.latest for _ in range(count)]


@pytest.mark.parametrize("name", ["Age", "ages"])
def test_each_lanes_first_episode_alone_is_truncated_at_its_share(name):
    steps = rounds([*PPO, *task(name)], 20)
    for lane, first in enumerate([2, 4, 6, 8]):
        expected = [*range(first), *range(8), *range(8), *range(8)][:20]
        assert [step.obs[lane, 0] for step in steps] == expected
        assert [step.next_obs[lane, 0] for step in steps] == [age + 1 for age in expected]
        assert [n + 1 for n, step in enumerate(steps) if step.truncated[lane]] == list(range(first, 21, 8))
    assert not any(step.terminated.any() for step in steps)


def test_an_episode_that_ends_by_itself_first_is_whole_and_no_later_one_is_cut():
    steps = rounds([*PPO, *task("ages", "env.kwargs.lives=[4,3,4,5]")], 12)
    assert [np.flatnonzero(step.truncated).tolist() for step in steps] == [[], [0], *[[]] * 10]
    assert [np.flatnonzero(step.terminated).tolist() for step in steps[:5]] == [[], [], [1], [2], [3]]


@pytest.mark.parametrize("life", [9, 4], ids=["truncated at 8", "terminated at 4"])
def test_lanes_that_all_meet_a_limit_of_the_tasks_own_are_spread_over_that(life):
    steps = rounds([*PPO, *task("Age", "env.stagger=1000", f"env.kwargs.life={life}")], 40)
    limit = min(life, 8)
    assert sorted(steps[3 * limit - 1].next_obs[:, 0]) == [limit * share / 4 for share in (1, 2, 3, 4)]
    assert sum(np.sum(step.ended) for step in steps[-2 * limit :]) == 8  # and nothing more is cut


@pytest.mark.parametrize(
    "overrides",
    [[*PPO, *task("Age")], [*PPO, *task("ages", "network=gru", "network.window=4")], [*DQN, *task("Age")]],
    ids=["copies", "a batch with memory", "replay"],
)
def test_first_episodes_are_not_logged_and_a_resume_beside_a_cut_is_exact(here, overrides):
    whole = rl_runner.train([*overrides, "total_steps=64", "out=whole"])
    assert [value for _, value in logged(whole, "episode_return")] == [8] * 4
    for steps in (16, 20, 64):  # the first is the step at which a lane is cut
        parted = rl_runner.train([*overrides, f"total_steps={steps}", "out=parted"])
    assert fingerprint(parted) == fingerprint(whole)


@pytest.mark.parametrize(("stagger", "lost"), [(8, []), (0, [1])])
def test_only_a_cut_excuses_a_replay_that_does_not_end_where_its_episode_did(stagger, lost):
    envs = drive([*PPO, *task("Age", f"env.stagger={stagger}")], 4).envs
    envs.over = [1]
    assert envs.reenter() == lost


def test_lanes_that_a_resume_restarts_are_staggered_again():
    collector = drive([*PPO, *task("ages")], 40).collector
    assert not collector.cuts.any()
    collector.envs.reenter = lambda: [1, 3]
    assert not collector.reenter_episodes()
    assert collector.cuts.tolist() == [0, 4, 0, 8]


@pytest.mark.parametrize(
    ("overrides", "steps"),
    [
        ("algo=ppo env=Pendulum-v1 env.count=64", 200),
        ("algo=ppo env=Pendulum-v1 env.count=63", 0),
        (f"algo=ppo env={__name__}:Age env.count=64", 1000),  # whose limit is its own
        ("algo=ppo env=CartPole-v1 env.count=64", 0),  # whose batch cannot reset one lane
        ("algo=dqn env=MountainCar-v0 env.count=64", 0),
    ],
)
def test_ppo_staggers_many_lanes_over_the_time_limit(here, overrides, steps):
    run = rl_runner.train([*overrides.split(), "total_steps=0", "eval.episodes=0"])
    assert single_run(run).read_config()["env"]["stagger"] == steps


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_simulator_that_resets_by_itself_is_refused(here, mode):
    with pytest.raises(rl_runner.BadInput, match=r"env\.stagger needs env\.vector=copies"):
        rl_runner.train([*PPO, *task("ages", f"env.kwargs.mode={mode}")])


def test_a_saved_config_does_not_keep_the_settings_of_another_count(here):
    run = rl_runner.train(["algo=ppo", "env=Pendulum-v1", "total_steps=0", "eval.episodes=0"])
    saved = Composer([run])
    assert saved.compose(["env.count=8"]).config["algo"]["rollout_steps"] == 2048
    with pytest.raises(rl_runner.BadInput, match="no longer follow") as refusal:
        saved.compose(["env.count=1024"])
    advice = shlex.split(str(refusal.value).partition("Add ")[2].partition(", or give")[0])
    followed, fresh = saved.compose(["env.count=1024", *advice]).config, compose("algo=ppo", "env.count=1024")
    assert {key for key in fresh["algo"] if followed["algo"][key] != fresh["algo"][key]} == {"log_std"}  # settled
    assert (followed["env"]["stagger"], followed["total_steps"]) == (None, 8_192_000)
