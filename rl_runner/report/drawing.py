"""What all figures share: the style, each experiment's look, the legend and saving."""

import io
import math
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from rich.cells import cell_len

from rl_runner.errors import BadInput, suggest
from rl_runner.report.grouping import natural
from rl_runner.report.model import Series
from rl_runner.report.style import Style

Look = dict[str, Any]

# From Matplotlib's petroff10, which is made to stay distinct under colour-vision deficiencies.
_COLOURS = ("#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#92dadd", "#a96b59", "#e76300", "#b9ac70")
_BASELINE_COLOURS = ("#222222", "#94a4a2", *reversed(_COLOURS))
_MARKERS = ("", "o", "s", "^", "D", "v", "P", "X", "*", "<", ">")
_STYLE = {
    "text.parse_math": False,  # a `$` in a name is a dollar sign
    "pdf.fonttype": 42,  # publishers reject Type 3 fonts
    "axes.titlesize": "medium",
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "lines.markersize": 4,
}
_CHARACTER_EMS = 0.58
_TROUBLES = {
    "missing from": "No installed font has some characters of the names, which the figures show as boxes.",
    "collapsed to zero": "A figure is too small for its text. Raise the style's size, or lower its font_size.",
}


@dataclass
class Picture:
    name: str
    caption: str
    png: bytes
    pdf: bytes


@contextmanager
def report_style(notes: list[str], style: Style, text: str) -> Iterator[None]:
    """The same look whatever the user's matplotlibrc says, in fonts that have the characters of `text`."""
    chosen = {"font.size": style.font_size, "font.family": _fonts_for(text, style.font)}
    with matplotlib.style.context(["default", _STYLE | chosen]), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    notes += [note for sign, note in _TROUBLES.items() if any(sign in str(warning.message) for warning in caught)]


def _fonts_for(text: str, wanted: str | None) -> list[str]:
    """The wanted font, the usual one, and for each character that this lacks, one that has it."""
    usual = font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap()
    lacking, manager = {ord(char) for char in text if char.isprintable()} - usual.keys(), font_manager.fontManager
    if lacking or wanted:
        manager.ttflist = font_manager.FontManager().ttflist  # the cached list may be older than a font
    if wanted and wanted not in (known := manager.get_font_names()):
        raise BadInput(f"The style's font '{wanted}' is not installed.{suggest(wanted, known)}")
    families = [*filter(None, [wanted]), "DejaVu Sans"]
    fonts = [font for font in manager.ttflist if "Last Resort" not in font.name]  # which has only boxes
    for font in sorted(fonts, key=lambda font: (not font.fname.endswith(".ttf"), font.name)):
        if lacking and (covered := set(filter(font_manager.get_font(font.fname).get_char_index, lacking))):
            families, lacking = [*families, font.name], lacking - covered
    return families


def assign_looks(all_series: list[Series], style: Style) -> dict[str, Look]:
    """One look for each experiment. Those on the most tasks get the clearest colours, then markers help."""
    looks, styled = {}, {series.experiment: series.look for series in all_series}
    order = [look["label"] for look in style.experiments.values()]
    for baseline, colours in ((False, _COLOURS), (True, _BASELINE_COLOURS)):
        tasks = Counter(series.experiment for series in all_series if series.baseline == baseline)
        ranks = {name: ("color" in styled[name], -tasks[name], natural(name)) for name in tasks}
        for index, name in enumerate(sorted(ranks, key=ranks.__getitem__)):
            looks[name] = {
                "color": colours[index % len(colours)],
                "marker": _MARKERS[index // len(colours) % len(_MARKERS)],
                "linestyle": (0, (4, 1.5)) if baseline else "-",
                "linewidth": 1.1 if baseline else 1.6,
                "zorder": 1.9 if baseline else 2,
            } | styled[name]
    return dict(sorted(looks.items(), key=lambda item: [*order, item[0]].index(item[0])))


def wrap(text: str, width: int) -> str:
    return textwrap.fill(text, width, break_on_hyphens=False)


def _legend(owner: Figure | Axes, looks: dict[str, Look], inches: float, **place: Any) -> float:
    """Draws it in as many columns as fit, and gives its height in inches."""
    em = matplotlib.rcParams["font.size"] / 72
    labels = [wrap(name, max(8, int((inches / em - 4) / _CHARACTER_EMS))) for name in looks]
    widths = [cell_len(line) * _CHARACTER_EMS + 3.7 for label in labels for line in label.splitlines()]
    columns = len(looks) if sum(widths) < inches / em else max(1, int(inches / em / max(widths)))
    lines = [Line2D([], [], **look) for look in looks.values()]
    drawn = owner.legend(lines, ["."] * len(labels), ncols=columns, columnspacing=1.2, handletextpad=0.5, **place)
    # Set afterwards, since Matplotlib may skip a label that begins with an underscore.
    for text, label in zip(drawn.get_texts(), labels, strict=True):
        text.set_text(label)
    return 1.6 * em * math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)


def panel_grid(
    contents: list[set[str]],
    looks: dict[str, Look],
    style: Style,
    footnote: str = "",
    cell: Sequence[float] = (4.2, 2.9),
) -> tuple[Figure, list[Axes]]:
    """A panel for each set of experiments, with a legend each if they differ and there is room, or one for all."""
    count = len(contents)
    columns = min(count, style.columns or (2 if count == 4 else max(3, math.ceil(math.sqrt(count / 2)))))
    rows, width = math.ceil(count / columns), style.size[0] if style.size else max(6, cell[0] * columns)
    figure = Figure(layout="constrained")
    all_axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    *own, everything = ({n: looks[n] for n in looks if n in names} for names in [*contents, set().union(*contents)])
    if style.size or all(one == everything for one in own) or max(map(len, own)) > 12:
        legends = _legend(figure, everything, width, loc="outside upper center")
    else:
        below: Look = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2)}
        legends = rows * max(_legend(all_axes[i], one, cell[0] - 0.8, **below) for i, one in enumerate(own))
    if footnote and style.footnote:
        figure.supxlabel(wrap(footnote, int(130 * width / style.font_size)), fontsize="small", color="#555555")
    figure.set_size_inches(*style.size or (width, rows * cell[1] + legends + 0.2))
    return figure, all_axes


def save(figure: Figure, name: str, caption: str) -> Picture:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.set_dpi(min(150, 6000 / max(figure.get_size_inches())))
    FigureCanvasAgg(figure).print_png(png)
    figure.set_layout_engine("none")  # once is enough, and it is slow
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, caption, png.getvalue(), pdf.getvalue())
