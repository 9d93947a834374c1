"""Hindsight experience replay (Andrychowicz et al. 2017), relabelled when sampled."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from torch import Tensor

from rl_runner import rules
from rl_runner.buffers.batch import Transitions
from rl_runner.buffers.infos import Infos
from rl_runner.buffers.replay import ReplayBuffer
from rl_runner.buffers.rows import lengthened
from rl_runner.config.declarations import declarations
from rl_runner.config.tree import Config
from rl_runner.parts.base import Setup

_AUDIT_EVERY = 1000  # rows


class HindsightBuffer(ReplayBuffer):
    """An episode under way counts as ending at its newest row, so it can be sampled at once.

    Rows have positions in time: demonstrations first, then the agent's in the order written, lane by lane.
    """

    _samples_on_host = True  # where the environment's compute_reward runs
    option_rules = {
        "strategy": rules.one_of("future", "final", "episode"),
        "relabel_ratio": rules.NOT_NEGATIVE,
        "clip_targets": rules.SWITCH,
        "reward_range": rules.RANGE,
    }
    needs_goals = True

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        unbounded = declarations(config)["reward"].changes_reward or config["algo"]["gamma"] == 1
        unbounded |= bool(config["algo"]["reward_shift"])
        if config["buffer"]["clip_targets"] and unbounded:
            yield "buffer.clip_targets needs bounded returns: use reward=env, no reward_shift and algo.gamma below 1."

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        assert setup.goals is not None
        self.goals = setup.goals
        self._infos = Infos(len(self._table))
        # By slot: the positions of its episode's first and last rows.
        self._episode = np.zeros((len(self._table), 2), np.int64)
        self._index_episodes()
        self._audited, self._checks_goals = 0, setup.config["env"]["check_goals"]

    def _grow(self, rows: int) -> None:
        super()._grow(rows)
        self._infos.resize(len(self._table))
        self._episode = lengthened(self._episode, len(self._table))

    def catch_up(self, step: int | None = None) -> None:
        super().catch_up(step)
        if self._checks_goals and self.written > self._audited + min(self._audited // 2, _AUDIT_EVERY):
            slots = self.slot(np.arange(max(self._audited, self.oldest, self.written - 2 * _AUDIT_EVERY), self.written))
            rows, layout, self._audited = self._table[slots], self._layout, self.written
            real = rows[:, layout.obs], rows[:, layout.reward], rows[:, layout.next_obs]
            self.goals.audit.check(*real, self._infos.by_slot[slots], rows[:, layout.terminated])

    def add(self, obs: Any, action: Any, reward: Any, next_obs: Any, terminated: Any, ended: Any, info: Any) -> None:
        first = self.written
        super().add(obs, action, reward, next_obs, terminated, ended, info)
        for serial, one in enumerate(info if obs.ndim > 1 else [info], first):
            self._infos.put(self.slot(serial), one)
            if self._table[self.slot(serial), self._layout.ended]:
                self._close_episode(self._demo_rows + serial)

    def _copy(self, sources: np.ndarray, slots: np.ndarray) -> None:
        super()._copy(sources, slots)
        self._infos.by_slot[slots] = self._infos.by_slot[sources]

    def target_range(self) -> tuple[float, float] | None:
        if not self.options.clip_targets:
            return None
        algo = self._setup.config["algo"]
        low, high = self.options.reward_range
        terminal = algo["terminal_reward"] or 0
        # An episode may end at any step, so a return can also be as short as one reward.
        lowest = min(low, low / (1 - algo["gamma"])) + min(terminal, 0)
        highest = max(high, high / (1 - algo["gamma"])) + max(terminal, 0)
        return lowest * algo["reward_scale"], highest * algo["reward_scale"]

    def _close_episode(self, last: int) -> None:
        lane = (last - self._demo_rows) % self._lanes
        first = int(self._surviving(self._open_from[lane]))
        self._episode[self._slot_at(np.arange(first, last + 1, self._lanes))] = first, last
        self._open_from[lane] = last + self._lanes

    def _surviving(self, position: Any) -> Any:
        """The first row of a position's lane, from there on, that the ring still holds."""
        oldest = self._demo_rows + self.oldest
        return np.maximum(position, oldest + (position - oldest) % self._lanes)

    def _index_episodes(self) -> None:
        ended, first = self._table[:, self._layout.ended], 0
        for last in np.flatnonzero(ended[: self._demo_rows]).tolist():
            self._episode[first : last + 1], first = (first, last), last + 1
        self._open_from = self._demo_rows + np.arange(self._lanes)  # the position at which each lane's episode began
        positions = self._demo_rows + np.arange(self.oldest, self.written)
        for last in positions[ended[self._slot_at(positions)] > 0]:
            self._close_episode(int(last))

    def _slot_at(self, position: np.ndarray) -> np.ndarray:
        return np.where(position < self._demo_rows, position, self.slot(position - self._demo_rows))

    def _goal_slots(self, slots: np.ndarray) -> np.ndarray:
        """For each slot, a row of its episode whose next state is to be the goal."""
        newest, from_demos = self._demo_rows + self.written - 1, slots < self._demo_rows
        position = np.where(from_demos, slots, newest - (newest - slots) % self._capacity)
        opened = self._open_from[(position - self._demo_rows) % self._lanes]
        under_way = np.stack([opened, newest - (newest - position) % self._lanes])
        first, last = np.where(from_demos | (position < opened), self._episode[slots].T, under_way)
        if self.options.strategy == "final":
            return self._slot_at(last)
        first = position if self.options.strategy == "future" else np.where(from_demos, first, self._surviving(first))
        stride = np.where(from_demos, 1, self._lanes)
        return self._slot_at(first + stride * self.rng.integers(0, (last - first) // stride + 1))

    def _windows(self, first: Tensor) -> Transitions:
        window_slots, length = self._window_slots(first)
        steps, count, goals = self._gather(window_slots, length), len(first), self.goals
        ratio = self.options.relabel_ratio
        chosen = np.flatnonzero(self.rng.random(count) < ratio / (ratio + 1))
        if not len(chosen):
            return steps
        next_states = self._table[:, self._layout.next_obs]
        new_goals = next_states[self._goal_slots(first.numpy()[chosen]), goals.achieved]

        # One goal serves a whole window.
        rows, offsets = chosen, None
        if length is not None:
            offsets, which = np.nonzero(np.arange(self.options.n_step)[:, None] < length.numpy()[chosen, 0])
            rows, new_goals = offsets * count + chosen[which], new_goals[which]
        obs, next_obs, terminated = steps.obs.numpy(), steps.next_obs.numpy(), steps.terminated.numpy()[:, 0]
        infos = self._infos.by_slot[window_slots.numpy()[rows]]
        reward, ends = goals.relabel(next_obs[rows], new_goals, terminated[rows] > 0, infos)
        obs[rows, goals.desired] = next_obs[rows, goals.desired] = new_goals
        steps.reward.numpy()[rows, 0], terminated[rows] = reward, ends
        if length is not None and offsets is not None:
            np.minimum.at(length.numpy()[:, 0], rows[ends] % count, offsets[ends] + 1)
        if steps.is_demo is not None:
            steps.is_demo.numpy()[chosen] = False  # the demonstrator was not aiming at this goal
        return steps

    def _info(self, slot: int) -> Any:
        return self._infos.by_slot[slot]

    def span_extras(self, first: int, end: int) -> bytes:
        return super().span_extras(first, end) + self._infos.dump(slice(self.slot(first), self.slot(end - 1) + 1))

    def restore_extras(self, first: int, end: int, extras: bytes) -> bytes:
        self._infos.restore(slice(self.slot(first), self.slot(end - 1) + 1), super().restore_extras(first, end, extras))
        return b""

    def restored(self) -> None:
        super().restored()
        self._index_episodes()
