"""Steps the training environment and fills replay."""

from __future__ import annotations

import struct
import zlib
from typing import Any

import numpy as np

from rl_runner.algorithms.base import Algorithm
from rl_runner.buffers.replay import ReplayBuffer
from rl_runner.envs.checks import require_finite
from rl_runner.envs.goals import goal_leaves
from rl_runner.envs.stepper import Stepper
from rl_runner.errors import RunFailed
from rl_runner.nn.normalizer import Normalizer
from rl_runner.part import Setup
from rl_runner.rewards.base import RewardSource
from rl_runner.seeds import derive_seed
from rl_runner.state import Stateful

_ONE = np.ones((), np.float32)
_MINUS_ONE = -_ONE


class Collector(Stateful):
    """Environments need not pickle: each episode has its own seed, so its actions are enough to re-enter it."""

    def __init__(
        self,
        setup: Setup,
        stepper: Stepper,
        algorithm: Algorithm,
        buffer: ReplayBuffer,
        reward: RewardSource,
        normalizer: Normalizer | None,
    ) -> None:
        self._stepper, self._adapter, self._normalizer = stepper, setup.adapter, normalizer
        self._algorithm, self._buffer, self._reward = algorithm, buffer, reward
        self._seed, self._warmup_steps = setup.config["seed"], algorithm.options.warmup_steps
        self._goals = goal_leaves(setup.adapter)
        self._obs = np.zeros(0, np.float32)
        self._actions = bytearray()
        self.rng = np.random.default_rng(derive_seed(self._seed, "warm-up"))
        self.step = 0
        self.episodes = 0
        self.episode_over = True
        self.checksum = 0  # of the episode's observations and rewards
        self.episode_return = 0.0
        self.episode_length = 0
        self.closest_to_goal = float("inf")

    def collect(self) -> dict[str, float] | None:
        """Take one step. If it ends an episode, return that episode's log."""
        if self.episode_over:
            self._begin_episode()
        obs, action = self._obs, self._choose_action()
        self.step += 1
        reward, terminated, truncated, info = self._advance(action)
        self._actions += action.tobytes()
        self._buffer.add(obs, action, reward, self._obs, terminated, truncated, info)
        self._reward.observe(self._obs)
        self._algorithm.observe_reward(reward, terminated or truncated)
        if self._normalizer is not None:
            self._normalizer.observe(self._obs)
        self.episode_return += reward
        self.episode_length += 1
        if self._goals:
            gap = self._obs[self._goals[0].columns] - self._obs[self._goals[1].columns]
            self.closest_to_goal = min(self.closest_to_goal, float(gap.dot(gap)) ** 0.5)
        return self._end_episode() if terminated or truncated else None

    def _choose_action(self) -> np.ndarray:
        adapter = self._adapter
        action: Any
        if self.step < self._warmup_steps:
            size = adapter.action_dim
            action = self.rng.integers(size) if adapter.discrete else self.rng.uniform(-1, 1, size)
        else:
            obs = self._obs if self._normalizer is None else self._normalizer.array(self._obs)
            action = self._algorithm.act_in_mode(obs, self.step)
        if adapter.discrete:
            return np.array(action, np.float32).reshape(())
        action = require_finite(np.asarray(action, np.float32).reshape(adapter.action_dim), "the policy's action")
        return np.minimum(np.maximum(action, _MINUS_ONE), _ONE)

    def _reset(self) -> None:
        _, self._obs = self._stepper.reset(derive_seed(self._seed, "training", self.episodes))
        self.checksum = zlib.crc32(self._obs.data)

    def _advance(self, action: np.ndarray) -> tuple[float, bool, bool, dict[str, Any]]:
        _, self._obs, reward, terminated, truncated, info = self._stepper.step(self._adapter.env_action(action))
        self.checksum = zlib.crc32(self._obs.tobytes() + struct.pack("d", reward), self.checksum)
        return reward, terminated, truncated, info

    def _begin_episode(self) -> None:
        self.episodes += 1
        self._reset()
        self._actions.clear()
        self.episode_over, self.episode_return, self.episode_length = False, 0.0, 0
        self.closest_to_goal = float("inf")
        if self._normalizer is not None:
            self._normalizer.observe(self._obs)

    def _end_episode(self) -> dict[str, float]:
        self.episode_over = True
        self._algorithm.end_episode()
        log = {"episode_return": self.episode_return, "episode_length": self.episode_length}
        if (success := self._stepper.success) is not None:
            log["episode_success"] = success
        if self._goals:
            log["episode_goal_distance"] = self.closest_to_goal
        return log | self._reward.end_episode(self.episode_return)

    def state_dict(self) -> dict[str, Any]:
        self.saved_actions = np.frombuffer(bytes(self._actions), np.float32)
        return super().state_dict()

    def reenter_episode(self) -> bool:
        """After loading, replay the latest episode. If it goes differently, abandon it and return False."""
        if not self.episodes:
            return True
        self._actions = bytearray(self.saved_actions.tobytes())
        expected, ended = self.checksum, False
        shape = () if self._adapter.discrete else (self._adapter.action_dim,)
        try:
            self._reset()
            for action in self.saved_actions.reshape(-1, *shape):
                if ended:
                    break
                _, terminated, truncated, _ = self._advance(action)
                ended = terminated or truncated
        except RunFailed:
            ended = not self.episode_over
        if self.checksum == expected and ended == self.episode_over:
            return True
        if not self.episode_over:
            self._buffer.abandon_episode()
            self._end_episode()
        return False
