"""Progress: bars on a terminal, plain lines anywhere else."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from rl_runner.jobs.pace import Pace

_QUIET_SECONDS = 30.0  # the longest wait between plain lines


def print_line(text: str) -> None:
    """A closed terminal or pipe must not cost the user a run."""
    with suppress(OSError):
        print(text, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print_line("  ".join(map(str.ljust, row, widths)).rstrip())


class Display:
    def __init__(self, with_bars: bool = True) -> None:
        self.bars: Any = None
        if with_bars and sys.stdout.isatty():
            from rich.progress import BarColumn, Progress, TextColumn  # only a terminal needs it

            text = [TextColumn(field, markup=False) for field in ("{task.description}", "{task.fields[text]}")]
            self.bars = Progress(text[0], BarColumn(bar_width=None), text[1], refresh_per_second=2, expand=True)

    def __enter__(self) -> Display:
        if self.bars is not None:
            self.bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.bars is not None:
            with suppress(OSError):
                self.bars.stop()

    def say(self, text: str) -> None:
        if self.bars is None:
            print_line(text)
        else:
            with suppress(OSError):
                self.bars.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)


class JobMonitor:
    """One job's bar or lines. `title` tells it from the others of a sweep."""

    def __init__(self, display: Display, total_steps: int, title: str = "", warmup_steps: int = 0) -> None:
        self._display, self._total, self._prefix = display, total_steps, f"[{title}] " if title else ""
        self._pace = Pace(total_steps, warmup_steps)
        self._score, self._last_line = "", time.monotonic()
        if display.bars is not None:
            self._bar = display.bars.add_task(title, total=total_steps, text="starting")

    def say(self, text: str) -> None:
        self._display.say(self._prefix + text)

    def advance(self, step: int, evaluation: dict[str, Any] | None) -> None:
        now = time.monotonic()
        self._pace.add(now, step, evaluated=evaluation is not None)
        if evaluation is not None:
            success = evaluation["success_rate"]
            self._score = f"  return {evaluation['return_mean']:.1f}"
            self._score += "" if success is None else f"  success {success:.2f}"
            self._score += "" if evaluation.get("step", step) == step else f" (at step {evaluation['step']:,})"
        text = f"step {step:,}/{self._total:,}{self._score}{self._pace.text()}"
        if self._display.bars is not None:
            self._display.bars.update(self._bar, completed=step, text=text)
        elif evaluation is not None or now - self._last_line > _QUIET_SECONDS:
            self._last_line = now
            self.say(text)

    def close(self) -> None:
        if self._display.bars is not None:
            self._display.bars.remove_task(self._bar)
