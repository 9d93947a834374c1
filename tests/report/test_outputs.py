"""Names stay text in every format, and the output folder is treated with care."""

import csv
import io
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from rl_runner.errors import BadInput
from rl_runner.report.drawing import Picture, assign_looks, panel_grid, report_style
from rl_runner.report.formats import as_latex, as_markdown, print_report
from rl_runner.report.output import write_files
from rl_runner.report.page import Section, as_html
from rl_runner.report.style import Style
from rl_runner.runs.cells import as_csv

NAMES = [
    "=1+1",
    "<script>x</script>",
    "[bold]a|b[/] :smile:",
    "_a_ *b* `c` &amp;",
    r"$\nope{$ 5% #1 ~^ \input{x}",
    "é \u03b3 λ 試 a--b",
]


@pytest.fixture
def report(results):
    for index, name in enumerate(NAMES):
        for env in ("[A]_$x-v0", "*B&<i>-v0"):
            results.run(f"td3-{index}", [-index], env=env, settings={"name": name, "algo.x": name}, command=name)
    results.run("td3", [1], status="failed", error="<script> [/x] \\oops")
    return results.report()


def test_csv_holds_no_formula(report):
    names = {
        row["experiment"]
        for row in csv.DictReader(io.StringIO(as_csv(report.tables[0].columns, report.tables[0].records)))
    }
    assert names == {"'=1+1", *NAMES[1:], "td3"}


def test_terminal_shows_names_as_typed(report, capsys):
    print_report(report.tables, report.notes)
    printed = capsys.readouterr().out
    assert all(name in printed for name in [*NAMES, "[/x]"])


def test_markdown_renders_names_as_typed(report):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    inline = [t.children for t in parser.parse(as_markdown(report.tables, report.notes)) if t.children]
    assert {child.type for children in inline for child in children} == {"text"}
    assert set(NAMES) <= {children[0].content for children in inline}


def test_html_escapes_names(report):
    page = as_html(
        [Section("return", report.tables, [Picture("curves", "", b"", b"")])], report.notes, report.panels, "<script>"
    )
    assert "<script" not in page and "<i>" not in page
    assert "<td>&lt;script&gt;x&lt;/script&gt;</td>" in page


def test_legend_shows_names_as_typed(report):
    looks, notes = assign_looks([series for panel in report.panels.values() for series in panel], Style()), []
    with report_style(notes, Style(), ""):
        figure, _ = panel_grid([set(looks)], looks, Style())
        figure.savefig(io.BytesIO(), format="png", dpi=20)
    assert {text.get_text() for text in figure.legends[0].get_texts()} == {*NAMES, "td3"}
    assert len({look["color"] for look in looks.values()}) == len(looks)
    assert "No installed font" in notes[0]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(report, tmp_path):
    latex = as_latex(report.tables, report.notes)
    assert r"5\% \#1" in latex and r"$\gamma$" in latex
    (tmp_path / "paper.tex").write_text(
        f"\\documentclass{{article}}\\usepackage{{booktabs}}\\begin{{document}}\n{latex}\\end{{document}}",
        encoding="utf-8",
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stdout.decode(errors="replace")


def visible_files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def test_a_new_report_replaces_only_the_old_one(tmp_path):
    (tmp_path / "thesis.tex").write_bytes(b"mine")
    write_files(tmp_path, {"summary.csv": b"1", "reach.csv": b"1", "aggregate.csv": b"1"})
    (tmp_path / "aggregate.csv").write_bytes(b"edited")
    write_files(tmp_path, {"summary.csv": b"2"})
    assert visible_files(tmp_path) == {"thesis.tex": b"mine", "summary.csv": b"2", "aggregate.csv": b"edited"}


def test_a_users_file_of_the_same_name_stops_the_report(tmp_path):
    (tmp_path / "index.html").write_bytes(b"mine")
    with pytest.raises(BadInput, match=r"index\.html.*--out"):
        write_files(tmp_path, {"summary.csv": b"1", "index.html": b"1"})
    assert visible_files(tmp_path) == {"index.html": b"mine"}
    with pytest.raises(BadInput, match="Cannot write"):
        write_files(tmp_path / "index.html", {"summary.csv": b"1"})


def test_each_statistic_stands_under_its_own_heading(results):
    results.seeds("td3", [0, 1, 2, 3, 5, 9, 10, 50])
    table = results.report().tables[0]
    # Squared deviations from 10 sum to 1920; t(0.975, 7) is 2.3646.
    expected = {"Mean ± std": "10.00 ± 16.56", "Median": "4.00", "IQM": "4.75", "95% CI": "[-3.85, 23.85]"}
    assert expected.items() <= dict(zip(table.header, table.groups[0][0], strict=True)).items()


def test_a_narrow_terminal_drops_columns_before_it_folds_names(results, capsys, monkeypatch):
    results.seeds("td3", [10_000, 12_000], env="InvertedDoublePendulum-v4")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "80")
    print_report(results.report().tables, [])
    printed = capsys.readouterr().out
    assert "InvertedDoublePendulum-v4" in printed and "11000 ± 1414" in printed and "Median" not in printed
