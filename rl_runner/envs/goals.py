"""A goal environment's own reward and termination, asked about goals that it never had."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from typing import Any

import gymnasium
import numpy as np

from rl_runner.envs.goal_audit import GoalAudit
from rl_runner.envs.spaces import Adapter, Leaf
from rl_runner.errors import BadInput, EnvFault, RunFailed
from rl_runner.ground.state import Stateful

_FIRST_CHECKS, _CHECK_EVERY = 20, 100
_SEVERAL = "compute_reward or compute_terminated gave {} numbers for one step. If env.frame_stack stacks goals, drop it"


def goal_leaves(adapter: Adapter) -> tuple[Leaf, Leaf] | None:
    """The achieved and the desired goal, if the observation has both."""
    by_path = {tuple(leaf.path): leaf for leaf in adapter.leaves if not leaf.role}
    achieved, desired = by_path.get(("achieved_goal",)), by_path.get(("desired_goal",))
    return (achieved, desired) if achieved and desired and achieved.size == desired.size else None


class GoalFunction(Stateful):
    """Calls `compute_reward` or `compute_terminated` on a whole batch only while checks show that it may.

    Some take a batch without complaint and answer wrongly, and some take nothing but batches.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.takes_batches = True
        self.calls = 0

    def __call__(self, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray) -> np.ndarray:
        self.calls += 1
        batched = self._batched(achieved, desired, infos) if self.takes_batches else None
        if batched is not None and self.calls > _FIRST_CHECKS and self.calls % _CHECK_EVERY:
            return batched
        answers = self._row_by_row(achieved, desired, infos)
        self.takes_batches = batched is not None and np.allclose(batched, answers, rtol=1e-5, atol=1e-7)
        return answers

    def _row_by_row(self, *columns: np.ndarray) -> np.ndarray:
        def answers(*rows: np.ndarray) -> np.ndarray:
            if (found := np.array([*map(self._function, *rows)], np.float32)).size != len(columns[0]):
                raise EnvFault(_SEVERAL.format(found[0].size))
            return found.ravel()

        try:
            return answers(*columns)
        except Exception:
            with suppress(Exception):
                return answers(*(column[:, None] for column in columns))  # as batches of one
            raise

    def _batched(self, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray) -> np.ndarray | None:
        try:
            answers = np.asarray(self._function(achieved, desired, infos), np.float32)
        except Exception:  # any failure only means that it takes one row at a time
            return None
        return answers if answers.shape == (len(achieved),) else None


class Goals(Stateful):
    def __init__(self, env: gymnasium.Env, adapter: Adapter, env_id: str, with_demos: bool = False) -> None:
        leaves, reward = goal_leaves(adapter), _method(env, "compute_reward")
        lacking = [
            *([] if leaves else ["a Dict observation with achieved_goal and desired_goal arrays of one shape"]),
            *([] if reward else ["a compute_reward(achieved_goal, desired_goal, info) method"]),
        ]
        if leaves is None or reward is None:
            raise BadInput(
                f"buffer=her needs a goal task, and {env_id} lacks {' and '.join(lacking)}. "
                "Use buffer=uniform, or a goal task such as BitFlip-v0 or FetchReach-v4."
            )
        self._achieved, self._desired = leaves
        self.achieved, self.desired = self._achieved.columns, self._desired.columns
        self.reward = GoalFunction(reward)
        terminated = _method(env, "compute_terminated")
        self.terminated = GoalFunction(terminated) if terminated else None
        # Copies, whose calls a checkpoint leaves out.
        self.audit = GoalAudit(copy(self.reward), copy(self.terminated), *leaves, with_demos)

    def relabel(
        self, next_obs: np.ndarray, goals: np.ndarray, terminated: np.ndarray, infos: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rewards and terminations of steps that led to `next_obs`, had their goals been `goals`."""
        achieved, desired = self._achieved.decode(next_obs[:, self.achieved]), self._desired.decode(goals)
        reward = self.reward(achieved, desired, infos)
        if not np.isfinite(reward).all():
            raise RunFailed("the environment's compute_reward gave a NaN or an infinity")
        if self.terminated is None:
            return reward, terminated
        ends = self.terminated(achieved, desired, infos) > 0
        undone = np.flatnonzero(terminated & ~ends)
        if len(undone):
            # A termination that the real goal does not explain, such as a fall, holds under any goal.
            real_goals = self._desired.decode(next_obs[undone, self.desired])
            ends[undone] = self.terminated(achieved[undone], real_goals, infos[undone]) == 0
        return reward, ends


def _method(env: gymnasium.Env, name: str) -> Callable[..., Any] | None:
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
