import itertools

import gymnasium
import numpy as np
import pytest
from envs.simulators import Clocks
from parts import compose

import rl_runner
from rl_runner.envs.make import opened_env
from rl_runner.envs.simulator import Simulator


class Overwrites(Clocks):
    """Its last observation is the very array in which it then starts the next episode."""

    def step(self, actions):
        obs, *numbers, info = super().step(actions)
        return obs, *numbers, info | {"final_obs": obs}


@pytest.mark.parametrize("tensors", [False, True])
def test_a_last_observation_that_the_reset_overwrote_counts_as_lost(tensors):
    simulator = Simulator(Overwrites(8, "SameStep", tensors=tensors))
    obs, _ = simulator.reset(seed=0)
    for _ in range(10):
        episodes = obs[:, 0]
        obs, reached, *_ = simulator.step(np.zeros((8, 1), "f"), obs)
        assert np.array_equal(reached[:, 0], episodes)
    assert simulator.lost_last_observations


class Reuses(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 9, (1,)), gymnasium.spaces.Discrete(2)

    def __init__(self):
        self.time = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        self.time[:] = 0
        return self.time, {}

    def step(self, action):
        self.time += 1
        return self.time, 0.0, False, self.time[0] == 2, {}


def test_gymnasiums_vector_keeps_a_last_observation_whose_array_the_reset_reuses():
    simulator = Simulator(gymnasium.vector.SyncVectorEnv([Reuses] * 2, autoreset_mode="SameStep"))
    obs, _ = simulator.reset(seed=0)
    for _ in range(2):
        obs, reached, *_ = simulator.step(np.zeros(2, int), obs)
    assert (obs.tolist(), reached.tolist()) == ([[0], [0]], [[2], [2]])


class ReusesInfo(Reuses):
    def __init__(self):
        super().__init__()
        self.info = {}

    def reset(self, *, seed=None, options=None):
        self.info["is_success"] = False
        return super().reset()[0], self.info

    def step(self, action):
        self.info["is_success"] = True
        return *super().step(action)[:4], self.info


def in_processes(num_envs, **arguments):
    return gymnasium.vector.AsyncVectorEnv([ReusesInfo] * num_envs, **arguments)


@pytest.mark.parametrize("context", ["fork", pytest.param("spawn", marks=pytest.mark.second_tier)])
def test_so_does_the_vector_whose_environments_are_in_processes(context):
    task = [f"env={__name__}:in_processes", "env.kwargs.autoreset_mode=SameStep", f"env.kwargs.context={context}"]
    with opened_env(compose(*task)["env"], training=True, lanes=2) as view:
        obs, _ = view.simulator.reset(seed=0)
        for _ in range(2):
            obs, reached, *_, infos = view.simulator.step(np.zeros(2, int), obs)
    assert (obs.tolist(), reached.tolist(), infos[1]["is_success"]) == ([[0], [0]], [[2], [2]], True)


class Forgetful(gymnasium.vector.SyncVectorEnv):
    def __init__(self, num_envs, forgets):
        super().__init__([Reuses] * num_envs)
        self.forgets = forgets

    def reset(self, **arguments):
        ended, result = self._autoreset_envs.copy(), super().reset(**arguments)
        self._autoreset_envs |= ended & self.forgets
        return result


@pytest.mark.parametrize("count", [1, 2])
def test_a_simulator_that_resets_again_after_a_reset_is_refused(here, count):
    task = [f"env={__name__}:Forgetful", "algo=dqn", f"env.count={count}", "total_steps=0", "eval.episodes=5"]
    with pytest.raises(rl_runner.BadInput, match="next step still only resets it"):
        rl_runner.train([*task, "env.kwargs.forgets=true"])
    assert rl_runner.load_results(rl_runner.train([*task, "env.kwargs.forgets=false"])).length_mean.tolist() == [2]


class TakesTurns(Reuses):
    """Its starts do not follow the seed."""

    def __init__(self):
        super().__init__()
        self.starts = itertools.cycle([0, 3, 6])

    def reset(self, *, seed=None, options=None):
        self.start = next(self.starts)
        return super().reset()[0] + self.start, {}

    def step(self, action):
        time, *outcome = super().step(action)
        return time + self.start, *outcome


def taking_turns(num_envs):
    return gymnasium.vector.SyncVectorEnv([TakesTurns] * num_envs)


def test_a_simulator_whose_starts_vary_by_themselves_is_accepted(here):
    task = [f"env={__name__}:taking_turns", "algo=dqn", "total_steps=0", "eval.episodes=2"]
    assert rl_runner.load_results(rl_runner.train(task)).length_mean.tolist() == [2]
