"""Writes a run's evaluations, training log and policies, and rolls them back to a checkpoint.

On Windows a file cannot be written while, say, a spreadsheet has it open. Training goes on, and writes it later.
"""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rl_runner.ground.files import patiently, replacing
from rl_runner.runs.cells import text_cell
from rl_runner.runs.evaluations import EVAL_COLUMNS
from rl_runner.runs.folder import RunFolder


def file_as_tensor(content: bytes) -> torch.Tensor:
    """The form in which a checkpoint holds a file."""
    return torch.from_numpy(np.frombuffer(content, np.uint8).copy())


class Results:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.evaluations: list[dict[str, Any]] = []
        self.evaluated_step = -1
        self._best_return = -float("inf")
        self._policies: dict[str, bytes] = {}
        self._train_bytes = 0
        self._held_up: dict[Path, bytes] = {}
        self._next_try = 0.0
        self._unwritten: list[str] = []

    def open(self, step: int = 0) -> None:
        """Make the files say what this object holds: whatever came after the checkpoint's `step` will be done again.

        A finished run's last evaluation, which no checkpoint holds, will not. So it stays until there is a later one.
        """
        with patiently(lambda: self.folder.train_file.open("ab")) as file:
            if not file.truncate(min(self._train_bytes, file.tell())):
                file.write(b"step,name,value\n")
        self.flush(durably=True)
        last_stays = self.evaluated_step < self._step_of_last_file() <= step
        for which, policy in self._policies.items():
            if which == "best" or not last_stays:
                self._publish(self.folder.policy_file(which), policy)
        if not last_stays:
            self._write_evaluations()

    def _step_of_last_file(self) -> int:
        with suppress(Exception):  # it may be missing, or damaged
            return int(torch.load(self.folder.policy_file("last"), weights_only=True)["step"])
        return -1

    def log(self, step: int, values: dict[str, float]) -> None:
        self._unwritten.extend(f"{step},{text_cell(str(name))},{value:.8g}\n" for name, value in values.items())

    def add_policy(self, step: int, policy: bytes, which: str = "last") -> None:
        self.evaluated_step, self._policies[which] = step, policy
        self._publish(self.folder.policy_file(which), policy)

    def add_evaluation(self, row: dict[str, Any], policy: bytes, may_be_best: bool) -> None:
        self.evaluations.append(row)
        self.add_policy(row["step"], policy)
        if may_be_best and row["return_mean"] >= self._best_return:
            self._best_return = row["return_mean"]
            self.add_policy(row["step"], policy, "best")
        self._write_evaluations()

    def _write_evaluations(self) -> None:
        columns = list(dict.fromkeys([*EVAL_COLUMNS, *(key for row in self.evaluations[:1] for key in row)]))
        rows = [[("" if row[key] is None else str(row[key])) for key in columns] for row in self.evaluations]
        self._publish(self.folder.eval_file, "".join(",".join(row) + "\n" for row in [columns, *rows]).encode())
        curve = "".join(f"{row['step']:d} {row['return_mean']:.1f}\n" for row in self.evaluations)
        self._publish(self.folder.curve_file, curve.encode())

    def _publish(self, path: Path, content: bytes) -> None:
        self._held_up[path], self._next_try = content, time.monotonic() + 1
        with suppress(PermissionError):
            self._replace(path)

    def _replace(self, path: Path) -> None:
        with replacing(path, patient=False) as file:
            file.write(self._held_up[path])
        del self._held_up[path]

    def flush(self, durably: bool = False) -> None:
        for path in list(self._held_up) if time.monotonic() > self._next_try else []:
            self._publish(path, self._held_up[path])
        with suppress(PermissionError):
            self._append(durably)

    def _append(self, durably: bool = False) -> None:
        if not (durably or self._unwritten):
            return
        with self.folder.train_file.open("ab") as file:
            file.write("".join(self._unwritten).encode())
            file.flush()
            if durably:
                os.fsync(file.fileno())
            self._train_bytes = file.tell()
        self._unwritten.clear()

    def close(self) -> None:
        for path in list(self._held_up):
            patiently(self._replace, path)
        patiently(self._append)

    def state_dict(self) -> dict[str, Any]:
        self.flush(durably=True)
        return {
            "evaluations": self.evaluations,
            "evaluated_step": self.evaluated_step,
            "best_return": self._best_return,
            "policies": {which: file_as_tensor(policy) for which, policy in self._policies.items()},
            "train_bytes": self._train_bytes,
            "train_unwritten": "".join(self._unwritten),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.evaluations, self._best_return = state["evaluations"], state["best_return"]
        self.evaluated_step = state.get("evaluated_step", self.evaluations[-1]["step"] if self.evaluations else -1)
        self._policies = {which: policy.numpy().tobytes() for which, policy in state["policies"].items()}
        self._train_bytes = state["train_bytes"]
        self._unwritten.append(state.get("train_unwritten", ""))
