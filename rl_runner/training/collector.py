"""Steps the training environments and fills replay."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from rl_runner.algorithms.base import Algorithm
from rl_runner.buffers.replay import ReplayBuffer
from rl_runner.buffers.rows import offline_steps
from rl_runner.envs.checks import require_finite
from rl_runner.envs.copies import Copy
from rl_runner.envs.goals import goal_leaves
from rl_runner.envs.suites import LOST_LIFE
from rl_runner.errors import RunFailed, StateIntact
from rl_runner.nn.normalizer import Normalizer
from rl_runner.part import Setup
from rl_runner.rewards.base import RewardSource
from rl_runner.seeds import derive_seed
from rl_runner.state import Stateful
from rl_runner.training.lanes import Lanes

_NO_ACTION = np.zeros(0, np.float32)


class Collector(Stateful):
    """Environments need not pickle: each episode has its own seed, so its actions are enough to re-enter it.

    Several environments take turns. All their actions are chosen at the start of a round, and then each step is
    collected singly, so that the rest of a run cannot tell them from one.
    """

    added_state = ("lanes", "episode_number", "pending")
    per_env = (
        *("episode_number", "episode_over", "episode_return", "episode_length", "closest_to_goal", "checksum"),
        *("pending", "saved_actions", "_actions", "_obs"),
    )

    def __init__(
        self,
        setup: Setup,
        copies: list[Copy],
        algorithm: Algorithm,
        buffer: ReplayBuffer,
        reward: RewardSource,
        normalizer: Normalizer | None,
    ) -> None:
        self._copies, self._adapter, self._normalizer = copies, setup.adapter, normalizer
        self._algorithm, self._buffer, self._reward = algorithm, buffer, reward
        self._seed, self._warmup_steps = setup.config["seed"], algorithm.options.warmup_steps
        self._offline_steps = offline_steps(setup.config)
        self._goals = goal_leaves(setup.adapter)
        self._action_shape = (
            (setup.adapter.action_width,) if setup.adapter.branched or not setup.adapter.discrete else ()
        )
        # A policy gradient needs the action that was drawn. The environment gets a clipped one in any case.
        self._highest = np.array(np.inf if buffer.on_policy else 1, np.float32)
        self._lowest = -self._highest
        self._obs, self._actions = np.zeros(0, np.float32), bytearray()
        self._success: float | None = None
        self.rng = np.random.default_rng(derive_seed(self._seed, "warm-up"))
        self.step = 0
        self.episodes = self.episode_number = 0
        self.episode_over = True
        self.checksum = 0  # of the episode's observations and rewards
        self.episode_return = 0.0
        self.episode_length = 0
        self.closest_to_goal = float("inf")
        self.pending = self.saved_actions = _NO_ACTION  # the first has been sent, and its step not yet received
        self.lanes = Lanes((self, algorithm, algorithm.schedule, reward), len(copies))

    @property
    def _turn(self) -> int:
        return int(max(self.step - self._offline_steps, 0)) % len(self._copies)

    def collect(self) -> dict[str, float] | None:
        """Take one step. If it ends an episode, return that episode's log."""
        turn = self._turn
        for lane in (*range(0 if turn else len(self._copies)), turn):
            self.lanes.switch(lane)
            if not self.pending.size:
                self._act(self.step + lane - turn)
        obs, action = self._obs, self.pending
        self.step += 1
        try:
            reward, terminated, truncated, info = self._advance()
        except StateIntact:
            self.step -= 1
            raise
        self._actions += action.tobytes()
        self.pending = _NO_ACTION
        self._buffer.add(obs, action, reward, self._obs, terminated or info.get(LOST_LIFE, False), truncated, info)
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

    def _act(self, step: int) -> None:
        if self.episode_over:
            self._begin_episode()
        self.pending = self._choose_action(step)
        self._send(self.pending)

    def _choose_action(self, step: int) -> np.ndarray:
        adapter = self._adapter
        if step < self._warmup_steps:
            action = adapter.random_action(self.rng, self._obs)
        else:
            obs = self._obs if self._normalizer is None else self._normalizer.array(self._obs)
            action = self._algorithm.act_in_mode(obs, step)
        if adapter.discrete:
            if adapter.mask and not adapter.legal(self._obs)[action].all():
                raise RunFailed("the algorithm's act() chose an action that the mask forbids")
            return np.array(action, np.float32).reshape(self._action_shape)
        action = require_finite(np.asarray(action, np.float32).reshape(self._action_shape), "the policy's action")
        return np.minimum(np.maximum(action, self._lowest), self._highest)

    def _reset(self, number: int) -> None:
        self._obs = self._copies[self.lanes.current].reset(derive_seed(self._seed, "training", number))
        self.checksum = zlib.crc32(self._obs.data)

    def _send(self, action: np.ndarray) -> None:
        self._copies[self.lanes.current].send(self._adapter.env_action(action))

    def _advance(self) -> tuple[float, bool, bool, dict[str, Any]]:
        self._obs, reward, terminated, truncated, info, self._success = self._copies[self.lanes.current].receive()
        self.checksum = zlib.crc32(struct.pack("d", reward), zlib.crc32(self._obs.data, self.checksum))
        return reward, terminated, truncated, info

    def _begin_episode(self) -> None:
        self._reset(self.episodes + 1)
        self.episodes = self.episode_number = self.episodes + 1
        self._actions.clear()
        self.episode_over, self.episode_return, self.episode_length = False, 0.0, 0
        self.closest_to_goal = float("inf")
        if self._normalizer is not None:
            self._normalizer.observe(self._obs)

    def _end_episode(self) -> dict[str, float]:
        self.episode_over = True
        self._algorithm.end_episode()
        log = {"episode_return": self.episode_return, "episode_length": self.episode_length}
        if self._success is not None:
            log["episode_success"] = self._success
        if self._goals:
            log["episode_goal_distance"] = self.closest_to_goal
        return log | self._reward.end_episode(self.episode_return)

    def _each_lane(self) -> Iterator[None]:
        """Switches to each in turn, and ends on the one that took the latest step."""
        for turn in range(self._turn, self._turn + len(self._copies)):
            self.lanes.switch(turn % len(self._copies))
            yield

    def ready_to_save(self) -> None:
        """Before any part's state is taken, since that holds one lane's values."""
        for _ in self._each_lane():
            self.saved_actions = np.frombuffer(bytes(self._actions), np.float32)

    def reenter_episodes(self) -> bool:
        """After loading, replay the latest episodes. If one goes differently, abandon it and return False."""
        if len(self._copies) == 1:
            self.episode_number = self.episodes  # which older checkpoints lack
        exact = True
        for _ in self._each_lane():
            exact &= not self.episode_number or self._reenter_episode()
        return exact

    def _reenter_episode(self) -> bool:
        self._actions = bytearray(self.saved_actions.tobytes())
        expected, ended = self.checksum, False
        try:
            self._reset(self.episode_number)
            for action in self.saved_actions.reshape(-1, *self._action_shape):
                if ended:
                    break
                self._send(action)
                _, terminated, truncated, _ = self._advance()
                ended = terminated or truncated
        except StateIntact:
            raise
        except RunFailed:
            ended = not self.episode_over
        if self.checksum == expected and ended == self.episode_over:
            if self.pending.size:
                self._send(self.pending)
            return True
        if not self.episode_over:
            self.pending = _NO_ACTION
            self._buffer.abandon_episode()
            self._end_episode()
        return False
