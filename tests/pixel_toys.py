"""Tiny environments with images, masks, several action dimensions, or a process that goes wrong."""

import ctypes
import os
import random
import signal
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Spot(gymnasium.Env):
    """A block stands to the left or the right, and the action must say which. Only the picture shows it."""

    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, discrete=True, form="rgb", size=12, length=5, render_mode=None):
        self.form, self.size, self.length, self.render_mode = form, size, length, render_mode
        rgb, box = spaces.Box(0, 255, (size, size, 3), np.uint8), spaces.Box(-9, 9, (2,), np.float32)
        self.observation_space = {
            "rgb": rgb,
            "grey": spaces.Box(0, 255, (size, size), np.uint8),
            "first": spaces.Box(0, 255, (3, size, size), np.uint8),
            "bool": spaces.Box(0, 1, (size, size, 3), bool),
            "dict": spaces.Dict(a=rgb, b=box, c=spaces.Box(0, 255, (size, 5), np.uint8), d=spaces.Discrete(2)),
            "goal": spaces.Dict(observation=rgb, achieved_goal=box, desired_goal=box),
            "blind": box,
        }[form]
        self.action_space = spaces.Discrete(2) if discrete else spaces.Box(-1.0, 1.0, (1,), np.float32)
        self.picture = np.zeros((size, size, 3), np.uint8)

    def observe(self):
        self.side, quarter = int(self.np_random.integers(2)), self.size // 4
        self.picture[:] = self.np_random.integers(0, 60, self.picture.shape)
        self.picture[quarter:-quarter, (slice(0, quarter + 1), slice(-quarter - 1, None))[self.side]] = 255
        picture, vector = self.picture, self.np_random.uniform(-9, 9, 2).astype(np.float32)
        return {
            "rgb": picture,
            "grey": picture[..., 0],
            "first": picture.transpose(2, 0, 1),
            "bool": picture > 50,
            "dict": {"a": picture, "b": vector, "c": picture[:, :5, 1], "d": self.steps % 2},
            "goal": {"observation": picture, "achieved_goal": vector, "desired_goal": np.zeros(2, np.float32)},
            "blind": vector,
        }[self.form]

    def render(self):
        return self.picture[::-1]

    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired).sum(-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.last = 0, self.np_random.integers(1, self.length + 1)
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        push = 2 * action - 1 if isinstance(action, int) else action[0]
        reward, self.steps = float(push * (2 * self.side - 1)) / self.last, self.steps + 1
        over = self.steps == self.last
        return self.observe(), reward, over and self.last % 2 == 0, over and self.last % 2 == 1, {}


def make_spot(size=8):
    return Spot(size=size)


class Menu(gymnasium.Env):
    """Higher choices pay more, and all pay less than 0, but some are forbidden. The last state has no legal one."""

    def __init__(self, convention="info", counts=None, start=0):
        box = spaces.Box(0, 9, (1,), np.float32)
        self.counts, self.start, self.convention = counts or [4], start, convention
        self.action_space = spaces.Discrete(4, start=start)
        if counts:
            self.action_space = spaces.MultiDiscrete(counts, start=[start] * len(counts))
        masks = spaces.MultiBinary(sum(self.counts))
        self.observation_space = spaces.Dict(time=box, action_mask=masks) if convention == "observation" else box
        if convention == "method":
            self.action_masks = lambda: np.concatenate(self.masks).astype(bool)

    def observe(self):
        self.masks = [self.np_random.integers(2, size=count, dtype=np.int8) for count in self.counts]
        for mask in self.masks:
            mask[self.np_random.integers(len(mask))] = 1
            mask[:] = 1 if self.convention == "none" else mask * (self.time < 3)
        time, mask = np.float32([self.time]), np.concatenate(self.masks)
        info = {"action_mask": mask if len(self.masks) == 1 else tuple(self.masks)} if self.convention == "info" else {}
        return {"time": time, "action_mask": mask} if self.convention == "observation" else time, info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe()

    def step(self, action):
        assert self.action_space.contains(action)
        choices = np.ravel(action) - self.start
        assert all(mask[choice] for mask, choice in zip(self.masks, choices, strict=True)), "an illegal action"
        missed = sum(np.flatnonzero(mask)[-1] - choice for mask, choice in zip(self.masks, choices, strict=True))
        self.time += 1
        observation, info = self.observe()
        return observation, -1.0 - missed, self.time == 3, False, info


class Tagged(gymnasium.Env):
    """Observes a number drawn for its episode, and its step. It draws from the global generators too."""

    def __init__(self, fault=None, seconds=0.0):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = spaces.Box(-1.0, 1.0, (1,), np.float32)
        self.fault, self.seconds, self.lifetime = fault, seconds, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs, self.last = np.float32([self.np_random.uniform(), 0]), self.np_random.integers(2, 9)
        return self.obs, {}

    def step(self, action):
        self.lifetime += 1
        if self.lifetime == 25 and self.fault and os.environ.get("TOY_FAULTS"):
            time.sleep(1000) if self.fault == "hang" else os.kill(os.getpid(), signal.SIGKILL)
        self.obs[1] += 1
        reward = float(action[0]) * np.random.normal() + random.random()
        return self.obs, reward, self.obs[1] == self.last, False, {}


class Hangs(gymnasium.Wrapper):
    """In a worker, at its tenth step, holding Python's lock as compiled code may."""

    steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps == 10 and "rl_runner/envs/child.py" in sys.argv[0]:
            Path("hangs").touch()
            ctypes.PyDLL(None).sleep(1000)
        return self.env.step(action)


class Heavy(Tagged):
    def __init__(self):
        super().__init__()
        self.terrain = np.ones(40_000_000)


class Cycling(Tagged):
    """Each episode pays one more than the last."""

    level = 0

    def reset(self, *, seed=None, options=None):
        self.level += 1
        return super().reset(seed=seed)

    def step(self, action):
        return self.obs, self.level, True, False, {}
