"""TensorBoard events: a view of the CSV files, rebuilt from them at each start so that no step is doubled."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import Any


class EventWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writer: Any = None

    def rebuild(self, train_file: Path, evaluations: list[dict[str, Any]]) -> None:
        from torch.utils.tensorboard import SummaryWriter  # an optional extra

        for old in self._folder.glob("events.out.tfevents.*"):
            old.unlink()
        # purge_step tells a TensorBoard that is already watching to forget the deleted events.
        self._writer = SummaryWriter(str(self._folder), purge_step=0, flush_secs=10)
        with train_file.open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                self.training(int(row["step"]), {row["name"]: float(row["value"])})
        for evaluation in evaluations:
            self.evaluation(evaluation)

    def training(self, step: int, values: dict[str, float]) -> None:
        for name, value in values.items():
            tag = name.replace("_", "/", 1) if name.startswith("episode_") else f"train/{name}"
            self._writer.add_scalar(tag, value, step)

    def evaluation(self, row: dict[str, Any]) -> None:
        for name, value in row.items():
            if name != "step" and value is not None:
                self._writer.add_scalar(f"eval/{name}", value, row["step"])

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
