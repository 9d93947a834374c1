"""Tasks whose episodes depend on earlier ones, or that show only late what they report."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from parts import TINY, logged, returns

import rl_runner
from rl_runner.envs.carried import Carried


class Days(gymnasium.Env):
    """Goes through its days in turn, and each pays its number in all. A success is reported at that step alone."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, days, length, seed_rewinds=False, succeeds_at=0):
        self.days, self.length, self.seed_rewinds, self.succeeds_at = days, length, seed_rewinds, succeeds_at
        self.day = -1

    def reset(self, *, seed=None, options=None):
        self.day = 0 if self.seed_rewinds and seed is not None else (self.day + 1) % self.days
        self.age = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.age += 1
        over, info = self.age == self.length, {"success": True} if self.age == self.succeeds_at else {}
        return np.zeros(1, np.float32), self.day * over, False, over, info


def days(**kwargs):
    return [*TINY, "env=envs.test_histories:Days", *(f"env.kwargs.{key}={value}" for key, value in kwargs.items())]


@pytest.mark.parametrize("more", [{"length": 5}, {"length": 250}, {"length": 7, "seed_rewinds": True}])
def test_evaluation_meets_every_day(here, more):
    assert returns(rl_runner.train([*days(days=4, **more), "eval.episodes=4", "total_steps=0"])) == {0: 1.5}


@pytest.mark.parametrize("count", [2, 3, 4])
def test_so_does_training_where_a_seed_rewinds(here, count):
    run = rl_runner.train([*days(days=count, length=7, seed_rewinds=True), "total_steps=70"])
    assert {score for _, score in logged(run, "episode_return")} == set(range(count))


class SavedDays(Days):
    def state_dict(self):
        return {"day": self.day}

    def load_state_dict(self, state):
        self.day = state["day"]


def test_a_state_that_would_make_every_scored_episode_the_same_day_is_refused(here):
    task = [*days(days=4, length=5), "env=envs.test_histories:SavedDays", "total_steps=0"]
    task.remove("env=envs.test_histories:Days")
    with pytest.raises(rl_runner.BadInput, match="would all be alike"):
        rl_runner.train([*task, "eval.episodes=4"])
    assert returns(rl_runner.train([*task, "eval.episodes=1"])) == {0: 0}


class Coin(gymnasium.Env):
    """Carries nothing from one episode to the next."""

    def __init__(self, seed):
        self.side, self.chance = 0, np.random.default_rng(seed).integers

    def reset(self, *, seed=None, options=None):
        self.side = int(self.chance(2))


def test_a_value_that_each_reset_draws_is_no_count():
    assert not any(Carried(Coin(seed)).clears_on_seed(np.inf) for seed in range(100))


@pytest.mark.parametrize("repeat", [1, 2])
def test_a_success_counts_however_late_and_briefly_it_shows(here, repeat):
    task = [*days(days=1, length=500, succeeds_at=499), f"env.action_repeat={repeat}", "total_steps=0"]
    assert rl_runner.load_results(rl_runner.train(task)).success_rate.tolist() == [1]
    assert rl_runner.load_results(rl_runner.train([*task, "eval.success=last"])).success_rate.isna().all()


class Judge:
    KEY = "success"

    @staticmethod
    def verdict(age):
        return {Judge.KEY: True} if age == 499 else {}


def info_at(age):
    return Judge.verdict(age)


class Judged(gymnasium.Env):
    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.age += 1
        return np.zeros(1, np.float32), 0.0, False, self.age == 500, info_at(self.age)


def test_and_where_a_helper_reports_it(here):
    run = rl_runner.train([*TINY, "env=envs.test_histories:Judged", "total_steps=0", "eval.episodes=1"])
    assert rl_runner.load_results(run).success_rate.tolist() == [1]
