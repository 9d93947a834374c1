"""Tasks that need memory."""

import gymnasium
import numpy as np
from gymnasium import spaces

from rl_runner.envs.suites import LOST_LIFE


class Cue(gymnasium.Env):
    """Only the first observation shows the side that the last action is paid for."""

    observation_space = spaces.Box(-1, 1, (2,))

    def __init__(self, discrete=True, length=3, loses_life=False):
        self.loses_life = loses_life
        self.action_space, self.length = spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (1,)), length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.age = self.np_random.choice([-1, 1]), 0
        return np.float32([self.side, 0]), {}

    def step(self, action):
        self.age += 1
        ended = self.age == self.length
        return (
            np.float32([0, self.age / self.length]),
            ended * self.side * np.sign(np.sum(action) - 0.1),
            ended,
            False,
            {LOST_LIFE: self.loses_life and self.age == 1},
        )
