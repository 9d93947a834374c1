"""Tasks that are easy to read wrongly."""

import random

import gymnasium
import numpy as np
import torch
from gymnasium import spaces


class Shown(gymnasium.Env):
    """Shows an array of any kind, in which one corner says which of two actions pays."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape, dtype="float32", bounds=(-np.inf, np.inf), levels=(0, 1), nested=False):
        self.box, self.levels, self.nested = spaces.Box(*bounds, tuple(shape), dtype), levels, nested
        self.observation_space = spaces.Dict(seen=self.box, other=spaces.Box(-1, 1, (2,))) if nested else self.box

    def observe(self):
        self.answer = int(self.np_random.integers(2))
        array = np.full(self.box.shape, self.levels[0], self.box.dtype)
        array.reshape(-1)[:: 1 if self.answer else -1][: array.size // 3] = self.levels[1]
        return {"seen": array, "other": self.np_random.uniform(-1, 1, 2).astype("f")} if self.nested else array

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        reward = float(action == self.answer)
        return self.observe(), reward, True, False, {}


class Items(gymnasium.Env):
    """Each of five items can be taken once."""

    observation_space, action_space = spaces.Box(0, 1, (5,)), spaces.Discrete(5)

    def __init__(self, by="method"):
        self.by, self.action_mask = by, None
        if by == "method":
            self.action_masks = lambda: self.left > 0

    def observe(self, first=False):
        self.action_mask = self.left > 0 if self.by == "attribute" else None
        told = self.by == "info" or (self.by == "late" and not first)
        return self.left.copy(), {"action_mask": self.left > 0} if told else {}

    def reset(self, *, seed=None, options=None):
        self.left = np.ones(5, np.float32)
        return self.observe(first=True)

    def step(self, action):
        assert self.left[action] or self.by == "late", "an illegal action"
        self.left[action] = 0
        observation, info = self.observe()
        return observation, 1.0, not self.left.any(), False, info


class OffersMask(gymnasium.Wrapper):
    def action_masks(self):
        return self.unwrapped.left > 0


class Startup(gymnasium.Env):
    """Pays what its constructor drew."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, source="numpy"):
        draws = {"numpy": np.random.rand, "python": random.random, "torch": lambda: torch.rand(())}
        draws |= {"own": self.np_random.random, "passing": np.random.default_rng().random}
        self.mass = float(draws[source]())

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, "f"), {}

    def step(self, action):
        return np.zeros(1, "f"), self.mass, False, True, {}


class Corridor(gymnasium.Env):
    """All cells look alike and the second swaps left and right, so only a policy that samples gets through."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.cell = self.clock = 0
        return np.ones(1, "f"), {}

    def step(self, action):
        self.cell, self.clock = max(0, self.cell + (1 if (action == 1) != (self.cell == 1) else -1)), self.clock + 1
        return np.ones(1, "f"), -1.0, self.cell == 3, self.clock == 100, {}


class Toll(gymnasium.Env):
    """Each step pays the same, for ever. One of its inputs never varies."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, reward=-7.0, bound=None):
        self.reward = reward
        self.action_space = spaces.Box(-np.float32(bound), np.float32(bound)) if bound else spaces.Discrete(2)

    def observe(self):
        return np.float32([0.3, self.np_random.normal()])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return self.observe(), {}

    def step(self, action):
        self.clock += 1
        return self.observe(), self.reward, False, self.clock == 5, {}


class Skips(gymnasium.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


class Kicks(gymnasium.Wrapper):
    """Makes a MuJoCo simulation unstable at one step of its life."""

    def __init__(self, env, at):
        super().__init__(env)
        self.left = at

    def step(self, action):
        self.left -= 1
        if not self.left:
            self.unwrapped.data.qvel[:] = 1e12
        return self.env.step(action)
