"""Follows a run's CSV files. Trackers are views of those, so they see every value once, whoever logged it."""

import csv
import io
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
    """`seen` is a count of train.csv's rows and a step of eval.csv, to leave out after a resume."""

    def __init__(self, run: RunFolder, seen: tuple[int, int] = (0, -1)) -> None:
        self._run, self.seen = run, seen
        self._offset, self._lines = 0, -1  # the first is the header

    def take(self) -> list[Point]:
        return [*self._training(), *self._evaluations()]

    def _training(self) -> Iterator[Point]:
        with self._run.train_file.open("rb") as file:
            file.seek(self._offset)
            whole = file.read().rpartition(b"\n")
        self._offset += len(whole[0] + whole[1])
        for step, name, value in csv.reader(io.StringIO(whole[0].decode(), newline="")):
            self._lines += 1
            if self._lines > self.seen[0]:
                yield _tag(original_text(name)), float(value), int(step)
        self.seen = max(self._lines, self.seen[0]), self.seen[1]

    def _evaluations(self) -> Iterator[Point]:
        steps = (columns := read_evaluations(self._run.eval_file, finished=False)).pop("step")
        for row in (row for row, step in enumerate(steps) if step > self.seen[1]):
            known = ((name, column[row]) for name, column in columns.items() if column[row] == column[row])
            yield from ((f"eval/{name}", value, int(steps[row])) for name, value in known)
        self.seen = self.seen[0], int(max([self.seen[1], *steps]))
