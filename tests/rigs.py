"""A task whose actions are Dicts and Tuples."""

from functools import partial

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

SWITCH, LAMPS = spaces.Discrete(3, start=5), spaces.MultiBinary(2)
LEVER, DIALS = spaces.Box(2, 6, (1,), np.float32), spaces.Box(-2, 0, (1, 2), np.float64)
PANELS = {
    "continuous": (LEVER, DIALS),
    "discrete": (SWITCH, LAMPS),
    "branched": (SWITCH, spaces.MultiBinary(8)),
    "mixed": (LEVER, SWITCH),
}


def best(part, side):
    if isinstance(part, spaces.Box):
        return (part.low + (part.high - part.low) * (0.75 if side else 0.25)).astype(part.dtype)
    return 5 + 2 * side if isinstance(part, spaces.Discrete) else np.full(part.n, 1 - side, np.int8)


class Rig(gymnasium.Env):
    """Each part costs up to 1 for missing what the side calls for. A mask forbids the switch's best choice for 6."""

    def __init__(self, kind="mixed", mask=None):
        self.first, self.second = PANELS[kind]
        # The keys are not in alphabetical order.
        self.action_space = spaces.Dict([("panel", spaces.Tuple([self.first])), ("aside", self.second)])
        self.observation_space, self.mask = spaces.Box(-1, 1, (1,), np.float32), mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe()

    def observe(self):
        self.side = int(self.np_random.integers(2))
        masks = [self.mask_of(part) for part in (self.first, self.second)]
        nested = {"aside": masks[1], "panel": (masks[0],)}
        given = nested if self.mask == "nested" else np.hstack([[], *(one for one in masks if one is not None)])
        return np.float32([2 * self.side - 1]), {"action_mask": given} if self.mask else {}

    def mask_of(self, part):
        if isinstance(part, spaces.Box):
            return None
        return np.int8([self.side, 1, 1 - self.side]) if part is SWITCH else np.ones(2 * part.n, np.int8)

    def expert(self, side):
        first, second = (6 if self.mask and part is SWITCH else best(part, side) for part in (self.first, self.second))
        return {"panel": (first,), "aside": second}

    def step(self, action):
        assert self.action_space.contains(action) and type(action["panel"]) is tuple, action
        cost = 0.0
        for part, value in ((self.first, action["panel"][0]), (self.second, action["aside"])):
            assert not (self.mask and part is SWITCH and value == best(part, self.side)), "an illegal action"
            width = part.high - part.low if isinstance(part, spaces.Box) else 2 if part is SWITCH else 1
            cost += float(np.mean(np.abs(value - best(part, self.side)) / width))
        self.time += 1
        observation, info = self.observe()
        return observation, -cost, self.time == 2, False, info


class Rigs(SyncVectorEnv):
    def __init__(self, num_envs, kind="mixed"):
        super().__init__([partial(Rig, kind)] * num_envs)
