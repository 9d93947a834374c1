"""List every run with its state, progress and latest return."""

from __future__ import annotations

from pathlib import Path

from rl_runner.arguments import Parser
from rl_runner.errors import BadInput
from rl_runner.jobs.display import print_table
from rl_runner.runs.folder import RunFolder, broken_links, require_runs
from rl_runner.runs.heartbeat import read_beat


def run(args: list[str]) -> int:
    parser = Parser("status", __doc__)
    parser.add_argument("folder", metavar="DIR", nargs="?", type=Path, default=Path("outputs"))
    root = parser.parse_args(args).folder
    for note in broken_links(root):
        print(f"warning: {note}")
    rows = map(_row, require_runs(root))
    print_table(("run", "state", "step", "of", "done", "return", ""), rows)
    return 0


def _row(run: RunFolder) -> tuple[object, ...]:
    try:
        state, record, config = run.status(), run.read_record(), run.read_config()
        columns, total = run.evaluations(), config.get("total_steps", 0)
    except BadInput as error:
        return run.path, "unreadable", "-", "-", "-", "-", str(error).splitlines()[0]
    if misnamed := run.misnamed(config):
        return run.path, "misnamed", "-", "-", "-", "-", misnamed
    beat = read_beat(run.heartbeat_file) or {}
    step = max(record.get("step", 0), beat.get("step", 0), *map(int, columns["step"][-1:]))
    score = f"{columns['return_mean'][-1]:.1f}" if columns["step"] else "-"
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
