"""Puts a report together: from labelled series to tables, notes and files."""

from __future__ import annotations

from dataclasses import dataclass, field

from rl_runner.config.tree import lookup
from rl_runner.errors import BadInput
from rl_runner.report.aggregate import Aggregate, aggregate
from rl_runner.report.caveats import panel_caveats, timing_caveats
from rl_runner.report.differences import (
    Difference,
    difference_notes,
    differences_table,
    find_differences,
    footnote,
    mark,
)
from rl_runner.report.drawing import assign_looks, report_style
from rl_runner.report.figures import draw_aggregate, draw_curves
from rl_runner.report.formats import as_csv, as_latex, as_markdown
from rl_runner.report.labels import printable
from rl_runner.report.model import Series, by_panel
from rl_runner.report.page import as_html
from rl_runner.report.scores import Scoring, at_other_steps, compare
from rl_runner.report.tables import Table, aggregate_tables, other_steps_table, reach_table, summary_table


@dataclass(frozen=True)
class Options:
    scoring: Scoring
    reach: float | None = None
    by_time: bool = False
    smooth: int = 1


@dataclass
class Report:
    options: Options
    panels: dict[str, list[Series]]
    tables: list[Table]
    across: Aggregate | None
    notes: list[str]
    differences: list[Difference] = field(default_factory=list)


def analyse(all_series: list[Series], reading_notes: list[str], options: Options) -> Report:
    scoring, notes = options.scoring, list(reading_notes)
    _require_data(all_series, options)
    lacking = [series for series in all_series if _lacks_success(series, scoring)]
    if lacking:
        notes.append(f"Left out, having no success rate: {'; '.join(series.title for series in lacking)}.")
    panels = by_panel([series for series in all_series if series not in lacking])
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
    differences = find_differences([result.series for result in results])
    notes += difference_notes(differences)
    tables = [mark(table, differences) for table in tables]
    if across := aggregate(results, scoring):
        tables += [mark(table, _differences_across(across, panels)) for table in aggregate_tables(across, scoring)]
        notes += across.notes
    elif len(panels) > 1:
        notes.append("There is no comparison across tasks: it needs two experiments that share two tasks.")
    return Report(options, panels, tables, across, [printable(note) for note in notes], differences)


def _differences_across(across: Aggregate, panels: dict[str, list[Series]]) -> list[Difference]:
    every = (series for panel in panels.values() for series in panel)
    return find_differences([s for s in every if s.env in across.tasks and s.experiment in across.iqm])


def _lacks_success(series: Series, scoring: Scoring) -> bool:
    started = [run for run in series.runs if len(run.steps)]
    return scoring.metric == "success" and bool(started) and not any(r.has("success_rate") for r in started)


def _require_data(all_series: list[Series], options: Options) -> None:
    runs = [run for series in all_series for run in series.runs]
    if all(lookup(run.config, "eval.episodes") == 0 for run in runs):
        raise BadInput(
            "These runs have eval.episodes=0, and so no scores. Score one with rlrun eval, or see train.csv."
        )
    if not any(run.has("return_mean") for run in runs):
        raise BadInput(f"None of the {len(runs)} run(s) has an evaluation yet. See rlrun status.")
    scored = [run for run in runs if run.has(options.scoring.column)]
    if not scored:
        raise BadInput("None of these runs has a success rate. Leave out --metric success.")
    if options.by_time and not any(run.has("wall_time") for run in scored):
        raise BadInput("None of these curves has wall times. Leave out --x time.")


def render(report: Report, command: str) -> dict[str, bytes]:
    """Every file of the report, by name. Adds a note if the figures cannot show a name."""
    options, tables, notes = report.options, report.tables, report.notes
    looks = assign_looks([series for panel in report.panels.values() for series in panel])
    with report_style(notes):
        remark = footnote(report.differences)
        pictures = [draw_curves(report.panels, looks, options.scoring, options.by_time, options.smooth, remark)]
        if report.across:
            remark = footnote(_differences_across(report.across, report.panels))
            pictures.append(draw_aggregate(report.across, looks, options.scoring, remark))
    listed = [differences_table(report.differences)] if report.differences else []
    texts = {
        **{f"{table.name}.csv": as_csv(table) for table in tables + listed},
        "summary.md": as_markdown(tables, notes),
        "summary.tex": as_latex(tables, notes, difference_notes(report.differences)),
        "index.html": as_html(tables, pictures, notes, report.panels, command),
    }
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    for picture in pictures:
        files |= {f"{picture.name}.png": picture.png, f"{picture.name}.pdf": picture.pdf}
    return files
