"""Where a run's time goes. Timers are wrapped around the calls only when asked for."""

import time
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from rl_runner.training.loop import Loop


class Profile:
    def __init__(self, loop: Loop) -> None:
        agent = loop.agent
        calls = [
            ("environment", agent.envs, "step"),
            ("environment", agent.envs, "begin"),
            ("acting", agent.collector, "_choose_actions"),
            *(("sampling", agent.buffer, name) for name in ("sample", "sample_uniformly", "update_priorities")),
            *(("reward", agent.reward, name) for name in ("rewards", "update")),
            ("update", agent.learner, "_timed_update"),
            ("evaluation", loop, "evaluate"),
            ("saving", loop, "save"),
        ]
        self._device = agent.algorithm.device
        self._seconds = {section: 0.0 for section, _, _ in calls}
        for section, owner, name in calls:
            setattr(owner, name, self._timed(section, getattr(owner, name)))
        self._loop, self._first_step, self._began = loop, loop.step, time.perf_counter()

    def _timed(self, section: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            began = time.perf_counter()
            result = function(*args, **kwargs)
            if self._device.type == "cuda":
                torch.cuda.synchronize(self._device)
            self._seconds[section] += time.perf_counter() - began
            return result

        return timed

    def lines(self) -> list[str]:
        total, steps = time.perf_counter() - self._began, max(self._loop.step - self._first_step, 1)
        sections = {**self._seconds, "other": total - sum(self._seconds.values()), "total": total}
        rows = [
            f"{name:<12}{spent:>9.2f}{spent / total:>8.1%}{spent / steps * 1e3:>11.3f}"
            for name, spent in sections.items()
        ]
        return [f"{'time in':<12}{'seconds':>9}{'share':>8}{'ms a step':>11}", *rows]
