"""A tiny task whose process meets a chosen fate at a known step. The fate never changes the numbers."""

import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np

# By fate and step, after those that are tried before a run. Each is sent once: a file in the current folder says so.
SIGNALS = {
    "preempted": {80: signal.SIGTERM, 110: signal.SIGUSR2},
    "killed": {130: signal.SIGKILL},
}


class Fated(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (2,), np.float32)
    action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, fate="calm"):
        self.fate, self.steps = fate, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 20
        return self.observe(), {}

    def observe(self):
        self.observation = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.observation

    def step(self, action):
        self.steps, self.left = self.steps + 1, self.left - 1
        number, sent = SIGNALS.get(self.fate, {}).get(self.steps), Path(f"sent-{self.fate}-{self.steps}")
        if number and not sent.exists():
            sent.touch()
            os.kill(os.getpid(), number)
        if self.fate == "broken" and self.steps == 100:
            raise RuntimeError("the simulator broke")
        if self.fate == "gpu" and self.steps == 100:
            print(f"Its GPUs are [{os.environ.get('CUDA_VISIBLE_DEVICES')}]", flush=True)
        if self.fate == "held" and self.steps > 100 and Path("hold").exists():
            Path("under-way").touch()
            time.sleep(0.5)
        if self.fate in ("slow", "hopeless") and self.steps > 100:
            Path("under-way").touch()
            time.sleep(0.02)
        reward = -abs(float(action[0] - self.observation[0])) - 10 * (self.fate == "hopeless")
        return self.observe(), reward, False, self.left == 0, {}
