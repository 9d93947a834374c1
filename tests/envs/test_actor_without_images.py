"""An algorithm that needs images, on a task whose actor sees none."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import rl_runner


class Privileged(gymnasium.Env):
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, shape):
        self.observation_space = spaces.Dict(policy=self.action_space, critic=spaces.Box(0, 255, shape, np.uint8))
        self.seen = {key: part.low for key, part in self.observation_space.items()}

    def reset(self, *, seed=None, options=None):
        return self.seen, {}

    def step(self, action):
        return self.seen, 0.0, True, False, {}


@pytest.mark.parametrize(("shape", "advice"), [([2], "env.pixels=true"), ([32, 32, 1], "env.actor_sees")])
def test_it_is_refused(here, shape, advice):
    with pytest.raises(rl_runner.BadInput, match=advice):
        rl_runner.train({"algo": "drq_v2", "env.kwargs.shape": shape, "total_steps": 0}, env=Privileged)
