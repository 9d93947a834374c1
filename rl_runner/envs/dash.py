"""A task whose expert ends the episode as fast as it can, which exposes a reward's survival bias."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


class Dash(gymnasium.Env):
    """Run along a line from near 0 to the finish at 1, at up to 0.1 a step. Each step costs 1."""

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-1.0, 1.1, (1,), np.float32)
        self.action_space = spaces.Box(-1.0, 1.0, (1,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.position = float(self.np_random.uniform(-0.2, 0.2))
        return np.array([self.position], np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.position = max(self.position + 0.1 * float(np.clip(action[0], -1, 1)), -1.0)
        finished = self.position >= 1
        return np.array([self.position], np.float32), -1.0, finished, False, {"is_success": finished}
