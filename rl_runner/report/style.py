"""The paper's own labels, order, colours and sizes, from a YAML file."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from matplotlib.colors import is_color_like

from rl_runner.config.tree import Config, show
from rl_runner.config.yaml_files import read_document
from rl_runner.errors import BadInput, suggest
from rl_runner.report.labels import printable
from rl_runner.report.model import Series
from rl_runner.report.statistics import BANDS
from rl_runner.rules import COUNT, NUMBER, SWITCH, TEXT, Rule, each, list_of, number, one_of, that

_LOOK = {
    "label": Rule("text", lambda x: printable(TEXT.read(str(x) if type(x) in (int, float) else x))),
    "color": that('a colour\'s name, or "#rrggbb" in quotes', lambda x: isinstance(x, str) and is_color_like(x)),
    "linestyle": one_of("solid", "dashed", "dotted", "dashdot"),
}
_RULES = {
    **each(that("a line `name: label` for each", lambda x: isinstance(x, dict)), "experiments tasks"),
    **each(_LOOK["label"], "xlabel ylabel font"),
    "size": list_of(
        "[width, height] in inches, from 1 to 40", number("", lambda x: 1 <= x <= 40), lambda x: len(x) == 2
    ),
    "ylim": list_of("[lowest, highest]", NUMBER, lambda x: len(x) == 2 and x[0] < x[1]),
    "font_size": number("a number from 4 to 40", lambda x: 4 <= x <= 40),
    "columns": COUNT,
    "band": one_of(*BANDS),
    "footnote": SWITCH,
}


@dataclass(frozen=True)
class Style:
    experiments: dict[str, Config] = field(default_factory=dict)  # in order, each with its look
    tasks: dict[str, Config] = field(default_factory=dict)
    size: list[float] | None = None
    columns: int | None = None
    band: str = "std"
    font: str | None = None
    font_size: float = 9
    xlabel: str | None = None
    ylabel: str | None = None
    ylim: list[float] | None = None
    footnote: bool = True


def _checked(values: dict[Any, Any], rules: dict[str, Rule], place: str) -> Config:
    read = {}
    for key, value in values.items():
        if key not in rules:
            raise BadInput(f"{place}: unknown key {key}.{suggest(str(key), rules)} The keys are {', '.join(rules)}.")
        try:
            read[key] = rules[key].read(value)
        except ValueError:
            raise BadInput(f"{place}: {key} must be {rules[key].expected}, but is {show(value)}.") from None
    return read


def read_style(path: Path, all_series: list[Series]) -> Style:
    values = _checked(read_document(path).content, _RULES, str(path))
    for section, rules, names in (
        ("experiments", _LOOK, {name for s in all_series for name in (s.experiment, s.runs[0].name)}),
        ("tasks", {"label": _LOOK["label"]}, {series.env for series in all_series}),
    ):
        entries, values[section] = values.get(section, {}), {}
        for name, entry in zip(map(str, entries), entries.values(), strict=True):
            if name not in names:
                known = suggest(name, names) or f" Choose from: {', '.join(sorted(names)[:20])}."
                raise BadInput(f"{path}: none of the {section} is called '{name}'.{known}")
            entry = entry if isinstance(entry, dict) else {} if entry is None else {"label": entry}
            values[section][name] = {"label": name} | _checked(entry, rules, f"{path}, {name}")
    return Style(**values)


def restyled(all_series: list[Series], style: Style) -> list[Series]:
    """Under the style's labels, and in its order, ahead of those that it does not name."""
    placed = []
    for series in all_series:
        name = series.experiment if series.experiment in style.experiments else series.runs[0].name
        look = dict(style.experiments.get(name, {}))
        env, panel = (style.tasks.get(task, {"label": task})["label"] for task in (series.env, series.panel))
        place = [*style.tasks, series.panel].index(series.panel), [*style.experiments, name].index(name)
        new = replace(series, env=env, panel=panel, experiment=look.pop("label", series.experiment), look=look)
        placed.append((place, replace(new, own_label=series.experiment)))
    if doubled := [title for title, count in Counter(s.title for _, s in placed).items() if count > 1]:
        raise BadInput(f"The style would give two curves the label '{doubled[0]}'. Give each its own.")
    return [series for _, series in sorted(placed, key=lambda pair: pair[0])]
