"""What all figures share: the style, each experiment's look, the legend and saving."""

from __future__ import annotations

import io
import math
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rl_runner.report.grouping import natural
from rl_runner.report.model import Series

Look = dict[str, Any]

# From Matplotlib's petroff10, which is made to stay distinct under colour-vision deficiencies.
_COLOURS = ("#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#92dadd", "#a96b59", "#e76300", "#b9ac70")
_BASELINE_COLOURS = ("#222222", "#94a4a2", *reversed(_COLOURS))
_MARKERS = ("", "o", "s", "^", "D", "v", "P", "X", "*", "<", ">")
_STYLE = {
    "text.parse_math": False,  # a `$` in a name is a dollar sign
    "pdf.fonttype": 42,  # publishers reject Type 3 fonts
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "lines.markersize": 4,
}
_CHARACTER_INCHES, _LINE_INCHES = 0.078, 0.2


@dataclass
class Picture:
    name: str
    caption: str
    png: bytes
    pdf: bytes


@contextmanager
def report_style(notes: list[str]) -> Iterator[None]:
    """The same look whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    if any("missing from" in str(warning.message) for warning in caught):
        notes.append("The figures' font lacks some characters of the names, which appear there as boxes.")


def assign_looks(all_series: list[Series]) -> dict[str, Look]:
    """One look for each experiment. Those on the most tasks get the clearest colours, then markers help."""
    looks = {}
    for baseline, colours in ((False, _COLOURS), (True, _BASELINE_COLOURS)):
        tasks = Counter(series.experiment for series in all_series if series.baseline == baseline)
        for index, name in enumerate(sorted(tasks, key=lambda name: (-tasks[name], natural(name)))):
            looks[name] = {
                "color": colours[index % len(colours)],
                "marker": _MARKERS[index // len(colours) % len(_MARKERS)],
                "linestyle": (0, (4, 1.5)) if baseline else "-",
                "linewidth": 1.1 if baseline else 1.6,
                "zorder": 1.9 if baseline else 2,
            }
    return looks


def wrap(text: str, width: int) -> str:
    return textwrap.fill(text, width, break_on_hyphens=False)


class _Legend:
    """A legend whose size is known before it is drawn."""

    def __init__(self, looks: dict[str, Look], width: float) -> None:
        self.looks = looks
        self.labels = [wrap(name, int((width - 0.8) / _CHARACTER_INCHES)) for name in looks]
        longest = max((len(line) for label in self.labels for line in label.splitlines()), default=0)
        self.columns = max(1, min(len(looks), int(width / (longest * _CHARACTER_INCHES + 0.55))))
        lines = max((label.count("\n") + 1 for label in self.labels), default=0)
        self.height = math.ceil(len(looks) / self.columns) * lines * _LINE_INCHES + 0.1

    def draw(self, figure: Figure, centre: float, top: float) -> None:
        drawn = figure.legend(
            [Line2D([], [], **look) for look in self.looks.values()],
            ["."] * len(self.labels),
            loc="upper center",
            bbox_to_anchor=(centre, top),
            bbox_transform=figure.transFigure,
            borderaxespad=0,
            columnspacing=1.2,
            handletextpad=0.5,
            ncols=self.columns,
            frameon=False,
        )
        # Set afterwards, since Matplotlib may skip a label that begins with an underscore.
        for text, label in zip(drawn.get_texts(), self.labels, strict=True):
            text.set_text(label)


def panel_grid(
    contents: list[dict[str, Look]], height: float = 3.1, left: float = 0.0, footnote: str = ""
) -> tuple[Figure, list[Axes]]:
    """A panel for each set of experiments, with a legend each if they differ and one for all if not.

    Laid out in inches, because Matplotlib's layout engines are slow for many panels.
    """
    count = len(contents)
    columns = 2 if count == 4 else min(count, max(3, math.ceil(math.sqrt(count / 2))))
    cell = 6.0 if count == 1 else 4.2
    width = left + cell * columns
    everything = {name: look for looks in contents for name, look in looks.items()}
    shared = all(len(looks) == len(everything) for looks in contents) or max(map(len, contents)) > 12
    legends = [_Legend(everything, width)] if shared else [_Legend(looks, cell - 0.3) for looks in contents]
    row_heights = [
        height + (0 if shared else max(legend.height for legend in legends[first : first + columns]))
        for first in range(0, count, columns)
    ]
    footnote = wrap(footnote, int((width - 0.3) / 0.064))
    bottom = 0.15 * len(footnote.splitlines()) + 0.08 * bool(footnote)
    total = sum(row_heights) + (legends[0].height if shared else 0) + bottom
    figure = Figure(figsize=(width, total))
    if footnote:
        figure.text(0.5, 0.06 / total, footnote, ha="center", va="bottom", fontsize=7.5, color="#555555")
    all_axes = []
    for index in range(count):
        row, column = divmod(index, columns)
        x, y = left + column * cell, total - sum(row_heights[:row]) - height
        box = ((x + 0.8) / width, (y + 0.52) / total, (cell - 1.05) / width, (height - 1.02) / total)
        all_axes.append(figure.add_axes(box))
        if not shared:
            legends[index].draw(figure, (x + cell / 2 + 0.15) / width, y / total)
    if shared:
        legends[0].draw(figure, 0.5, (bottom + legends[0].height) / total)
    return figure, all_axes


def save(figure: Figure, name: str, caption: str) -> Picture:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=min(150, 6000 / max(figure.get_size_inches())))
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, caption, png.getvalue(), pdf.getvalue())
