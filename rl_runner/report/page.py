"""index.html: the whole report in one file, with no scripts and nothing to fetch."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape
from typing import NamedTuple

from rl_runner.config.tree import show
from rl_runner.demos.recording import counted
from rl_runner.report.drawing import Picture
from rl_runner.report.labels import varying_keys
from rl_runner.report.model import Series, tuned_values
from rl_runner.report.tables import ABSENT, Table
from rl_runner.runs.model import Run

_CSS = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1e21; background: #fff; max-width: 68rem;
       margin: 2rem auto; padding: 0 1rem; }
h1 { margin-bottom: 0; } h2 { margin: 2.2rem 0 .2rem; font-size: 1.25rem; }
p { color: #555; margin: .2rem 0 .8rem; } li, p { overflow-wrap: anywhere; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; border-block: 2px solid #333; }
tbody { border-top: 1px solid #bbb; } tbody tr:hover { background: #f3f6fa; }
th, td { padding: .2rem .7rem; text-align: left; vertical-align: top; }
.number { text-align: right; white-space: nowrap; }
img { max-width: 100%; zoom: .75; margin-top: 1rem; }
pre { background: #f5f5f5; padding: .6rem; white-space: pre-wrap; overflow-wrap: anywhere; font-size: 13px; }
summary { cursor: pointer; margin: .3rem 0; } details table { font-size: 13px; margin-bottom: 1rem; }
"""


class Section(NamedTuple):
    metric: str
    tables: list[Table]
    pictures: list[Picture]


def _table(header: list[str], groups: list[list[list[str]]], text_columns: int) -> str:
    def row(cells: list[str], tag: str) -> str:
        marks = [' class="number"' * (index >= text_columns) for index in range(len(cells))]
        inner = (f"<{tag}{mark}>{escape(cell)}</{tag}>" for mark, cell in zip(marks, cells, strict=True))
        return f"<tr>{''.join(inner)}</tr>\n"

    bodies = "".join(f"<tbody>{''.join(row(cells, 'td') for cells in group)}</tbody>" for group in groups)
    return f'<div class="wide"><table><thead>{row(header, "th")}</thead>{bodies}</table></div>'


def _captioned(table: Table) -> str:
    drawn = _table(table.header, table.groups, table.text_columns)
    return f"<h2>{escape(table.title)}</h2><p>{escape(table.caption)}</p>{drawn}"


def _figure(picture: Picture) -> str:
    source = f"data:image/png;base64,{b64encode(picture.png).decode()}"
    return f'<img alt="{picture.name}" src="{source}"><p>{escape(picture.caption)}</p>'


def _details(title: str, content: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{content}</details>"


def _differences(task: str, panel: list[Series]) -> str:
    configured = [series for series in panel if series.runs[0].config]
    settings = [series.settings for series in configured]
    tuned = [tuned_values(series.runs) for series in configured]
    keys = dict.fromkeys(key for key in varying_keys(settings) if key != "name")
    keys |= dict.fromkeys(key for one in tuned for key in one if any(key in s for s in settings))
    keys |= dict.fromkeys(key for one in settings for key in one if key.startswith("env.kwargs."))
    rows = [
        [key]
        + [
            (show(one[key]) if key in one else ABSENT) + " (tuned)" * (key in replaced)
            for one, replaced in zip(settings, tuned, strict=True)
        ]
        for key in sorted(keys)
    ]
    header = ["Setting", *(series.experiment for series in configured)]
    return _details(f"{task}: {counted(len(rows), 'setting')}", _table(header, [rows], len(header))) if rows else ""


def _made_with(run: Run) -> Iterable[str]:
    if commit := run.record.get("git_commit"):
        yield f"Commit {commit}"
    for key in ("versions", "hardware"):
        if values := run.record.get(key):
            yield ", ".join(f"{name} {value}" for name, value in values.items())
    yield from (f"Seed {run.seed}: {note}" for note in run.record.get("notes") or ())


def _commands(series: Series) -> str:
    lines = [str(run.record.get("command") or f"# no command is recorded; read from {run.path}") for run in series.runs]
    facts = dict.fromkeys(fact for run in series.runs for fact in _made_with(run))
    commands = escape("\n".join(dict.fromkeys(lines)))
    return _details(series.title, f"<pre>{commands}</pre><p>{'<br>'.join(map(escape, facts))}</p>")


def as_html(sections: list[Section], notes: list[str], panels: dict[str, list[Series]], command: str) -> str:
    all_series = [series for panel in panels.values() for series in panel]
    runs = counted(sum(len(series.runs) for series in all_series), "run")
    experiments = counted(len({series.experiment for series in all_series}), "experiment")
    counts = f"{runs} of {experiments} on {counted(len({series.env for series in all_series}), 'task')}."
    if notes:
        counts += f' Read the <a href="#notes">{counted(len(notes), "note")}</a> before quoting the numbers.'
    parts = [f"<h1>Results</h1><p>{counts}</p>"]
    for metric, tables, pictures in sections:
        figures = {picture.name: _figure(picture) for picture in pictures}
        parts.append(f"<h2>Learning curves{f': {escape(metric)}' * (len(sections) > 1)}</h2>{figures['curves']}")
        parts += [_captioned(table) + figures.get(table.name, "") for table in tables]
    if notes:
        parts.append(f'<h2 id="notes">Notes</h2><ul>{"".join(f"<li>{escape(n)}</li>" for n in notes)}</ul>')
    if differences := "\n".join(filter(None, (_differences(*item) for item in panels.items()))):
        about = "Settings that differ between a task's experiments, were tuned, or are passed to the task."
        parts.append(f"<h2>Config differences</h2><p>{about}</p>{differences}")
    parts.append(f"<h2>Commands</h2><p>This report, then its runs.</p><pre>{escape(command)}</pre>")
    parts += map(_commands, all_series)
    body = "\n".join(parts)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Results</title><style>{_CSS}</style></head>\n<body>\n{body}\n</body></html>\n"
    )
