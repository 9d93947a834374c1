"""A batched simulator that can keep to any of the conventions."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from rl_runner.envs.bit_flip import BitFlip


class Clocks(VectorEnv):
    """Each lane shows its episode's number and its age, and pays the age that it reaches. It reuses its buffers.

    Episodes last 2 to 5 steps. Those of an even length terminate, and the others are truncated.
    """

    def __init__(self, num_envs, mode="NextStep", last="final_obs", tensors=False, nested=False, declared=True):
        self.num_envs, self.mode, self.last, self.tensors, self.nested = num_envs, mode, last, tensors, nested
        self.metadata = {"autoreset_mode": AutoresetMode(mode)} if declared else {}
        box = spaces.Box(0, 9, (2,))
        self.single_observation_space = spaces.Dict(clock=box) if nested else box
        self.single_action_space = spaces.Box(-1, 1, (1,))
        self.clock, self.length = np.zeros((num_envs, 2), "f"), np.zeros(num_envs, int)
        self.over = np.zeros(num_envs, bool)

    def given(self, array):
        return torch.from_numpy(array) if self.tensors else array

    def shown(self, clock):
        return {"clock": self.given(clock)} if self.nested else self.given(clock)

    def restart(self, lanes):
        self.length[lanes] = self.np_random.integers(2, 6, lanes.sum())
        self.clock[lanes] = np.c_[self.length[lanes] + self.np_random.random(lanes.sum()), np.zeros(lanes.sum())]
        self.over[lanes] = False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.restart(np.array((options or {}).get("reset_mask", np.ones(self.num_envs, bool)).tolist()))
        return self.shown(self.clock), {}

    def step(self, actions):
        assert isinstance(actions, torch.Tensor) == self.tensors and actions.shape == (self.num_envs, 1)
        assert self.mode == "NextStep" or not self.over.any()
        self.clock[:, 1] += 1
        self.restart(self.over.copy())
        reward, ended = self.clock[:, 1].copy(), self.clock[:, 1] == self.length
        terminated, self.over = ended & (self.length % 2 == 0), ended.copy()
        info = {"is_success": self.given(terminated.copy()), "terms": {"age": self.given(reward), "level": 3.0}}
        if self.mode == "SameStep":
            if self.last == "final_obs":
                info["final_obs"] = np.array([None] * self.num_envs)
                for lane in np.flatnonzero(ended):
                    info["final_obs"][lane] = self.shown(self.clock[lane].copy())
            elif self.last:
                info[self.last] = self.shown(self.clock.copy())
            self.restart(ended)
        return self.shown(self.clock), *map(self.given, (reward, terminated, ended & ~terminated)), info


class Windows(Clocks):
    """Its ages are a view that each seeded reset makes anew, of a table that is itself a view."""

    def reset(self, *, seed=None, options=None):
        self.clock = self.given(np.zeros(2 * self.num_envs, "f")).reshape(-1, 2)
        self.age, self.length = self.clock[:, 1], 3
        return self.clock, {}

    def step(self, actions):
        over = self.age == self.length
        self.age += 1
        self.clock[:, 0] += actions[:, 0] / 4
        self.clock[over] = 0
        return self.clock, self.clock.sum(1), over & False, self.age == self.length, {}


class Reshaped(Windows):
    """Its clock is a view of the whole of a table that it was built with."""

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.table = np.zeros(2 * num_envs, "f")

    def reset(self, *, seed=None, options=None):
        self.table[:] = 0
        self.clock, self.length = self.table.reshape(-1, 2), 3
        self.age = self.table[1::2]
        return self.clock, {}

    def step(self, actions):
        self.table[::2] += 0.1
        return super().step(actions)


class Walks(VectorEnv):
    """Episodes of 20 steps, which pay each lane's number. With `hidden`, no checkpoint holds their ages.

    Only the first episode succeeds, and the step that resets it still says so.
    """

    single_observation_space, single_action_space = spaces.Box(0, 20, (1,)), spaces.Box(-1, 1, (1,))

    def __init__(self, num_envs, hidden=False):
        self.num_envs, self.ages = num_envs, np.zeros(num_envs, "f")
        if hidden:
            self.ages = [SimpleNamespace(own=self.ages)]

    def clock(self):
        return self.ages[0].own if isinstance(self.ages, list) else self.ages

    def reset(self, *, seed=None, options=None):
        self.clock()[:], self.steps = 0, 0
        return self.clock()[:, None].copy(), {}

    def step(self, actions):
        ages, self.steps = self.clock(), self.steps + 1
        ages[:] = (ages + 1) % 21
        info = {"success": np.full(self.num_envs, self.steps in (20, 21))}
        return ages[:, None].copy(), np.arange(1, self.num_envs + 1) * (ages > 0), ages < 0, ages == 20, info


class WalksWithALevel(Walks):
    def state_dict(self):
        return {"level": 1}

    def load_state_dict(self, state):
        pass


class Errand(gymnasium.Env):
    """Each long episode has a goal in an object that no checkpoint can hold."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goals = [SimpleNamespace(place=self.np_random.random(1, np.float32))]
        return self.goals[0].place, {}

    def step(self, action):
        return self.goals[0].place, 0.0, False, False, {}


