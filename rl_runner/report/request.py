"""From the flags of `rlrun report` to a report on each metric."""

from argparse import Namespace
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from glob import has_magic
from pathlib import Path

from rl_runner.errors import BadInput
from rl_runner.report.build import Options, Report, analyse
from rl_runner.report.grouping import group_runs, select
from rl_runner.report.references import RETURNS, normalise
from rl_runner.report.scores import Scoring
from rl_runner.report.style import Style, read_style, restyled
from rl_runner.runs.evaluations import EVAL_COLUMNS
from rl_runner.runs.foreign import Baseline
from rl_runner.runs.sources import LogReader, holds_results, logged_names, plain_id, read_sources
from rl_runner.runs.training_log import read_training_log

_MOST_METRICS = 100

_MOST_SMOOTHED = 10_000


def reports_for(given: Namespace) -> list[Report]:
    folders, baselines = given.folders or [Path("outputs")], [Baseline(**one) for one in given.baseline]
    if baselines and not given.folders and not holds_results(folders[0]):
        folders = []
    read_log = cache(read_training_log)
    metrics = _expanded(given.metric or ["return"], folders, baselines, read_log)
    asked = (Scoring(metric, given.step, given.last or 1, given.best) for metric in metrics)
    scorings = {scoring.column: scoring for scoring in asked}
    if given.window and scorings.keys() <= set(EVAL_COLUMNS):
        raise BadInput("--window averages a training metric, such as --metric episode_return. Here, use --smooth.")
    if given.smooth > _MOST_SMOOTHED:
        raise BadInput(f"--smooth counts evaluations, not steps, up to a limit of {_MOST_SMOOTHED:,}. Lower it.")

    found, notes = {}, {}
    for column in scorings:
        others = scorings.keys() - {column, *EVAL_COLUMNS}
        theirs = [replace(b, columns={k: v for k, v in b.columns.items() if k not in others}) for b in baselines]
        runs, notes[column] = read_sources(folders, theirs, column, given.window or 0, read_log)
        found[column] = group_runs(runs, column)
    style = read_style(given.style, [series for one in found.values() for series in one]) if given.style else Style()

    reports, reach = [], given.reach
    for column, scoring in scorings.items():
        all_series = select(found[column], list(map(plain_id, given.env)), given.experiment)
        if given.normalize and (column in RETURNS or scorings.keys().isdisjoint(RETURNS)):
            scoring = replace(scoring, scale=normalise(all_series, given.normalize, column))
        options = Options(scoring, reach, given.x == "time", given.smooth, style)
        reports.append(analyse(restyled(all_series, style), notes[column], options))
        reach, style = None, replace(style, ylabel=None, ylim=None)  # they are in the first metric's unit
    return reports


def _expanded(patterns: list[str], folders: list[Path], baselines: list[Baseline], read_log: LogReader) -> list[str]:
    """A name that was logged stands for itself, whatever wildcards it holds."""
    if not any(map(has_magic, patterns)):
        return patterns
    names, metrics = logged_names(read_sources(folders, [] if folders else baselines)[0], read_log), []
    for pattern in patterns:
        is_name = pattern in names or not has_magic(pattern)
        if not (found := [pattern] if is_name else [name for name in names if fnmatchcase(name, pattern)]):
            raise BadInput(f"--metric '{pattern}' matches nothing. Choose from: {', '.join(names)}.")
        metrics += found
    if len(metrics) > _MOST_METRICS:
        raise BadInput(f"--metric matches {len(metrics):,} names, and the limit is {_MOST_METRICS}. Narrow it.")
    return metrics
