"""Acts for all lanes, steps them, and stores what comes of it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rl_runner.algorithms.base import Algorithm
from rl_runner.buffers.replay import ReplayBuffer
from rl_runner.envs.batch import Envs, Lanes, Round
from rl_runner.envs.checks import require_finite
from rl_runner.envs.goals import goal_leaves
from rl_runner.errors import RunFailed
from rl_runner.ground.seeds import derive_seed
from rl_runner.ground.state import Stateful
from rl_runner.parts.base import Setup
from rl_runner.rewards.base import RewardSource
from rl_runner.speed.resident import kept_on

Episodes = dict[int, dict[str, float]]  # by lane, the logs of those that have just ended
_NO_ACTIONS = np.zeros(0, np.float32)


def _spread_up_to(length: int, lanes: int) -> np.ndarray:
    return np.ceil(np.arange(1, lanes + 1) * length / lanes)


class Collector(Stateful):
    _saved = ("rng", "step", "pending", "returns", "lengths", "closest", "envs", "per_env", "has_success", "cuts")
    added_state = ("has_success", "cuts")
    has_success = False  # a task may report only its successes

    def __init__(
        self, setup: Setup, envs: Envs, algorithm: Algorithm, buffer: ReplayBuffer, reward: RewardSource
    ) -> None:
        self.envs, self._adapter, self._normalizer = envs, setup.adapter, setup.normalizer
        self._algorithm, self._buffer, self._reward = algorithm, buffer, reward
        frames = setup.config["env"]["frame_stack"]
        self._goals = [leaf.newest(frames) for leaf in goal_leaves(setup.adapter) or ()]
        # A policy gradient needs the action that was drawn. The environment gets a clipped one in any case.
        self._bounds = (
            None if buffer.on_policy or setup.adapter.discrete else (np.array(-1, np.float32), np.array(1, np.float32))
        )
        self.rng = np.random.default_rng(derive_seed(setup.config["seed"], "warm-up"))
        self.step = 0
        self.pending = _NO_ACTIONS  # chosen, but not yet answered
        self.returns, self.lengths = np.zeros(envs.count), np.zeros(envs.count, int)
        self.closest = np.full(envs.count, np.inf)  # to the goal
        # Lanes that end together show a short rollout only one moment of the task, and it forgets the others.
        self._stagger = setup.config["env"]["stagger"] or 0
        self._spread = _spread_up_to(self._stagger, envs.count)
        self.cuts = self._spread.copy()  # the length at which each lane's episode is cut; 0 once it has been
        self.per_env = [part.separate_lanes() for part in (algorithm, reward)]
        self.latest: Round | None = None
        # A user's hook is promised NumPy's own arrays.
        hooks: list[Any] = [algorithm.explore, algorithm.act, algorithm.greedy, algorithm.draw]
        hooks += reward.observe, buffer.add, getattr(algorithm.policy, "explore", algorithm.explore)
        if buffer.is_on_gpu and all(hook.__module__.startswith("rl_runner.") for hook in hooks):
            envs.keep_observations(partial(kept_on, setup.device))

    def collect(self) -> Episodes:
        envs = self.envs
        if (begun := envs.begin()) and self._normalizer is not None:
            self._normalizer.observe(envs.obs[begun])
        lanes = envs.live()
        if not self.pending.size:
            self.pending = self._choose_actions(envs.obs, lanes)
        step = self.latest = envs.step(self.pending)
        self.step, self.pending = self.step + (envs.count if step.valid is None else len(lanes)), _NO_ACTIONS  # type: ignore[arg-type]
        cut = envs.cut(step, self.lengths + 1 == self.cuts) if self._stagger else []
        self._store(step)
        if self._normalizer is not None:
            self._normalizer.observe(step.next_obs[envs.every_lane])
        if step.valid is None or step.valid.any():
            self._reward.for_lanes(self._reward.observe, lanes, step.next_obs[lanes])
            self._algorithm.for_lanes(self._algorithm.observe_reward, lanes, step.reward[lanes], step.ended[lanes])
        self.returns[envs.every_lane] += step.reward[envs.every_lane]
        self.lengths[lanes] += 1
        if self._goals:
            gap = (step.next_obs[:, self._goals[0]] - step.next_obs[:, self._goals[1]])[:, None]
            distance = (gap @ gap.swapaxes(1, 2)).ravel().astype(float) ** 0.5
            self.closest[lanes] = np.minimum(self.closest, distance)[lanes]
        for lane in step.successes:
            self._algorithm.count_episode(self.lengths.item(lane), self.returns.item(lane), bool(step.terminated[lane]))
        over = step.successes | dict.fromkeys(cut)
        return self._end_episodes(over) if over else {}

    def _inputs(self, obs: np.ndarray, lanes: Lanes) -> np.ndarray:
        return obs if self._normalizer is None else self._normalizer.array(obs)

    def _choose_actions(self, obs: np.ndarray, lanes: Lanes) -> np.ndarray:
        adapter, seen = self._adapter, obs[lanes] if isinstance(lanes, np.ndarray) else obs
        if self.step < self._algorithm.options.warmup_steps or not len(seen):
            chosen = adapter.random_action(self.rng, seen)
        else:
            chosen = self._algorithm.explore_in_mode(self._inputs(seen, lanes), self.step, lanes)
        actions = np.array(chosen, np.float32, like=obs).reshape(len(seen), adapter.action_width)
        if not adapter.discrete:
            require_finite(actions, "the policy's action")
        choices = actions[:, : adapter.choice_width]
        if adapter.mask and not np.take_along_axis(adapter.legal(seen), choices.astype(int), 1).all():
            raise RunFailed("the algorithm's act() chose an action that the mask forbids")
        if self._bounds:
            actions = np.minimum(np.maximum(actions, self._bounds[0]), self._bounds[1])
        if seen is obs:
            return actions
        # The simulator ignores an action where it only resets.
        padded = np.array(adapter.resting_action[None].repeat(len(obs), 0), np.float32, like=obs)
        padded[lanes] = actions
        return padded

    def _store(self, step: Round) -> None:
        buffer, lanes, ended = self._buffer, self.envs.every_lane, step.ended
        if step.valid is not None:
            lanes, ended = (step.valid, ended) if self._adapter.absorbing else (lanes, ended | ~step.valid)
        infos = step.infos[lanes] if isinstance(lanes, int) else step.infos
        buffer.add(
            step.obs[lanes],
            step.action[lanes],
            step.reward[lanes],
            step.next_obs[lanes],
            step.terminated[lanes],
            ended[lanes],
            infos,
        )
        if step.valid is not None and not self._adapter.absorbing:
            buffer.void(buffer.written - len(ended) + np.flatnonzero(~step.valid))

    def _end_episodes(self, successes: dict[int, float | None]) -> Episodes:
        over = np.array(list(successes))
        self._algorithm.for_lanes(self._algorithm.end_episode, over if self.envs.count > 1 else 0)
        logs = {}
        for lane, success in successes.items():
            log = logs[lane] = {"episode_return": self.returns.item(lane), "episode_length": self.lengths.item(lane)}
            self.has_success |= success is not None
            log |= {"episode_success": success or 0.0} if self.has_success else {}
            log |= {"episode_goal_distance": self.closest.item(lane)} if self._goals else {}
            log |= self._reward.for_lanes(self._reward.end_episode, lane, log["episode_return"])
        # Even whole first episodes are left out, since only the short ones escape their cut.
        logs = {lane: log for lane, log in logs.items() if not self.cuts[lane]}
        uncut = over[self.cuts[over] > self.lengths[over]]
        self.cuts[over] = 0
        if len(uncut) > 1 and not self.cuts.any():  # all the rest have met a limit that the task keeps to itself
            self.cuts[uncut] = _spread_up_to(self.lengths[uncut[0]], len(uncut))
        self.returns[over], self.lengths[over], self.closest[over] = 0, 0, np.inf
        return logs

    def reenter_episodes(self) -> bool:
        """After loading. False if some could not be, and were ended as by a time limit."""
        lost = self.envs.reenter()
        if under_way := [lane for lane in lost if self.lengths[lane]]:
            self._buffer.abandon_episode()
            self._end_episodes(dict.fromkeys(under_way))
        self.cuts[lost] = self._spread[lost]
        self.pending = _NO_ACTIONS if lost else self.pending
        return not lost


class RememberingCollector(Collector):
    """Advances the memory once for each step, whoever chose its action, and stores it with the step."""

    _saved = (*Collector._saved, "memory")  # type: ignore[assignment]

    def __init__(self, setup: Setup, *parts: Any) -> None:
        super().__init__(setup, *parts)
        assert setup.memory is not None
        self.memory, self._recalled = setup.memory, setup.recalled

    def _inputs(self, obs: np.ndarray, lanes: Lanes) -> np.ndarray:
        return self.memory.beside(super()._inputs(obs, lanes), lanes)

    def _store(self, step: Round) -> None:
        memory, lanes = self.memory, slice(None)
        before = np.column_stack([step.action, memory.rows, memory.fresh])
        memory.advance(self._inputs(step.obs, lanes), lanes)
        memory.note_actions(step.action, lanes)
        memory.note_rewards(step.reward, lanes)
        super()._store(
            replace(step, action=np.hstack([before, memory.rows])[:, : step.action.shape[1] + self._recalled])
        )
        if step.valid is not None:
            memory.clear(~step.valid)

    def _end_episodes(self, successes: dict[int, float | None]) -> Episodes:
        self.memory.clear(list(successes))
        return super()._end_episodes(successes)
