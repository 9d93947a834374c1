"""Puts a report together: from labelled series to tables, notes and files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rl_runner.config.tree import lookup
from rl_runner.errors import BadInput
from rl_runner.report.aggregate import Aggregate, aggregate
from rl_runner.report.caveats import panel_caveats, timing_caveats
from rl_runner.report.differences import Difference, difference_notes, find_differences, footnote, mark
from rl_runner.report.drawing import Picture, assign_looks, report_style
from rl_runner.report.figures import Options, draw_aggregate, draw_curves
from rl_runner.report.formats import as_latex, as_markdown
from rl_runner.report.labels import make_unique, printable
from rl_runner.report.model import Series, by_panel
from rl_runner.report.page import Section, as_html
from rl_runner.report.scores import Result, at_other_steps, compare
from rl_runner.report.tables import Table, aggregate_tables, other_steps_table, reach_table, summary_table
from rl_runner.runs.cells import as_csv


@dataclass
class Report:
    options: Options
    panels: dict[str, list[Series]]
    tables: list[Table]
    across: Aggregate | None
    notes: list[str]
    differences: list[Difference]
    results: list[Result]


def analyse(all_series: list[Series], reading_notes: list[str], options: Options) -> Report:
    scoring, notes = options.scoring, list(reading_notes)
    _require_data(all_series, options)
    started = [series for series in all_series if any(len(run.steps) for run in series.runs)]
    lacking = [s for s in started if scoring.column != "return_mean" and not any(r.has(scoring.column) for r in s.runs)]
    if lacking:
        notes.append(f"Left out, having no {scoring.noun}: {'; '.join(series.title for series in lacking)}.")
    shown = [series for series in all_series if series not in lacking]
    panels = by_panel(shown)
    results, further = [], []
    for panel in panels.values():
        compared = compare(panel, scoring)
        results += compared
        notes += panel_caveats(compared, scoring)
        if scoring.step is None:
            further += at_other_steps(compared, scoring)
        if options.by_time or options.reach is not None:
            notes += timing_caveats(panel)
    if scoring.step is not None and not any(result.scores for result in results):
        longest = max(run.last_step for series in all_series for run in series.runs)
        raise BadInput(
            f"No run has a score at --step {scoring.step}; the longest ends at {longest}. "
            "Choose a step within the runs, or leave --step out."
        )
    tables = [summary_table(results, scoring)]
    if further:
        tables.append(other_steps_table(further, scoring))
    if options.reach is not None:
        tables.append(reach_table(panels, scoring, options.reach))
    differences = find_differences(shown)
    notes += difference_notes(differences)
    tables = [mark(table, differences) for table in tables]
    if across := aggregate(results, scoring):
        tables += [mark(table, find_differences(across.series)) for table in aggregate_tables(across, scoring)]
        notes += across.notes(shown)
    elif len(panels) > 1:
        notes.append("There is no comparison across tasks: it needs two experiments that share two tasks.")
    return Report(options, panels, tables, across, [printable(note) for note in notes], differences, results)


def _require_data(all_series: list[Series], options: Options) -> None:
    runs = [run for series in all_series for run in series.runs]
    if not (scored := [run for run in runs if run.has(options.scoring.column)]):
        if all(lookup(run.config, "eval.episodes") == 0 for run in runs):
            raise BadInput(
                "These runs have eval.episodes=0. Score them with rlrun eval, or add --metric episode_return."
            )
        if not any(len(run.steps) for run in runs):
            raise BadInput("None of these runs has an evaluation yet. See rlrun status.")
        raise BadInput(f"None of these runs has a {options.scoring.noun}. Choose another --metric.")
    if options.by_time and not any(run.has("wall_time") for run in scored):
        raise BadInput("None of these curves has wall times. Leave out --x time.")


def all_tables(reports: Sequence[Report]) -> list[Table]:
    """With several metrics, each title names its own."""
    return [
        replace(table, title=f"{table.title}: {report.options.scoring.noun}") if len(reports) > 1 else table
        for report in reports
        for table in report.tables
    ]


def all_notes(reports: Sequence[Report]) -> list[str]:
    """Once each. One that does not hold for every metric names those for which it does."""
    metrics: dict[str, dict[str, None]] = {}
    for report in reports:
        for note in report.notes:
            metrics.setdefault(note, {})[report.options.scoring.noun] = None
    return [
        note if len(nouns) == len(reports) or note.startswith(tuple(nouns)) else f"For {', '.join(nouns)}: {note}"
        for note, nouns in metrics.items()
    ]


def render(reports: Sequence[Report], command: str) -> dict[str, bytes]:
    """Every file, by name. Those of further metrics have the metric in their names."""
    (report, *further), files, sections = reports, dict[str, bytes](), []
    stems = make_unique(re.sub(r"[^a-z\d_.]+", "-", one.options.scoring.metric.lower())[:60] for one in further)
    for one, ending in zip(reports, ["", *(f"-{stem}".replace(" #", "+") for stem in stems)], strict=True):
        pictures = _draw(one)
        sections.append(Section(one.options.scoring.noun, one.tables, pictures))
        files |= {f"{name}{ending}.csv": text.encode(errors="replace") for name, text in _csv_files(one).items()}
        for picture in pictures:
            files |= {f"{picture.name}{ending}.png": picture.png, f"{picture.name}{ending}.pdf": picture.pdf}
    tables, notes = all_tables(reports), all_notes(reports)
    panels = {name: panel for one in reversed(reports) for name, panel in one.panels.items()}
    texts = {
        "summary.md": as_markdown(tables, notes),
        "summary.tex": as_latex(tables, notes, difference_notes(report.differences)),
        "index.html": as_html(sections, notes, panels, command),
    }
    return files | {name: text.encode(errors="replace") for name, text in texts.items()}


def _draw(report: Report) -> list[Picture]:
    """Adds a note if the figures cannot show a name."""
    options, all_series = report.options, [series for panel in report.panels.values() for series in panel]
    looks, remark = assign_looks(all_series, options.style), footnote(report.differences)
    with report_style(report.notes, options.style, f"{[series.title for series in all_series]}{options}{remark}"):
        pictures = [draw_curves(report.panels, looks, options, remark)]
        if report.across:
            remark = footnote(find_differences(report.across.series))
            pictures.append(draw_aggregate(report.across, looks, options, remark))
    return pictures


def _csv_files(report: Report) -> dict[str, str]:
    seeds = [
        (r.series.env, r.series.experiment, run.seed, step, score, run.status, run.stopped, str(run.path))
        for r in report.results
        for (run, score), step in zip(r.scores.items(), r.scored_steps, strict=True)
    ]
    settings = [(s.env, s.experiment, d.key, value) for d in report.differences for s, value in d.values.items()]
    return {
        **{table.name: as_csv(table.columns, table.records) for table in report.tables},
        **({"differences": as_csv(["env", "experiment", "setting", "value"], settings)} if settings else {}),
        "seeds": as_csv(["env", "experiment", "seed", "step", "score", "status", "stopped", "path"], seeds),
    }
