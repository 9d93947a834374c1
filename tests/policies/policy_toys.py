"""Awkward environments and policies, which runs name as policies.policy_toys:Toy."""

from typing import ClassVar

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

# Every evaluation ties, so the best policy is that of the last scheduled one.
ALL_TIES = "env.wrappers=[{class:ClipReward,max_reward:0.0}]"

OBSERVATIONS = {
    "box": lambda: spaces.Box(90, 110, (3,), np.float64),
    "discrete": lambda: spaces.Discrete(7, start=-2),
    "nested": lambda: spaces.Dict(
        {
            "grid": spaces.Box(-3, 9, (2, 2)),
            "arm": spaces.Tuple([spaces.Discrete(3, start=4), spaces.MultiBinary(2)]),
            "dials": spaces.MultiDiscrete([2, 3], start=[1, -1]),
        }
    ),
}
ACTIONS = {
    "box": lambda: spaces.Box(np.float32([-1, 10]), np.float32([3, 30])),
    "matrix": lambda: spaces.Box(-2, 6, (2, 2), np.float64),
    "whole": lambda: spaces.Box(-50, 50, (2,), np.int32),
    "discrete": lambda: spaces.Discrete(5, start=-1),
}


class Toy(gymnasium.Env):
    """Five random observations an episode, in one reused array where it can; the reward depends on both sides."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, obs="box", act="box", bonus=0.0, breaks_at=None, render_mode=None):
        self.observation_space, self.action_space = OBSERVATIONS[obs](), ACTIONS[act]()
        self.bonus, self.breaks_at, self.render_mode = bonus, breaks_at, render_mode
        self.reused = np.zeros(3) if obs == "box" else None

    def observe(self):
        observation = self.observation_space.sample()
        self.signal = spaces.flatten(self.observation_space, observation)[0]
        if self.reused is None:
            return observation
        self.reused[:] = observation
        return self.reused

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        reward = float(self.signal + np.sum(action) + self.bonus)
        self.time += 1
        return self.observe(), reward, self.time == 5, False, {}

    def render(self):
        """Odd sides, and redder with each step."""
        if self.time == self.breaks_at:
            raise RuntimeError("the lens cracked")
        return np.full((21, 33, 3), (40 * self.time, 0, 100), np.uint8)


class Branching(torch.nn.Module):
    def forward(self, obs):
        return obs[:, :2].tanh() if obs.sum() > 0 else -obs[:, :2].tanh()


class MixingRows(torch.nn.Module):
    def forward(self, obs):
        return (obs[:, :2] - obs[:, :2].mean(0)).tanh()


class ZeroesItsAction(gymnasium.ActionWrapper):
    def action(self, action):
        action *= 0
        return action
