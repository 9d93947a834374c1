import numpy as np
import pytest
from envs.simulators import Clocks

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
