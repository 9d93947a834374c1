"""What only training shows, said once each: an inexact resume, unrecorded updates and options that nothing reads."""

from collections.abc import Callable
from typing import Any

from rl_runner.parts.options import Unread
from rl_runner.training.agent import Agent

_UPDATES_TO_READ_OPTIONS = 1000  # by then an update has taken its usual branches

Say = Callable[[str], None]


class Remarks:
    def __init__(self, agent: Agent, unread: Unread) -> None:
        self._agent, self._learner, self._algorithm, self._unread = agent, agent.learner, agent.algorithm, unread
        self._first_update = agent.algorithm.updates
        self._made: set[str] = set()

    def make(self, ended: bool, say: Say, log: Say, doubt: Say) -> None:
        whole, update, reward = self._learner.whole, self._learner.update, self._learner.reward_update
        if self._agent.lost_an_episode:
            self._once(doubt, "the environment has state that could not be brought back, so a new episode starts")
        if lost := self._agent.adjustments.unrestored():
            doubt(f"an iterator, function, layer or library's object could not be brought back, in {', '.join(lost)}")
        if self._agent.buffer.moved:
            self._once(doubt, "replay is now sampled on another device than before, as the GPU's free memory decides")
        if update.refusal:
            self._once(say, f"note: Updates are not recorded, which is slower but changes no number: {update.refusal}.")
        elif update.replays:
            self._once(log, f"The algorithm's update is recorded, but not the sampling around it: {whole.refusal}.")
        if reward.refusal:
            self._once(say, f"note: The reward's updates are not recorded: {reward.refusal}.")
        is_past_warmup = self._agent.collector.step > self._algorithm.options.learning_starts
        if ended and is_past_warmup and not self._algorithm.updates:
            self._once(say, "warning: Nothing was learned: the run ended before its first update. Raise total_steps.")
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
