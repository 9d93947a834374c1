"""Tiny environments, each with one awkward property."""

import os
import signal

import gymnasium
import numpy as np
from gymnasium import spaces


class Walk(gymnasium.Env):
    """Reach the origin. It terminates, is random at every step, has a goal, and reuses its observation arrays."""

    def __init__(self, discrete=False, reward_noise=0.0):
        box = spaces.Box(-2, 2, (1,), np.float32)
        self.observation_space = spaces.Dict({"observation": box, "achieved_goal": box, "desired_goal": box})
        self.action_space = spaces.Discrete(2, start=3) if discrete else spaces.Box(2.0, 6.0, (1,), np.float32)
        self.position, self.goal = np.zeros(1, np.float32), np.zeros(1, np.float32)
        self.reward_noise, self.noise = reward_noise, np.random.default_rng(0)

    def observe(self):
        return {"desired_goal": self.goal, "observation": self.position, "achieved_goal": self.position}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position[:], self.goal[:] = self.np_random.uniform(-1, 1, 2)
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        push = 2 * action - 7 if isinstance(action, int) else (action[0] - 4) / 2
        self.position[:] = np.clip(self.position + 0.2 * push + 0.02 * self.np_random.normal(), -2, 2)
        info = {"cost": self.np_random.uniform(0, 0.1)}
        reward = self.noise.normal() if self.reward_noise else self.compute_reward(self.position, self.goal, info)
        arrived = bool(self.compute_terminated(self.position, self.goal, info))
        return self.observe(), reward, arrived, False, info | {"success": arrived}

    def compute_terminated(self, achieved, desired, info):
        return np.abs(achieved - desired)[..., 0] < 0.15

    def compute_reward(self, achieved, desired, info):
        return self.compute_terminated(achieved, desired, info) - 1.0 - info.get("cost", 0)


class Bandit(gymnasium.Env):
    """One step: the best action, within lopsided bounds, depends on the observation."""

    def __init__(self, discrete=False):
        self.observation_space = spaces.Discrete(2, start=-1)
        low, high = np.array([0, -30], np.float32), np.array([2, -10], np.float32)
        self.action_space = spaces.Discrete(3, start=5) if discrete else spaces.Box(low, high)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(-1, 1))
        return self.state, {}

    def step(self, action):
        assert self.action_space.contains(action)
        if isinstance(action, int):
            return self.state, -float(action != (7 if self.state else 6)), True, False, {}
        best = (0.5, -15) if self.state else (1.5, -25)
        return self.state, -float(np.abs((action - best) / (1, 10)).sum()), True, False, {}


class Counter(gymnasium.Env):
    """Observes its step count and pays 1 a step. Never ends unless told when."""

    def __init__(self, terminate_at=None, bad=None, bad_at=None, global_noise=False):
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)
        self.action_space = spaces.Box(-1.0, 1.0, (1,), np.float32)
        self.terminate_at, self.bad, self.bad_at, self.global_noise = terminate_at, bad, bad_at, global_noise
        self.obs, self.lifetime = np.zeros(1, np.float32), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs[:] = 0
        return self.obs, {}

    def step(self, action):
        self.obs += 1
        self.lifetime += 1
        reward = 1.0 + (np.random.normal() * action[0] if self.global_noise else 0)
        if self.lifetime == self.bad_at and self.bad != "never":
            if self.bad == "crash":
                raise RuntimeError("the simulator broke")
            if self.bad == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            self.obs[:], reward = (np.nan, reward) if self.bad == "observation" else (self.obs[0], np.inf)
        return self.obs, reward, self.obs[0] == self.terminate_at, False, {}


def short_counter():
    return gymnasium.wrappers.TimeLimit(Counter(), 6)


class Spaces(gymnasium.Env):
    def __init__(self, kind):
        box = spaces.Box(-1.0, 1.0, (2,), np.float32)
        self.observation_space = {
            "text": spaces.Text(5),
            "nested": spaces.Tuple([spaces.MultiBinary(3), spaces.Dict({"a": box, "b": spaces.Discrete(3, start=1)})]),
        }.get(kind, box)
        self.action_space = {
            "unbounded": spaces.Box(-np.inf, np.inf, (1,), np.float32),
            "multi": spaces.MultiDiscrete([2, 2]),
        }.get(kind, spaces.Box(-1.0, 3.0, (2, 2), np.float64))

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observation_space.sample(), 0.0, False, True, {}


class PayDouble(gymnasium.RewardWrapper):
    def __init__(self, env, factor=2):
        super().__init__(env)
        self.factor = factor

    def reward(self, reward):
        return reward * self.factor


for name, entry_point in {"Walk-v0": "toys:Walk", "toy/Walk-v0": "toys:Walk"}.items():
    if name not in gymnasium.registry:
        gymnasium.register(name, entry_point, max_episode_steps=12)


class Fork(gymnasium.Env):
    """Two steps. The first goes left to a hall or right to a sure 0.2; in the hall, right pays 1 and left -1."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.Box(-1.0, 1.0, (1,), np.float32)

    def __init__(self, start=0):
        self.start = start

    def reset(self, *, seed=None, options=None):
        self.place = self.start
        return self.place, {}

    def step(self, action):
        if self.place == 0 and action[0] < 0:
            self.place = 1
            return 1, 0.0, False, False, {}
        return self.place, float(np.sign(action[0])) if self.place else 0.2, True, False, {}
