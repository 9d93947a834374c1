"""What only training shows, said once each: updates that are not recorded, and options that nothing reads."""

from collections.abc import Callable
from typing import Any

from rl_runner.parts.options import Unread
from rl_runner.training.agent import Agent

_UPDATES_TO_READ_OPTIONS = 1000  # by then an update has taken its usual branches

Say = Callable[[str], None]


class Remarks:
    def __init__(self, agent: Agent, unread: Unread) -> None:
        self._learner, self._algorithm, self._unread = agent.learner, agent.algorithm, unread
        self._first_update = agent.algorithm.updates
        self._made: set[str] = set()
        self._replay_moved = agent.buffer.moved

    def make(self, ended: bool, say: Say, log: Say, doubt: Say) -> None:
        whole, update, reward = self._learner.whole, self._learner.update, self._learner.reward_update
        if self._replay_moved:
            self._once(doubt, "replay is now sampled on another device than before, as the GPU's free memory decides")
        if update.refusal:
            self._once(say, f"note: Updates are not recorded, which is slower but changes no number: {update.refusal}.")
        elif update.replays:
            self._once(log, f"The algorithm's update is recorded, but not the sampling around it: {whole.refusal}.")
        if reward.refusal:
            self._once(say, f"note: The reward's updates are not recorded: {reward.refusal}.")
        updates = self._algorithm.updates - self._first_update
        if updates >= _UPDATES_TO_READ_OPTIONS or (ended and updates):
            for option in self._unread.remaining():
                self._once(say, f"warning: You set {option}, but no part has read it, so it has had no effect.")

    def facts(self) -> dict[str, Any]:
        """For run.json."""
        learner = self._learner
        recorded = not learner.update.refusal and bool(learner.whole.replays or learner.update.replays)
        return {
            "recorded": recorded,
            "not_recorded": learner.update.refusal,
            "unread_options": self._unread.remaining(),
        }

    def _once(self, say: Say, text: str) -> None:
        if text not in self._made:
            self._made.add(text)
            say(text)
