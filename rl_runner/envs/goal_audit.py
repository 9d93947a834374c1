"""Whether a goal task's functions give relabelled steps the rewards and ends that real ones would have."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from rl_runner.envs.spaces import Leaf
from rl_runner.errors import EnvFault

Function = Callable[..., np.ndarray]

_FAR = 1e3  # stands in for an unbounded space's bound
_ROUNDING = 1e-4
_WAY_OUT = ". If it is meant so, add env.check_goals=false"


class GoalAudit:
    def __init__(
        self, reward: Function, ends: Function | None, achieved: Leaf, desired: Leaf, with_demos: bool
    ) -> None:
        self._reward, self._ends, self._achieved, self._desired = reward, ends, achieved, desired
        self._heeds_goal, self._with_demos = False, with_demos

    def check(
        self, obs: np.ndarray, paid: np.ndarray, next_obs: np.ndarray, infos: np.ndarray, terminated: Any = True
    ) -> None:
        """Raises if these real steps show that relabelled ones would be wrong. Unless told, any may have terminated."""
        if not len(paid):
            return
        reached, goals = next_obs[:, self._achieved.columns], next_obs[:, self._desired.columns]
        # A step may end by setting the next goal, and rounding to float32 can carry it across a threshold.
        others = [obs[:, self._desired.columns]]
        if np.dtype(self._desired.dtype).kind == "f":
            others += [goals + (goals - reached) * nudge for nudge in (-_ROUNDING, _ROUNDING)]

        def ask(function: Function, goals: np.ndarray, infos: np.ndarray = infos) -> np.ndarray:
            return function(self._achieved.decode(reached), self._desired.decode(goals), infos)

        reward_for = partial(ask, self._reward)
        if not np.isfinite(computed := reward_for(goals)).all():
            return  # relabelling stops the run
        self._heeds_goal = self._heeds_goal or self._differs_for_some_goal(reward_for, reached, computed)
        if not self._heeds_goal:
            raise EnvFault(
                "compute_reward gives the same reward whatever goal it is given, so HER's relabelled rewards are "
                "wrong. Compute it from its achieved_goal and desired_goal arguments" + _WAY_OUT
            )
        if _outside(paid, [computed]) and (wrong := _outside(paid, [computed, *map(reward_for, others)])):
            raise EnvFault(
                f"a step paid {paid[wrong[0]]:g} where compute_reward gives {computed[wrong[0]]:g}, so HER mixes "
                "two kinds of reward. Make them agree: a wrapper that changes rewards needs its own compute_reward"
                + _WAY_OUT
            )
        # The converse is no fault: a step may terminate for another cause, such as a fall.
        ends = [ask(self._ends, one) > 0 for one in (goals, *others)] if self._ends else [False]
        if np.any(np.all(ends, axis=0) > terminated):
            raise EnvFault(
                "compute_terminated is true of a step that did not terminate, so HER would end relabelled episodes "
                "where real ones go on. Make it agree with step(), from its arguments alone" + _WAY_OUT
            )
        for function in filter(None, (self._reward, self._ends)) if self._with_demos else ():
            if _needs_info(partial(ask, function, goals), infos):
                raise EnvFault(
                    "compute_reward or compute_terminated depends on info, which demonstrations lack, so HER cannot "
                    "relabel them. Put what it reads into achieved_goal, or drop demos.path or buffer=her" + _WAY_OUT
                )

    def _differs_for_some_goal(self, reward_for: Function, reached: np.ndarray, computed: np.ndarray) -> bool:
        leaf = self._desired
        goals = [reached, np.roll(reached, 1, axis=1)]
        if not leaf.one_hot:
            goals += [np.broadcast_to(np.clip(bound, -_FAR, _FAR), reached.shape) for bound in (leaf.low, leaf.high)]
        for goal in goals:
            with suppress(Exception):  # the task may know no such goal
                if (reward_for(goal) != computed).any():
                    return True
        return False


def _needs_info(answers: Function, infos: np.ndarray) -> bool:
    real = answers(infos)
    try:
        return bool(_outside(answers(np.full(len(infos), {}, object)), [real]))
    except Exception:
        return True


def _outside(values: np.ndarray, bounds: list[np.ndarray]) -> list[int]:
    slack = _ROUNDING * (1 + np.abs(values))
    return list(np.flatnonzero(~((np.min(bounds, 0) - slack <= values) & (values <= np.max(bounds, 0) + slack))))
