"""TensorBoard events, rebuilt from the CSV files at each start so that no step is doubled."""

import html
from typing import Any

from rl_runner.callbacks.base import Callback, LiveRun
from rl_runner.callbacks.rows import NewRows
from rl_runner.config.yaml_files import dump
from rl_runner.runs.folder import RunFolder


class TensorBoard(Callback):
    def on_start(self, run: LiveRun) -> None:
        from torch.utils.tensorboard import SummaryWriter  # an optional extra

        for old in (run.folder / "tensorboard").glob("events.out.tfevents.*"):
            old.unlink()
        # purge_step tells a TensorBoard that is already watching to forget the deleted events.
        self._writer = SummaryWriter(str(run.folder / "tensorboard"), purge_step=0, flush_secs=10)
        self._rows = NewRows(RunFolder(run.folder))
        self._writer.add_text("config", f"<pre>{html.escape(dump(run.config))}</pre>")
        self.on_log(run, {})

    def on_log(self, run: LiveRun, values: Any) -> None:
        run.flush()
        for point in self._rows.take(run._results.evaluated_step):  # without the row that an extension will drop
            self._writer.add_scalar(*point)

    on_evaluation = on_log

    def on_end(self, run: LiveRun, status: str) -> None:
        self.on_log(run, {})
        self._writer.close()
