"""The one training loop."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rl_runner.callbacks.base import LiveRun
from rl_runner.config.tree import Config
from rl_runner.errors import StateIntact
from rl_runner.ground.stop import StopRequest
from rl_runner.runs.checkpoint import Checkpoints
from rl_runner.runs.results import Results
from rl_runner.training.agent import Agent
from rl_runner.training.callbacks import Callbacks

_REPORT_SECONDS = 0.25
_UPDATES_TO_LEARN = 1000  # by then every weight that is ever trained has moved


class Loop:
    """Each turn does one small piece of work, and the run can be saved between any two."""

    def __init__(
        self,
        config: Config,
        agent: Agent,
        results: Results,
        checkpoints: Checkpoints,
        stop: StopRequest,
        report: Callable[[int], None],
    ) -> None:
        self.config, self.agent, self.results, self.checkpoints = config, agent, results, checkpoints
        self.stop, self.report = stop, report
        self.logged_step = -1
        self.clock_zero = time.monotonic()
        self.callbacks = Callbacks(LiveRun(config, agent, results, agent.warn), agent.callbacks)
        self._deadline = time.monotonic() + 60 * (config["stop"]["after_minutes"] or math.inf)

    @property
    def stopped_early(self) -> str | None:
        """The reason."""
        return self.callbacks.run.stopped if self.step < self.config["total_steps"] else None

    @property
    def step(self) -> int:
        return self.agent.collector.step

    @property
    def _taken_at(self) -> int:
        """The step of the latest policy that has been evaluated, or waits to be."""
        waiting = self.agent.evaluator.waiting
        return waiting[-1].step if waiting else self.results.evaluated_step

    def run(self) -> bool:
        """Train to the end and return True, or save and return False when asked to stop."""
        status = "failed"
        try:
            status = "finished" if self._run() else "interrupted"
        finally:
            if status == "failed":
                with suppress(Exception):  # the updates before a failure show what led to it
                    self.results.log(self.step, self.agent.learner.meter.take_means())
            # A callback's trouble with a failed run must not hide the cause.
            with suppress(*[StateIntact] * (status == "failed")):
                self.callbacks.call("on_end", status)
        return status == "finished"

    def _run(self) -> bool:
        try:
            self.callbacks.start(self.agent.reenter)
            self.agent.adjustments.put_back()
            self.report(self.step)
            in_time = self._train()
        except StateIntact:
            self.save()
            if self.stop.signal:  # and the environment would not answer
                return False
            raise
        self.save()
        # After the last save, so that extending the run drops a log and an evaluation that are off the schedule, and
        # re-enters an episode that one on the training environment cuts short.
        if in_time and (means := self.agent.learner.meter.take_means()):
            self._log(means)
        if in_time and self.agent.algorithm.updates:
            self.agent.untrained.check()
        if in_time and self._taken_at != self.step:
            self._take_policy()
        while in_time and self.agent.evaluator.waiting and not self.stop.signal:
            self.evaluate()
        arrived = self.step >= self.config["total_steps"] or self.callbacks.run.stopped is not None
        return arrived and not self.agent.learner.owed and self.results.evaluated_step == self.step

    def _train(self) -> bool:
        """False if it had to stop first."""
        config, agent, collector, learner = self.config, self.agent, self.agent.collector, self.agent.learner
        log_every, eval_every = config["log"]["every"], config["eval"]["every"]
        save_every = config["checkpoint"]["every_seconds"]
        waiting, watches_steps = agent.evaluator.waiting, self.callbacks.watch_steps
        run, next_report, next_save = self.callbacks.run, 0.0, time.monotonic() + save_every
        while not self.stop.signal:
            step = collector.step
            if learner.owed:
                learner.work(step)
            elif step // log_every > self.logged_step // log_every:
                self.logged_step = step
                self._log(learner.meter.take_means() | agent.algorithm.exploration_metrics(step))
            elif step // eval_every > self._taken_at // eval_every:
                self._take_policy()
            elif waiting and agent.evaluator.is_free():
                self.evaluate()
            elif step >= config["total_steps"] or run.stopped:
                return True
            else:
                self._step(watches_steps)

            now = time.monotonic()
            if now >= next_report:
                self.report(collector.step)
                next_report = now + _REPORT_SECONDS
                if agent.algorithm.updates >= _UPDATES_TO_LEARN:
                    agent.untrained.check()
                agent.untrained.check_late(agent.algorithm.updates)
            if now >= next_save:
                self.save()
                next_save = time.monotonic() + save_every
            if now >= self._deadline:
                break
        return False

    def _step(self, watched: bool) -> None:
        """Callbacks see an episode's last step before its end."""
        episodes = self.agent.step().values()
        for episode in episodes:
            self.results.log(self.step, episode)
        if watched and self.agent.collector.latest:
            self.callbacks.call_on_step(self.agent.collector.latest)
        for episode in episodes:
            self.callbacks.call("on_episode", episode)

    def _log(self, values: dict[str, float]) -> None:
        self.results.log(self.step, values)
        self.callbacks.call("on_log", values)

    def _take_policy(self) -> None:
        self.agent.learner.meter.settle()
        self.callbacks.stopping.note_policy(self.step, self.agent.algorithm.updates)
        self.agent.evaluator.waiting.append(self.agent.policy())

    def evaluate(self) -> None:
        """The policy that has waited longest."""
        evaluator, options = self.agent.evaluator, self.config["eval"]
        policy = evaluator.waiting[0]
        if not options["episodes"]:
            self.results.add_policy(evaluator.waiting.pop(0).step, policy.to_bytes())
            return
        scores = evaluator.score(policy, lambda: self.stop.signal)
        self.report(self.step)
        if scores is not None:
            on_schedule = policy.step // options["every"] > self.results.evaluated_step // options["every"]
            row = {"step": policy.step, **scores, "wall_time": round(time.monotonic() - self.clock_zero, 3)}
            self.results.add_evaluation(row, policy.to_bytes(), may_be_best=on_schedule)
            evaluator.waiting.pop(0)
            self.report(self.step)
            self.callbacks.call("on_evaluation", row)

    def save(self) -> None:
        self.report(self.step)
        state = {
            "agent": self.agent.state_dict(),
            "results": self.results.state_dict(),
            "waiting": self.agent.evaluator.state(self.step),
            "callbacks": self.callbacks.state_dict(),
            "logged_step": self.logged_step,
            "wall_time": time.monotonic() - self.clock_zero,
        }
        self.checkpoints.save(self.step, state, self.agent.buffer)

    def restore(self, state: dict[str, Any]) -> None:
        self.agent.restore(state["agent"])
        self.results.load_state_dict(state["results"])
        self.agent.evaluator.restore(state.get("waiting", []))
        if "callbacks" in state:
            self.callbacks.load_state_dict(state["callbacks"])
        self.callbacks.run.resumed = True
        self.logged_step = state["logged_step"]
        self.clock_zero = time.monotonic() - state["wall_time"]
