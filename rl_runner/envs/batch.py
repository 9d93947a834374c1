"""What training sees of its environments. The first axis of every array is the lane, one for each environment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rl_runner.envs.infos import info_columns
from rl_runner.ground.state import Stateful

# Picks lanes from an array. It is 0 where there is only one, so that code for a batch then works on plain rows.
Lanes = int | slice | np.ndarray


@dataclass(slots=True)
class Round:
    """One step of every lane. Observations are flat, and actions in [-1, 1] or counted from 0."""

    obs: np.ndarray
    action: np.ndarray
    reward: Any  # like the two flags, an array; but a sequence of one, which is quicker, for a lone environment
    next_obs: np.ndarray  # at an episode's end, its last
    terminated: Any  # which stops bootstrapping
    ended: Any  # for any cause
    valid: np.ndarray | None  # false where the simulator only reset the lane; None if it did so nowhere
    infos: Sequence[dict[str, Any]]
    successes: dict[int, float | None]  # for each lane whose episode has ended

    @property
    def truncated(self) -> np.ndarray:
        return np.asarray(self.ended) > np.asarray(self.terminated)

    @property
    def info(self) -> dict[str, np.ndarray]:
        """The numbers in the infos, by their names with `/` for nesting. NaN where a lane has none, or took no step."""
        return info_columns(self.infos, self.ended, self.valid)


class Envs(Stateful):
    """Each way of resetting ends here. Call `begin`, act on `obs`, and `step`."""

    obs: np.ndarray
    has_been_touched = False  # by `call`, `get_attr` or `set_attr`

    def __init__(self, count: int) -> None:
        self.count = count
        self.every_lane: Lanes = 0 if count == 1 else slice(None)
        self.over = list(range(count))  # the lanes that are between two episodes

    def begin(self) -> list[int]:
        """Starts episodes where it can, and returns those lanes."""
        raise NotImplementedError

    def live(self) -> Lanes:
        """After `begin`: those whose step will be valid."""
        return self.every_lane

    def step(self, actions: np.ndarray) -> Round:
        raise NotImplementedError

    def cut(self, step: Round, due: np.ndarray) -> list[int]:
        """Ends the episodes that are `due` with this latest step, as a time limit would. Returns those that it cut."""
        lanes: list[int] = np.flatnonzero(due > step.ended).tolist()
        self.over, step.ended = sorted(self.over + lanes), due | step.ended
        return lanes

    def can_be_lent(self) -> bool:
        """Whether evaluation may now play on the very same environment."""
        return bool(self.over)

    def keep_observations(self, keep: Callable[[Any], Any]) -> None:
        """Offers another way to copy a simulator's arrays than to the host."""

    def reenter(self) -> list[int]:
        """After loading. Returns the lanes that could not be brought back, which are then `over`."""
        raise NotImplementedError

    def level(self) -> dict[int, Any]:
        """The `state_dict()` from which evaluation starts."""
        raise NotImplementedError

    def start_from(self, level: dict[int, Any]) -> None:
        raise NotImplementedError

    def call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """The results of each environment's method. A simulator that is batched by nature gives its one result."""
        return self._reach("call", name, (args, kwargs))

    def get_attr(self, name: str) -> Any:
        return self._reach("get", name, None)

    def set_attr(self, name: str, values: Any) -> None:
        """Of copies, a list or tuple has a value for each."""
        self._reach("set", name, values)

    def _reach(self, verb: str, name: str, given: Any) -> Any:
        self.has_been_touched = True
        return self._touch(verb, name, given)

    def _touch(self, verb: str, name: str, given: Any) -> Any:
        raise NotImplementedError

    def close(self) -> None:
        pass
