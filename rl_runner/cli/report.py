"""Write tables, learning curves and an HTML page from the runs under each DIR."""

import argparse
import shlex
from pathlib import Path
from typing import Any

from rl_runner.config.arguments import Parser, finite_number, positive_number, whole_number


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _columns(text: str) -> list[list[str]]:
    pairs = [[word.strip() for word in pair.split("=", 1)] for pair in text.split(",")]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise argparse.ArgumentTypeError(f"expected ours=theirs, such as step=Step,return_mean=Value, got '{text}'")
    return pairs


class _Baselines(argparse.Action):
    """Gathers each --baseline with the flags that follow it."""

    def __call__(self, parser: argparse.ArgumentParser, given: Any, value: Any, flag: str | None = None) -> None:
        key = self.dest.removeprefix("baseline_")
        if key == "baseline":
            given.baseline = [*given.baseline, {"path": value, "columns": {}}]
            return
        if not given.baseline:
            parser.error(f"{flag} describes the --baseline before it, and there is none")
        known, pairs = (given.baseline[-1][key], value) if key == "columns" else (given.baseline[-1], [(key, value)])
        for name, text in pairs:
            if known.setdefault(name, text) != text:
                parser.error(f"{flag} gives one --baseline two values for {name}: {known[name]} and {text}. Keep one")


def _parser() -> Parser:
    parser = Parser("report", __doc__)
    add = parser.add_argument
    add("folders", nargs="*", type=_path, metavar="DIR", help="results folders (default: outputs)")
    add("--out", type=_path, default="report", metavar="FOLDER", help="where to write (default: report)")
    add("--style", type=_path, metavar="FILE", help="a YAML file of labels, order, colours, size and kind of band")

    add = parser.add_argument_group("what to include (each may be repeated)").add_argument
    add("--env", action="append", default=[], metavar="PATTERN", help="only these tasks; * is a wildcard")
    add("--experiment", action="append", default=[], metavar="PATTERN", help="only these experiments")

    add = parser.add_argument_group(
        "other people's results (the last three describe the --baseline before them)"
    ).add_argument
    add(
        "--baseline",
        action=_Baselines,
        default=[],
        type=_path,
        metavar="PATH",
        help="a CSV of experiment, env, seed, step, return_mean; Stable-Baselines3's monitor.csv or evaluations.npz; "
        "a folder of those or of rlrun's results; or a pattern in quotes. May be repeated",
    )
    add("--baseline-name", action=_Baselines, metavar="NAME", help="what to call it; its files are then seeds")
    add("--baseline-env", action=_Baselines, metavar="ID", help="the task that it is on")
    add("--baseline-columns", action=_Baselines, type=_columns, metavar="MAP", help="as in step=Step,return_mean=Value")

    scores = parser.add_argument_group("scores")
    add = scores.add_argument
    add(
        "--metric",
        action="append",
        metavar="NAME",
        help="return (default), success, or any name that was logged; * is a wildcard. May be repeated",
    )
    add("--window", type=positive_number, metavar="N", help="steps to average a training metric over (eval.every)")
    add("--normalize", metavar="REFERENCES", help="atari, d4rl, or a CSV of env, random, expert")
    add("--step", type=whole_number, metavar="N", help="score at step N (default: the last common step)")
    add(
        "--reach",
        type=finite_number,
        metavar="SCORE",
        help="add the steps and time that the first metric took to reach SCORE",
    )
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
    from rl_runner.report.build import all_notes, all_tables, render
    from rl_runner.report.formats import print_report
    from rl_runner.report.output import write_files
    from rl_runner.report.request import reports_for

    reports = reports_for(given)
    write_files(given.out, render(reports, shlex.join(["rlrun", "report", *args])))
    print_report(all_tables(reports), all_notes(reports))
    print(f"Wrote tables and figures; open {given.out / 'index.html'}")
    return 0
