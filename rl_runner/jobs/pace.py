"""A job's rate and the time that it has left, from its reports."""

import math
from collections import deque
from datetime import timedelta
from statistics import median_low

_RATE_REPORTS = 120  # of those that bring new steps: half a minute's, or more where steps come in bursts
_INSTANT_SECONDS = 0.04  # reports that are closer came together
# A working job reports several times a second, however long its bursts of updates are. A pause is a far longer silence.
_PAUSE_SECONDS, _PAUSE_GAPS = 2.0, 5


class Pace:
    """Pauses are left out of the rate. Those that were evaluations will recur, and are added to the time left."""

    def __init__(self, total_steps: int, warmup_steps: int) -> None:
        self._total, self._warmup = total_steps, warmup_steps if warmup_steps < total_steps else 0
        self._last: tuple[float, int] | None = None  # the time and step of the latest report
        self._gaps: deque[float] = deque(maxlen=15)
        self._pause, self._pause_end = 0.0, -math.inf  # of the latest, until the job takes another step
        self._work: deque[tuple[float, int]] = deque(maxlen=_RATE_REPORTS)  # seconds and steps, outside pauses
        self._seconds = 0.0  # since the last step
        self._is_lasting = False  # whether that work came after the warm-up
        self._evaluations: deque[tuple[int, float]] = deque(maxlen=3)  # the step and the pause of each

    def add(self, now: float, step: int, evaluated: bool) -> None:
        (then, before), self._last = self._last or (now, step), (now, step)
        gap = now - then
        if gap > max(_PAUSE_SECONDS, _PAUSE_GAPS * median_low(self._gaps or [0])):
            self._pause, self._pause_end = gap, now
        if gap > _INSTANT_SECONDS:
            self._gaps.append(gap)
        if evaluated:
            self._evaluations.append((step, self._pause))
        if now - self._pause_end > _INSTANT_SECONDS:
            self._seconds += gap
            # Only a step's first report counts, so that the rate spans whole bursts of updates.
            if step > before:
                if self._is_lasting != (is_lasting := before > self._warmup or not self._warmup):
                    self._work.clear()
                self._work.append((self._seconds, step - before))
                self._seconds, self._pause, self._is_lasting = 0.0, 0.0, is_lasting

    def text(self) -> str:
        """The warm-up's rate says nothing of the time that the rest will take."""
        if not (self._last and (seconds := sum(seconds for seconds, _ in self._work))):
            return ""
        rate, left = sum(steps for _, steps in self._work) / seconds, max(0, self._total - self._last[1])
        time_left = timedelta(seconds=round(left / rate + self._evaluating(left)))
        return f"  {rate:,.0f} steps/s" + f"  {time_left} left" * (self._is_lasting or not left)

    def _evaluating(self, steps: int) -> float:
        """The seconds that evaluations will take in so many steps."""
        if len(self._evaluations) < 2 or (period := self._evaluations[-1][0] - self._evaluations[-2][0]) <= 0:
            return 0.0
        return math.ceil(steps / period) * median_low(pause for _, pause in self._evaluations)