def errands(num_envs):
    return gymnasium.vector.SyncVectorEnv([Errand] * num_envs)


def fixed():
    return Clocks(4)


def gymnasiums(num_envs, kind="sync", mode="NextStep", inner=None, outer=None):
    def one():
        env = BitFlip(n_bits=4)
        return getattr(gymnasium.wrappers, inner)(gymnasium.wrappers.FlattenObservation(env)) if inner else env

    env = getattr(gymnasium.vector, f"{kind.title()}VectorEnv")([one] * num_envs, autoreset_mode=mode)
    return getattr(gymnasium.wrappers.vector, outer)(env) if outer else env


def baselines():
    from stable_baselines3.common.env_util import make_vec_env

    return make_vec_env("CartPole-v1", n_envs=4)


def zoo():
    from pettingzoo.classic import tictactoe_v3  # which gymnasium-robotics brings

    return tictactoe_v3.env()


class Target(gymnasium.Env):
    """Only the third of its steps succeeds, and only action 1 is legal. Its resets say nothing."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def __init__(self, masked=False):
        self.pay, self.masked = 1.0, masked
        if masked:
            self.action_masks = lambda: np.array([False, True])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.length = 0, int(self.np_random.integers(4, 8))
        return np.zeros(1, "f"), {}

    def step(self, action):
        assert action == 1 or not self.masked
        self.age += 1
        info = {"success": np.equal(self.age, 3), "pay": np.array([self.pay])}
        info |= {"bonus": np.array([5.0])} if self.age == 2 else {}
        return np.float32([self.age]), self.pay, False, self.age == self.length, info

    def raise_pay(self, by):
        self.pay += by


def targets(num_envs, kind="Sync", masked=False):
    return getattr(gymnasium.vector, f"{kind}VectorEnv")([lambda: Target(masked)] * num_envs)


class Stillness(gymnasium.Env):
    """Only a gentle second step succeeds, which random ones never show, and no other says anything."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return np.zeros(1, "f"), {}

    def step(self, action):
        self.age += 1
        info = {"success": True} if self.age == 2 and abs(action[0]) < 1e-6 else {}
        return np.zeros(1, "f"), 1.0, False, self.age == 4, info


def stillnesses(num_envs, kind):
    return getattr(gymnasium.vector, f"{kind}VectorEnv")([Stillness] * num_envs)


class Reporter(Target):
    """Its tips begin as an int. Only its second step has a bonus, which its reset announces at another size."""

    def reset(self, **options):
        return super().reset(**options)[0], {"bonus": np.array([100.0])}

    def step(self, action):
        *outcome, info = super().step(action)
        return *outcome, info | {"terms": {"tip": 0 if self.age % 2 else 0.5, "due": 0.0 if self.age % 2 else 0.5}}


def reporters(num_envs, kind="Sync", mode="NextStep"):
    return getattr(gymnasium.vector, f"{kind}VectorEnv")([Reporter] * num_envs, autoreset_mode=mode)


class ListedClocks(Clocks):
    def step(self, actions):
        lanes = [{"terms": {"tip": tip, "due": float(tip)}, "bonus": 5} for tip in [0, *[0.5] * (self.num_envs - 1)]]
        return *super().step(actions)[:4], lanes


class Paying(gymnasium.vector.VectorWrapper):
    pay = 1.0

    def step(self, actions):
        obs, reward, *rest = self.env.step(actions)
        return obs, self.pay * (reward > 0), *rest

    def raise_pay(self, by):
        self.pay += by


def paying(num_envs):
    return Paying(Walks(num_envs))


class Dice(Walks):
    """Its pay is drawn from a global generator, which its reset does not seed."""

    def __init__(self, num_envs, library="torch"):
        super().__init__(num_envs)
        self.library = library

    def step(self, actions):
        obs, reward, *rest = super().step(actions)
        draws = torch.rand(self.num_envs).numpy() if self.library == "torch" else np.random.rand(self.num_envs)
        return obs, draws * (reward > 0), *rest

    def reset(self, *, seed=None, options=None):
        torch.rand(1) if self.library == "torch" else np.random.rand()
        return super().reset()
