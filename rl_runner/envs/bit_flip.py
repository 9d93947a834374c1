"""The bit-flipping task of Andrychowicz et al. (2017), section 3.1."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


class BitFlip(gymnasium.Env):
    """Each action flips one bit. Matching the goal gives 0 and terminates; every other step gives -1."""

    def __init__(self, n_bits: int = 15) -> None:
        if not isinstance(n_bits, int) or n_bits < 1:
            raise ValueError(f"n_bits must be a whole number of at least 1, not {n_bits!r}")
        self.n_bits = n_bits
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({key: spaces.MultiBinary(n_bits) for key in keys})
        self.action_space = spaces.Discrete(n_bits)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.bits = self.goal = self.np_random.integers(2, size=self.n_bits, dtype=np.int8)
        while np.array_equal(self.bits, self.goal):
            self.goal = self.np_random.integers(2, size=self.n_bits, dtype=np.int8)
        self.steps = 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.bits = self.bits.copy()
        self.bits[action] ^= 1
        self.steps += 1
        matched = self.bits.tobytes() == self.goal.tobytes()
        return self._observation(), matched - 1.0, matched, self.steps >= self.n_bits, {"is_success": matched}

    def _observation(self) -> dict[str, np.ndarray]:
        return {"observation": self.bits, "achieved_goal": self.bits, "desired_goal": self.goal}

    def compute_terminated(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> Any:
        return (achieved_goal == desired_goal).all(axis=-1)

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> Any:
        return self.compute_terminated(achieved_goal, desired_goal, info) - 1.0
