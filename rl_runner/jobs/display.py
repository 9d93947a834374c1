"""Progress: bars on a terminal, plain lines anywhere else."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from rl_runner.config.tree import Config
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


def score_text(score: float) -> str:
    """With three digits at least, since some tasks' returns are all small."""
    return f"{score:#.3g}" if 0 < abs(score) < 10 else f"{score:.1f}"


@contextmanager
def progress_bars(wanted: bool = True) -> Iterator[Any]:
    """None without a terminal. Rich puts whatever is printed meanwhile above them."""
    if not (wanted and sys.stdout.isatty()):
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn  # late, since only a terminal needs them

    title, text = (TextColumn(field, markup=False) for field in ("{task.description}", "{task.fields[text]}"))
    bars = Progress(title, BarColumn(None), text, console=Console(soft_wrap=True), refresh_per_second=2, expand=True)
    bars.start()
    try:
        yield bars
    finally:
        with suppress(OSError):
            bars.stop()


class JobMonitor:
    """One job's bar or lines. `title` tells it from the others of a sweep."""

    def __init__(self, config: Config, title: str = "", bars: Any = None) -> None:
        self._bars, self._total, self._prefix = bars, config["total_steps"], f"[{title}] " if title else ""
        self._pace = Pace(self._total, warmup_steps=config["algo"].get("learning_starts") or 0)
        self._score, self._last_line = "", time.monotonic()
        if bars is not None:
            self._bar = bars.add_task(title, total=self._total, text="starting")

    def say(self, text: str) -> None:
        print_line(self._prefix + text)

    def advance(self, step: int, evaluation: dict[str, Any] | None) -> None:
        now = time.monotonic()
        self._pace.add(now, step, evaluated=evaluation is not None)
        if evaluation is not None:
            success = evaluation["success_rate"]
            self._score = f"  return {score_text(evaluation['return_mean'])}"
            self._score += "" if success is None else f"  success {success:.2f}"
            self._score += "" if evaluation.get("step", step) == step else f" (at step {evaluation['step']:,})"
        text = f"step {step:,}/{self._total:,}{self._score}{self._pace.text()}"
        if self._bars is not None:
            self._bars.update(self._bar, completed=step, text=text)
        elif evaluation is not None or now - self._last_line > _QUIET_SECONDS:
            self._last_line = now
            self.say(text)

    def close(self) -> None:
        if self._bars is not None:
            self._bars.remove_task(self._bar)
