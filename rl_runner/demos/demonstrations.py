"""Demonstrations in the form that replay takes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Demonstrations:
    """One row a step, in episode order, in the adapter's inner form."""

    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray | None
    next_obs: np.ndarray
    terminated: np.ndarray
    # True on each episode's last row, however the episode ended.
    ended: np.ndarray
    # What the file holds, counted before any repair.
    contents: tuple[str, ...] = ()
    repairs: tuple[str, ...] = ()
    # The keys of `demos` that a run saves, so that it reads the file alike: also its full path and digest.
    settings: dict[str, Any] = field(default_factory=dict)
    # Of each episode, fragments apart, before any step was dropped. None without rewards, or if rows are shuffled.
    returns: np.ndarray | None = None

    def summary(self) -> list[str]:
        """Lines that say what was understood of the file and what was changed."""
        repairs = [f"repair: {repair}" for repair in self.repairs] or ["no repairs"]
        return [f"demonstrations: {self.settings['path']}", *(f"  {line}" for line in (*self.contents, *repairs))]
