"""Puts a report together: from labelled series to tables, notes and files."""

from __future__ import annotations

from dataclasses import dataclass

from rl_runner.config.tree import lookup
from rl_runner.errors import BadInput
from rl_runner.report.aggregate import Aggregate, aggregate
from rl_runner.report.caveats import panel_caveats, timing_caveats
from rl_runner.report.differences import Difference, difference_notes, find_differences, footnote, mark
from rl_runner.report.drawing import assign_looks, report_style
from rl_runner.report.figures import Options, draw_aggregate, draw_curves
from rl_runner.report.formats import as_latex, as_markdown
from rl_runner.report.labels import printable
from rl_runner.report.model import Series, by_panel
from rl_runner.report.page import as_html
from rl_runner.report.scores import Result, at_other_steps, compare
from rl_runner.report.tables import Table, aggregate_tables, other_steps_table, reach_table, summary_table
from rl_runner.runs.spreadsheet import as_csv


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
    return Report(options, panels, tables, across, [printable(note) for note in notes], differences, results)


def _differences_across(across: Aggregate, panels: dict[str, list[Series]]) -> list[Difference]:
    every = (series for panel in panels.values() for series in panel)
    return find_differences([s for s in every if s.env in across.tasks and s.experiment in across.iqm])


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


def render(report: Report, command: str) -> dict[str, bytes]:
    """Every file of the report, by name. Adds a note if the figures cannot show a name."""
    options, tables, notes = report.options, report.tables, report.notes
    looks = assign_looks([series for panel in report.panels.values() for series in panel], options.style)
    titles = "".join(series.title for panel in report.panels.values() for series in panel)
    with report_style(notes, options.style, f"{titles}{options}{footnote(report.differences)}"):
        pictures = [draw_curves(report.panels, looks, options, footnote(report.differences))]
        if report.across:
            remark = footnote(_differences_across(report.across, report.panels))
            pictures.append(draw_aggregate(report.across, looks, options, remark))
    seeds = [
        (r.series.env, r.series.experiment, run.seed, step, score, run.status, run.stopped, str(run.path))
        for r in report.results
        for (run, score), step in zip(r.scores.items(), r.scored_steps, strict=True)
    ]
    settings = [(s.env, s.experiment, d.key, value) for d in report.differences for s, value in d.values.items()]
    texts = {
        **{f"{table.name}.csv": as_csv(table.columns, table.records) for table in tables},
        **({"differences.csv": as_csv(["env", "experiment", "setting", "value"], settings)} if settings else {}),
        "seeds.csv": as_csv(["env", "experiment", "seed", "step", "score", "status", "stopped", "path"], seeds),
        "summary.md": as_markdown(tables, notes),
        "summary.tex": as_latex(tables, notes, difference_notes(report.differences)),
        "index.html": as_html(tables, pictures, notes, report.panels, command),
    }
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    for picture in pictures:
        files |= {f"{picture.name}.png": picture.png, f"{picture.name}.pdf": picture.pdf}
    return files
