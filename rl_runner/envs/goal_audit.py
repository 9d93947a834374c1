"""Whether `compute_reward` gives relabelled steps the rewards that real ones would be paid."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from rl_runner.envs.spaces import Leaf
from rl_runner.errors import EnvFault

_FAR = 1e3  # stands in for an unbounded space's bound
_ROUNDING = 1e-4
_WAY_OUT = ". If it is meant so, add env.check_goals=false"


class GoalAudit:
    def __init__(self, reward: Callable[..., np.ndarray], achieved: Leaf, desired: Leaf) -> None:
        self._reward, self._achieved, self._desired = reward, achieved, desired
        self._heeds_goal = False

    def check(self, obs: np.ndarray, paid: np.ndarray, next_obs: np.ndarray, infos: np.ndarray) -> None:
        """Raises if these real steps show that relabelled ones would be wrong."""
        if not len(paid):
            return
        reached, goals = next_obs[:, self._achieved.columns], next_obs[:, self._desired.columns]

        def reward_for(goals: np.ndarray) -> np.ndarray:
            return self._reward(self._achieved.decode(reached), self._desired.decode(goals), infos)

        computed = reward_for(goals)
        if not np.isfinite(computed).all():
            return  # relabelling stops the run
        self._heeds_goal = self._heeds_goal or self._differs_for_some_goal(reward_for, reached, computed)
        if not self._heeds_goal:
            raise EnvFault(
                "compute_reward gives the same reward whatever goal it is given, so HER's relabelled rewards are "
                "wrong. Compute it from its achieved_goal and desired_goal arguments" + _WAY_OUT
            )
        if not _between(paid, [computed]).all():
            # Rounding to float32 can carry a step across a threshold, and a step may end by setting the next goal.
            others = [obs[:, self._desired.columns]]
            if np.dtype(self._desired.dtype).kind == "f":
                others += [goals + (goals - reached) * nudge for nudge in (-_ROUNDING, _ROUNDING)]
            wrong = np.flatnonzero(~_between(paid, [computed, *map(reward_for, others)]))
            if len(wrong):
                raise EnvFault(
                    f"a step paid {paid[wrong[0]]:g} where compute_reward gives {computed[wrong[0]]:g}, so HER mixes "
                    "two kinds of reward. Make them agree: a wrapper that changes rewards needs its own compute_reward"
                    + _WAY_OUT
                )

    def _differs_for_some_goal(
        self, reward_for: Callable[[np.ndarray], np.ndarray], reached: np.ndarray, computed: np.ndarray
    ) -> bool:
        leaf = self._desired
        goals = [reached, np.roll(reached, 1, axis=1)]
        if not leaf.one_hot:
            goals += [np.broadcast_to(np.clip(bound, -_FAR, _FAR), reached.shape) for bound in (leaf.low, leaf.high)]
        for goal in goals:
            with suppress(Exception):  # the task may know no such goal
                if (reward_for(goal) != computed).any():
                    return True
        return False


def _between(values: np.ndarray, bounds: list[np.ndarray]) -> np.ndarray:
    slack = _ROUNDING * (1 + np.abs(values))
    return (np.min(bounds, axis=0) - slack <= values) & (values <= np.max(bounds, axis=0) + slack)
