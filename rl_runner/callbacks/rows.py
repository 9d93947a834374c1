"""Follows a run's CSV files. Trackers are views of those, so they see every value once, whoever logged it."""

import csv
import io
import math
from collections.abc import Iterator

from rl_runner.runs.cells import original_text
from rl_runner.runs.evaluations import read_evaluations
from rl_runner.runs.folder import RunFolder

Point = tuple[str, float, int]  # a tag, its value and the step


def _tag(name: str) -> str:
    if name.startswith("episode_"):
        return name.replace("_", "/", 1)
    return name if name.startswith("info/") else f"train/{name}"


class NewRows:
    """`seen` is what to leave out after a resume: a count of train.csv's rows, a step of eval.csv, and the last step
    of those rows. The count alone would not do, since extending a run drops its final ones.
    """

    def __init__(self, run: RunFolder, seen: tuple[float, ...] = (0, -1, -1)) -> None:
        self._run = run
        self._rows_seen, self._evaluated, self._logged = (*seen, math.inf)[:3]  # earlier releases noted two
        self._offset, self._lines = 0, -1  # the first is the header

    @property
    def seen(self) -> tuple[float, ...]:
        return self._rows_seen, self._evaluated, *[self._logged] * math.isfinite(self._logged)

    def take(self, evaluated_to: float = math.inf) -> list[Point]:
        return [*self._training(), *self._evaluations(evaluated_to)]

    def _training(self) -> Iterator[Point]:
        with self._run.train_file.open("rb") as file:
            file.seek(self._offset)
            whole = file.read().rpartition(b"\n")
        self._offset += len(whole[0] + whole[1])
        for step, name, value in csv.reader(io.StringIO(whole[0].decode(), newline="")):
            self._lines += 1
            if self._lines > 0 and (self._lines > self._rows_seen or int(step) > self._logged):
                self._rows_seen, self._logged = self._lines, int(step)
                yield _tag(original_text(name)), float(value), int(step)

    def _evaluations(self, last: float) -> Iterator[Point]:
        steps = (columns := read_evaluations(self._run.eval_file, finished=False)).pop("step")
        for row in (row for row, step in enumerate(steps) if self._evaluated < step <= last):
            known = ((name, column[row]) for name, column in columns.items() if column[row] == column[row])
            yield from ((f"eval/{name}", value, int(steps[row])) for name, value in known)
            self._evaluated = int(steps[row])
