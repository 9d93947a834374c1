"""Pucks that must be pushed to their goals: a simulator in torch that steps all its lanes at once."""

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

EPISODE_STEPS, TOP_LEVEL, NEAR = 50, 8, 0.2


def box(size):
    return spaces.Box(-np.inf, np.inf, (size,))


class Pucks(VectorEnv):
    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
    # Under these two names the actor gets only `policy`. The critic also knows the mass and the wind.
    single_observation_space = spaces.Dict(policy=box(4), critic=box(3))
    single_action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, num_envs, level=0, curriculum=True, device="cpu"):
        self.num_envs, self.level, self.curriculum, self.device = num_envs, level, curriculum, device
        self.generator = torch.Generator(device)
        self.gap, self.velocity, self.wind = (torch.zeros(num_envs, 2, device=device) for _ in range(3))
        self.mass = torch.ones(num_envs, 1, device=device)
        self.age = torch.zeros(num_envs, dtype=torch.long, device=device)
        self.tries = self.wins = 0

    def state_dict(self):
        """Evaluation starts from this, so it scores the level that is being trained."""
        return {"level": self.level}

    def load_state_dict(self, state):
        self.level = state["level"]

    def observe(self):
        return {"policy": torch.cat([self.gap, self.velocity], 1), "critic": torch.cat([self.mass, self.wind], 1)}

    def restart(self, lanes):
        draws = torch.rand(int(lanes.sum()), 4, generator=self.generator, device=self.device)
        angle = 2 * torch.pi * draws[:, :1]
        self.gap[lanes] = (0.4 + 0.3 * self.level) * torch.cat([angle.cos(), angle.sin()], 1)
        self.mass[lanes], self.wind[lanes] = 0.7 + 0.6 * draws[:, 1:2], 0.2 * draws[:, 2:] - 0.1
        self.velocity[lanes], self.age[lanes] = 0, 0

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.generator.manual_seed(seed)
        self.restart(torch.ones(self.num_envs, dtype=torch.bool, device=self.device))
        return self.observe(), {}

    def step(self, push):
        self.velocity = 0.8 * self.velocity + 0.4 * (push + self.wind) / self.mass
        self.gap, self.age = self.gap - 0.1 * self.velocity, self.age + 1
        distance, timed_out = self.gap.norm(dim=1), self.age == EPISODE_STEPS
        terms = {"distance": -distance, "effort": -0.01 * push.square().sum(1)}
        info = {"reward": terms, "level": self.level, "is_success": distance < NEAR}
        if timed_out.any():
            info["final_obs"] = self.observe()
            self.promote(info["is_success"][timed_out])
            self.restart(timed_out)
        return self.observe(), sum(terms.values()), torch.zeros_like(timed_out), timed_out, info

    def promote(self, successes):
        """Goals move outward once four in five are reached."""
        self.tries, self.wins = self.tries + len(successes), self.wins + int(successes.sum())
        if self.tries >= self.num_envs:
            self.level += self.curriculum and self.level < TOP_LEVEL and self.wins >= 0.8 * self.tries
            self.tries = self.wins = 0
