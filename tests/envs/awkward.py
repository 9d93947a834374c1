"""Environments with the faults and habits that users' own have. Runs name them as envs.awkward:Name."""

import os
import sys
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Plain(gymnasium.Env):
    """Seven steps that pay 1 each."""

    observation_space = spaces.Box(-99, 99, (2,))
    action_space = spaces.Box(-1, 1, (1,))
    length = 7

    def look(self):
        return np.float32([self.time, 1])

    def info(self):
        return {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.look(), {}

    def step(self, action):
        self.time += 1
        return self.look(), 1.0, False, self.time >= self.length, self.info()


class Faulty(Plain):
    SPACES = {
        "grid": spaces.Box(0, 9, (3, 4)),
        "dict": spaces.Dict(arm=spaces.Dict(angle=spaces.Box(0, 1, (1,)))),
        "choice": spaces.Discrete(3),
        "number": 4,
        "gym": type("Box", (), {"__module__": "gym.spaces.box"})(),
        "none": None,
    }
    SEEN = {
        "turned": np.zeros((4, 3)),
        "flat": np.zeros(12),
        "stacked": np.zeros((1, 3, 4)),
        "long": np.zeros(3),
        "misspelt": {"arm": {"angel": [0.0]}},
        "three": 3,
        "none": None,
    }

    def __init__(self, space=None, seen=None, gives=None):
        self.seen, self.gives = seen, gives
        if space:
            self.observation_space = self.SPACES[space]

    def look(self):
        return self.SEEN[self.seen] if self.seen else super().look()

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        return result[0] if self.gives == "bare" else result

    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        return {
            "four": (obs, reward, truncated, info),
            "no_reward": (obs, None, terminated, truncated, info),
            "two_rewards": (obs, np.ones(2), terminated, truncated, info),
            "no_last_info": (obs, reward, terminated, truncated, None if truncated else info),
            "share": (obs, reward, terminated, truncated, {"success": 0.5}),
        }.get(self.gives, (obs, reward, terminated, truncated, info))


class Unseedable(Plain):
    def reset(self):
        return np.zeros(2)


class Unruly(Plain):
    def __init__(self, habit):
        self.habit, self.lifetime = habit, 0
        if habit == "exits_at_once":
            sys.exit(0)
        if habit == "moves":
            os.chdir("assets")

    def step(self, action):
        self.lifetime += 1
        if self.habit == "moves":
            assert Path("model.xml").exists()
        if self.habit == "exits" and self.lifetime == 45:
            sys.exit(0)
        return super().step(action)

    def close(self):
        if self.habit == "cannot_close":
            raise ConnectionError("gone already")


class Brief(Plain):
    def info(self):
        return {"success": self.time == 2}


class BriefGoal(Plain):
    def info(self):
        return {"is_success": self.time == 2}


class Lucky(Plain):
    """Reports only its successes, and succeeds from one seed alone."""

    def __init__(self, wins=""):
        super().__init__()
        self.wins = wins

    def reset(self, *, seed=None, options=None):
        self.won = str(seed) == self.wins
        return super().reset(seed=seed)

    def info(self):
        return {"is_success": True} if self.won else {}


class Sampling(Plain):
    """Draws from spaces that all instances share."""

    wind = spaces.Dict(gust=spaces.Box(0, 1, (1,)))

    def look(self):
        return self.observation_space.sample() * self.wind.sample()["gust"]


class Unseeded(Plain):
    def step(self, action):
        obs, _, terminated, truncated, info = super().step(action)
        return obs, np.random.default_rng().random() * truncated, terminated, truncated, info


class Shared(Plain):
    """Every instance in a process has the same clock."""

    clock = [0]
    time = property(lambda self: self.clock[0], lambda self, value: self.clock.__setitem__(0, value))

    def __init__(self, noise=0.0):
        self.noise = noise

    def look(self):
        return super().look() + self.noise * np.random.default_rng().normal()


class Disconnecting(Plain):
    length, line = 25, set()

    def __init__(self):
        self.line.add("open")

    def reset(self, *, seed=None, options=None):
        if not self.line:
            raise ConnectionError("the line is closed")
        return super().reset(seed=seed)

    def close(self):
        self.line.clear()


class Served(Plain):
    """Its connection is a file, which every process sees."""

    def __init__(self):
        Path("line").touch()

    def step(self, action):
        if not Path("line").exists():
            raise ConnectionError("the line is closed")
        return super().step(action)

    def close(self):
        Path("line").unlink(missing_ok=True)


class Once(Shared):
    """A process can make one, ever."""

    made = []

    def __init__(self):
        if self.made:
            raise RuntimeError("already started")
        self.made.append(True)
        super().__init__()
