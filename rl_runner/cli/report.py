"""Write tables, learning curves and an HTML page from the runs under each DIR."""

from __future__ import annotations

import argparse
import io
import math
import shlex
import sys
from pathlib import Path

from rl_runner.arguments import Parser, positive_number, whole_number


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _finite_number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise argparse.ArgumentTypeError(f"expected a number, got '{text}'")
    return value


def _parser() -> Parser:
    parser = Parser("report", __doc__)
    add = parser.add_argument
    add("folders", nargs="*", type=_path, metavar="DIR", help="results folders (default: outputs)")
    add("--out", type=_path, default="report", metavar="FOLDER", help="where to write (default: report)")

    add = parser.add_argument_group("what to include (each may be repeated)").add_argument
    add("--env", action="append", default=[], metavar="PATTERN", help="only these tasks; * is a wildcard")
    add("--experiment", action="append", default=[], metavar="PATTERN", help="only these experiments")
    add(
        "--baseline",
        action="append",
        default=[],
        type=_path,
        metavar="PATH",
        help="others' results: a CSV of experiment, env, seed, step, return_mean, or a results folder",
    )

    scores = parser.add_argument_group("scores")
    add = scores.add_argument
    add("--metric", choices=("return", "success"), default="return", help="default: return")
    add("--step", type=whole_number, metavar="N", help="score at step N (default: the last common step)")
    add("--reach", type=_finite_number, metavar="SCORE", help="add the steps and time taken to reach SCORE")
    add = scores.add_mutually_exclusive_group().add_argument
    add("--last", type=positive_number, metavar="K", help="score by the mean of the last K evaluations")
    add("--best", action="store_true", help="score by the best evaluation, which is optimistic")

    add = parser.add_argument_group("curves").add_argument
    add("--x", choices=("steps", "time"), default="steps", help="horizontal axis (default: steps)")
    add("--smooth", type=positive_number, default=1, metavar="K", help="moving mean of K evaluations")
    return parser


def run(args: list[str]) -> int:
    given = _parser().parse_intermixed_args(args)

    # Imported late, so that --help and a mistyped flag answer at once.
    from rl_runner.report.grouping import group_runs, select
    from rl_runner.report.sources import holds_results, read_sources

    folders = given.folders or [Path("outputs")]
    if given.baseline and not given.folders and not holds_results(folders[0]):
        folders = []
    runs, notes = read_sources(folders, given.baseline)
    all_series = select(group_runs(runs), given.env, given.experiment)

    from rl_runner.report.build import Options, analyse, render
    from rl_runner.report.formats import print_report
    from rl_runner.report.output import write_files
    from rl_runner.report.scores import Scoring

    scoring = Scoring(given.metric, given.step, given.last or 1, given.best)
    report = analyse(all_series, notes, Options(scoring, given.reach, given.x == "time", given.smooth))
    write_files(given.out, render(report, shlex.join(["rlrun", "report", *args])))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal may lack a name's characters
    print_report(report.tables, report.notes)
    print(f"Wrote tables and figures; open {given.out / 'index.html'}")
    return 0
