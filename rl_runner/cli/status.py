"""List every run with its state, progress and latest return."""

from __future__ import annotations

from pathlib import Path

from rl_runner.arguments import Parser
from rl_runner.errors import BadInput
from rl_runner.jobs.display import print_table
from rl_runner.runs.folder import RunFolder, require_runs
from rl_runner.runs.heartbeat import read_beat


def run(args: list[str]) -> int:
    parser = Parser("status", __doc__)
    parser.add_argument("folder", metavar="DIR", nargs="?", type=Path, default=Path("outputs"))
    rows = map(_row, require_runs(parser.parse_args(args).folder))
    print_table(("run", "state", "step", "of", "done", "return", ""), rows)
    return 0


def _row(run: RunFolder) -> tuple[object, ...]:
    try:
        state, record, total = run.status(), run.read_record(), run.read_config()["total_steps"]
    except BadInput as error:
        return run.path, "unreadable", "-", "-", "-", "-", str(error).splitlines()[0]
    last, beat = run.last_evaluation() or {}, read_beat(run.heartbeat_file) or {}
    step = max(record.get("step", 0), beat.get("step", 0), int(last.get("step", 0)))
    score = f"{last['return_mean']:.1f}" if last else "-"
    error_text = (record.get("error") or " ").splitlines()[0] if state == "failed" else ""
    return (
        run.path,
        state,
        f"{step:,}",
        f"{total:,}",
        f"{step * 100 // total if total else 100}%",
        score,
        error_text,
    )
