"""A figure that goes into a paper as it is."""

import re

import matplotlib.font_manager
import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

from rl_runner.errors import BadInput
from rl_runner.report.statistics import band

STYLE = """
experiments:
  td3: {label: Ours, color: "#ff0000", linestyle: dotted}
  sac: SAC (2018)
tasks: {B-v0: Bee, A-v0: }
size: [5.5, 2]
band: range
font_size: 7
ylabel: Score
ylim: [0, 9]
footnote: false
"""


@pytest.fixture
def style(results, here):
    for env in ("A-v0", "B-v0"):
        results.seeds("td3", [1, 2, 6], env=env)
        results.seeds("sac", [5], env=env)
        results.seeds("ddpg", [5], env=env)

    def write(text):
        (here / "style.yaml").write_text(text, encoding="utf-8")
        return "--style", "style.yaml"

    return write


def test_the_style_reaches_figures_and_tables(style, command):
    report = command(*style(STYLE))
    order = ["Ours", "SAC (2018)", "ddpg"]
    assert report.summary[["env", "experiment"]].values.tolist() == [[e, n] for e in ("Bee", "A-v0") for n in order]
    figure = report.figures["curves"]
    first = figure.axes[0]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == order
    assert (first.get_title(), first.get_ylabel(), first.get_ylim()) == ("Bee", "Score", (0, 9))
    assert (first.lines[0].get_color(), first.lines[0].get_linestyle()) == ("#ff0000", ":")
    assert {y for x, y in first.collections[0].get_paths()[0].vertices if x == 200} == {1, 6}
    assert (first.title.get_fontsize(), figure.texts) == (7, [])
    assert "10 runs of 3 experiments on 2 tasks" in report.text and "(s)" not in report.text
    assert "differ in warmup_steps, critics." in report.text and "lowest to the highest seed" in report.text
    assert "3 runs of 1 experiment on 1 task" in command(*style(STYLE), "--env", "A-v0", "--experiment", "td3").text


def test_the_pdf_has_the_size_asked_for(style, command, here):
    report = command(*style(STYLE), "--env", "A-v0", render=True)
    assert re.search(rb"/MediaBox \[ 0 0 396 144 \]", (here / "report/curves.pdf").read_bytes())
    assert "too small" not in report.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("experiments: {td4: Ours}", "Did you mean td3"),
        ("experiments:\n  td3:\n    color: #ff0000", "in quotes, but is null"),
        ("experiments: {td3: {colour: red}}", "Did you mean color"),
        ("experiments: {td3: sac}", "two curves the label 'A-v0, sac'"),
        ("experiments: [td3, sac]", "a line `name: label` for each"),
        ("tasks: {C-v0: See}", "none of the tasks is called 'C-v0'"),
        ("size: [1200, 800]", "in inches"),
        ("band: stderr", "one of std, sem"),
        ("font: Nonesuch", "not installed"),
    ],
)
def test_bad_styles(style, command, here, text, message):
    with pytest.raises(BadInput, match=message):
        command(*style(text))
    assert not (here / "report").exists()


@pytest.mark.parametrize(
    ("kind", "edges"),
    [
        ("std", [3 - 7**0.5, 3 + 7**0.5]),
        ("sem", [3 - (7 / 3) ** 0.5, 3 + (7 / 3) ** 0.5]),
        ("ci", [3 - 4.302653 * (7 / 3) ** 0.5, 3 + 4.302653 * (7 / 3) ** 0.5]),
        ("iqr", [1.5, 4]),
        ("range", [1, 6]),
    ],
)
def test_bands(kind, edges):
    assert band(np.array([[1.0], [2], [6]]), kind)[:, 0] == pytest.approx(edges)
    assert band(np.array([[1.0]]), kind) is None


def test_searched_values_are_rounded_in_labels(results):
    for n, (lr, gamma) in enumerate([(0.000312345678, 0.99953821), (0.000312399999, 0.99953822), (0.012345, 0.5)]):
        results.run(f"td3-{n}", [1], settings={"algo.lr": lr, "algo.gamma": gamma})
    rounded = "lr=0.000312 gamma=0.999538"
    assert results.labels() == [rounded, f"{rounded} #2", "lr=0.012345 gamma=0.5"]


def test_a_font_is_found_for_characters_that_the_usual_one_lacks(results, command, here, monkeypatch):
    font = FontBuilder(1000)
    font.setupGlyphOrder([".notdef", "try"])
    font.setupCharacterMap({ord("試"): "try"})
    font.setupGlyf({name: TTGlyphPen(None).glyph() for name in (".notdef", "try")})
    font.setupHorizontalMetrics(dict.fromkeys((".notdef", "try"), (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "One Sign", "styleName": "Regular", "psName": "OneSign"})
    font.setupOS2()
    font.setupPost()
    font.save(here / "sign.ttf")
    results.run("td3", [1], settings={"name": "試"})
    manager = matplotlib.font_manager
    monkeypatch.setattr(manager.fontManager, "ttflist", list(manager.fontManager.ttflist))
    for files in ([], [str(here / "sign.ttf")]):
        monkeypatch.setattr(manager, "_get_fontconfig_fonts", list)
        monkeypatch.setattr(manager, "X11FontDirectories", [str(here)] * len(files))
        assert ("boxes" in command(render=True).text) == (not files)
    assert b"OneSign" in (here / "report/curves.pdf").read_bytes()
