"""A task whose critic sees an image, and whose actor sees none."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from parts import TINY, drive, record_demonstrations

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
def test_an_algorithm_that_needs_images_is_refused(here, shape, advice):
    with pytest.raises(rl_runner.BadInput, match=advice):
        rl_runner.train({"algo": "drq_v2", "env.kwargs.shape": shape, "total_steps": 0}, env=Privileged)


def test_its_normaliser_has_the_absorbing_indicator_that_lies_behind_the_critics_image(here):
    task = [f"env={__name__}:Privileged", "env.kwargs.shape=[32,32,1]", *TINY]
    demos = record_demonstrations(here / "demos.npz", task, lambda obs: np.zeros(1, "f"), episodes=3)
    sees = ["env.actor_sees=[policy]", "env.normalize_obs=true", "env.channels=last"]
    normalizer = drive([*task, *sees, "algo=dac", f"demos.path={demos}"], 4).policy().normalizer
    assert (normalizer.shift.tolist(), normalizer.scale.tolist()) == ([-1, 0], [1, 1])
