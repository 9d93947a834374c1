"""List every run with its state, progress and latest return."""

import math
from pathlib import Path
from typing import NamedTuple

from rl_runner.config.arguments import Parser
from rl_runner.errors import BadInput
from rl_runner.jobs.display import print_table, score_text
from rl_runner.report.labels import split
from rl_runner.runs.folder import RunFolder, broken_links, require_runs
from rl_runner.runs.heartbeat import read_beat
from rl_runner.runs.task import task_settings


class _Row(NamedTuple):
    cells: tuple[object, ...]
    task: str = ""
    score: float = -math.inf


def run(args: list[str]) -> int:
    parser = Parser("status", __doc__)
    parser.add_argument("folder", metavar="DIR", nargs="?", type=Path, default=Path("outputs"))
    parser.add_argument("--sort", choices=("path", "score"), help="score puts each task's best first (default: path)")
    options = parser.parse_args(args)
    for note in broken_links(options.folder):
        print(f"warning: {note}")
    rows = list(map(_row, require_runs(options.folder)))
    if options.sort == "score":  # task by task, since the returns of two tasks cannot be ranked
        tasks = split(sorted(rows, key=lambda row: -row.score), lambda row: row.task)
        rows = [row for same_task in tasks for row in same_task]
    print_table(("run", "state", "step", "of", "done", "return", ""), (row.cells for row in rows))
    return 0


def _row(run: RunFolder) -> _Row:
    try:
        state, record, config = run.status(), run.read_record(), run.read_config()
        columns, total = run.evaluations(), record.get("extending_to", config.get("total_steps", 0))
    except BadInput as error:
        return _Row((run.path, "unreadable", "-", "-", "-", "-", str(error).splitlines()[0]))
    if misnamed := run.misnamed(config):
        return _Row((run.path, "misnamed", "-", "-", "-", "-", misnamed))
    state = "pending" if state == "finished" and "extending_to" in record else state
    beat = read_beat(run.heartbeat_file) or {}
    step = max(record.get("step", 0), beat.get("step", 0), *map(int, columns["step"][-1:]))
    score = columns["return_mean"][-1] if columns["step"] else math.nan
    error_text = (record.get("error") or " ").splitlines()[0] if state == "failed" else ""
    progress = f"{step:,}", f"{total:,}", f"{step * 100 // total if total else 100}%"
    return _Row(
        (run.path, state, *progress, score_text(score) if columns["step"] else "-", error_text),
        f"{config['env']['id']} {sorted(task_settings(config).items())}",
        -math.inf if math.isnan(score) else score,
    )
