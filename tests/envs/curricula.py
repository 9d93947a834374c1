"""Tasks that keep a level between episodes, or hide something from the actor, and callbacks that steer them."""

import itertools
from dataclasses import dataclass
from enum import IntEnum
from types import SimpleNamespace

import gymnasium
import numpy as np
from envs.simulators import Clocks
from gymnasium import spaces

from rl_runner import Callback


@dataclass(frozen=True)
class Rules:
    episodes: int = 4


class Ladder(gymnasium.Env):
    """An episode has three steps, each of which pays the level. The level rises after every fourth episode."""

    observation_space, action_space = spaces.Box(-99, 99, (2,)), spaces.Box(-1, 1, (1,))

    def __init__(self, level=0, clear_on_seed=False, rises=True):
        self.rules = Rules()
        self.first, self.level, self.ended, self.clear_on_seed, self.rises = level, level, 0, clear_on_seed, rises

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None and self.clear_on_seed:
            self.level, self.ended = self.first, 0
        if self.ended == self.rules.episodes and self.rises:
            self.level, self.ended = self.level + 1, 0
        self.age = 0
        return np.float32([self.np_random.random(), self.level]), {}

    def step(self, action):
        self.age += 1
        self.ended += self.age == 3
        info = {"reward": {"level": self.level, "age": self.age}, "name": "ladder"}
        return np.float32([action[0], self.level]), float(self.level), False, self.age == 3, info

    def promote(self, by):
        self.level += by


class SavedLadder(Ladder):
    def state_dict(self):
        return {"level": self.level}

    def load_state_dict(self, state):
        self.level = state["level"]


class OpaqueClocks(Clocks):
    """Its clocks are hidden in a closure, as a compiled simulator's state is. Its level is not."""

    def __init__(self, num_envs):
        inner = Clocks(num_envs, "SameStep")
        self.inner, self.level = lambda: inner, 0
        for name in ("num_envs", "metadata", "single_observation_space", "single_action_space"):
            setattr(self, name, getattr(inner, name))

    def reset(self, **options):
        return self.inner().reset(**options)

    def step(self, actions):
        self.level += 1
        *outcome, info = self.inner().step(actions)
        return *outcome, info | {"level": self.level}

    def state_dict(self):
        return {"level": self.level}

    def load_state_dict(self, state):
        self.level = state["level"]


class OnlyClocks(Clocks):
    open = 0

    def __init__(self, num_envs):
        if OnlyClocks.open:
            raise RuntimeError("the simulator is already running")
        OnlyClocks.open = 1
        super().__init__(num_envs, "SameStep")

    def close(self):
        OnlyClocks.open = 0


class Secret(gymnasium.Env):
    action_space = spaces.Box(-2, 2, (1,))

    def __init__(self, keys=("policy", "critic"), broken=False):
        self.observation_space = spaces.Dict({keys[0]: spaces.Box(-9, 9, (2,)), keys[1]: spaces.Box(0, 999, (3,))})
        self.keys, self.broken = keys, broken

    def observe(self):
        own, secret = self.np_random.random(2, "f"), 500 + self.np_random.random(3, "f")
        return dict(zip(self.keys, (own, secret), strict=True))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        obs = self.observe()
        obs[self.keys[1]][2] = np.nan if self.broken else 500
        return obs, float(action[0]), self.np_random.random() < 0.2, False, {}


class Teacher(Callback):
    """In mid-episode it promotes every copy, by a call or by an attribute."""

    def on_step(self, run, step):
        if run.step % 28 == 0:
            run.envs.call("promote", by=1)
        elif run.step % 20 == 0:
            run.envs.set_attr("level", [level + 10 for level in run.envs.get_attr("level")])
        run.log(paid=float(step.reward.mean()), cut=float(step.truncated.sum()))


class Placement(Callback):
    """Before the first episode, it gives level 51."""

    def on_start(self, run):
        run.envs.call("promote", by=1)

    def on_evaluation(self, run, values):
        if not run.step:
            run.envs.call("promote", by=50)


GOALS, STAGES = np.float32([[1], [2], [3], [4]]), [SimpleNamespace(pay=pay) for pay in (10, 20, 30)]


class Phase(IntEnum):
    EARLY, LATE = 100, 200


class Tables(Ladder):
    """It points into tables that it never writes to, and counts its episodes in `reset`."""

    def __init__(self, clear_on_seed=False):
        super().__init__(clear_on_seed=clear_on_seed, rises=False)
        self.begun, self.goal, self.stage, self.phase = np.int64(0), GOALS[0], STAGES[0], Phase.EARLY

    def reset(self, *, seed=None, options=None):
        self.begun = 1 + self.begun * (seed is None or not self.clear_on_seed)
        self.goal, self.stage = GOALS[self.begun % 4], STAGES[min(self.begun // 5, 2)]
        self.phase = Phase.LATE if self.begun > 5 else Phase.EARLY
        return super().reset(seed=seed)[0], {}

    def step(self, action):
        self.ended = -1
        obs, _, *rest = super().step(action)
        return obs, self.goal[0] + self.stage.pay + self.phase.value, *rest


class LevelClocks(Clocks):
    """Each step pays the lane's level, and raises it."""

    def __init__(self, num_envs):
        super().__init__(num_envs, "SameStep")
        self.levels, self.weights = np.zeros(num_envs), [0.0, 1.0]  # as many weights as some runs have lanes

    def step(self, actions):
        self.levels += 1
        obs, _, *rest = super().step(actions)
        return obs, self.levels * self.weights[-1], *rest

    def state_dict(self):
        return {"levels": self.levels, "weights": self.weights}

    def load_state_dict(self, state):
        self.levels[:], self.weights = state["levels"], state["weights"]


def ladders(num_envs, kind="Sync"):
    return getattr(gymnasium.vector, f"{kind}VectorEnv")([SavedLadder] * num_envs)


class Climb(SavedLadder):
    """Each episode raises the level."""

    def step(self, action):
        outcome = super().step(action)
        self.level, self.ended = self.level + outcome[3], 0
        return outcome


def climbs(num_envs, level=0):
    return gymnasium.vector.SyncVectorEnv([lambda: Climb(level)] * num_envs)


def counted(num_envs):
    return gymnasium.wrappers.vector.RecordEpisodeStatistics(Clocks(num_envs))


class Hidden(gymnasium.RewardWrapper):
    """Pays the number of steps so far, which only an iterator knows."""

    def __init__(self, env):
        super().__init__(env)
        self.steps = itertools.count()

    def reward(self, reward):
        return next(self.steps)


class Bonus(gymnasium.RewardWrapper):
    """Pays its level, which each step raises."""

    level = 0

    def reward(self, reward):
        self.level += 1
        return self.level

    def state_dict(self):
        return {"level": self.level}

    def load_state_dict(self, state):
        self.level = state["level"]


class Described(Ladder):
    def state_dict(self):
        return {"level": self.level}
