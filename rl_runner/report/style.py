"""The paper's own labels, order, colours and sizes, from a YAML file."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from matplotlib.colors import is_color_like

from rl_runner.config.tree import Config, show
from rl_runner.config.yaml_files import read_document
from rl_runner.errors import BadInput, suggest
from rl_runner.report.labels import printable
from rl_runner.report.model import Series
from rl_runner.report.statistics import BANDS
from rl_runner.rules import COUNT, NUMBER, SWITCH, TEXT, Rule, list_of, number, one_of, that

_TEXT = Rule("text", lambda x: printable(TEXT.read(str(x) if type(x) in (int, float) else x)))
_LOOK = {
    "label": _TEXT,
    "color": that('a colour\'s name, or "#rrggbb" in quotes', lambda x: isinstance(x, str) and is_color_like(x)),
    "linestyle": one_of("solid", "dashed", "dotted", "dashdot"),
}
_NAMED = that("a line `name: label` for each", lambda x: isinstance(x, dict))
_SIZE = list_of("[width, height] in inches, from 1 to 40", number("", lambda x: 1 <= x <= 40), lambda x: len(x) == 2)
_RANGE = list_of("[lowest, highest]", NUMBER, lambda x: len(x) == 2 and x[0] < x[1])


@dataclass(frozen=True)
class Style:
    """The file's keys, each with its rule."""

    experiments: Annotated[dict[str, Config], _NAMED] = field(default_factory=dict)  # in order, each with its look
    tasks: Annotated[dict[str, Config], _NAMED] = field(default_factory=dict)
    size: Annotated[list[float] | None, _SIZE] = None
    columns: Annotated[int | None, COUNT] = None
    band: Annotated[str, one_of(*BANDS)] = "std"
    font: Annotated[str | None, _TEXT] = None
    font_size: Annotated[float, number("a number from 4 to 40", lambda x: 4 <= x <= 40)] = 9
    xlabel: Annotated[str | None, _TEXT] = None
    ylabel: Annotated[str | None, _TEXT] = None
    ylim: Annotated[list[float] | None, _RANGE] = None
    footnote: Annotated[bool, SWITCH] = True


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
    keys = {key: kind.__metadata__[0] for key, kind in Style.__annotations__.items()}
    values = _checked(read_document(path).content, keys, str(path))
    for section, rules, names in (
        ("experiments", _LOOK, {name for s in all_series for name in (s.experiment, s.runs[0].name)}),
        ("tasks", {"label": _TEXT}, {series.env for series in all_series}),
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
