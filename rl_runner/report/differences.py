"""Settings in which compared experiments differ although their labels do not say so."""

import re
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from rl_runner.config.identity import same_value
from rl_runner.config.registry import SUPPORTING_KINDS
from rl_runner.config.tree import lookup, show
from rl_runner.report.labels import describe, follows, printable, short_key, split, varying_keys
from rl_runner.report.model import Series, by_panel
from rl_runner.report.tables import Table

_MOST_IN_A_FOOTNOTE = 6


@dataclass
class Difference:
    panel: str
    key: str
    values: dict[Series, str]  # of each experiment on the task that has the key


def find_differences(all_series: list[Series]) -> list[Difference]:
    found = []
    for name, panel in by_panel(all_series).items():
        for key in varying_keys([series.settings for series in panel if series.settings]):
            having = [series for series in panel if key in series.settings]
            if key not in ("name", "env.id") and any(_is_hidden(key, *pair) for pair in combinations(having, 2)):
                found.append(Difference(name, key, {series: _value(series, key) for series in having}))
    return found


def _label_shows(series: Series, key: str) -> bool:
    label, value = f" {series.own_label or series.experiment} ", series.settings[key]
    if key == "algo.name":
        return bool(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", label, re.IGNORECASE))
    return " demos=" in label if key == "demos.sha256" else f" {describe({key: value})} " in label


def _is_hidden(key: str, one: Series, other: Series) -> bool:
    first, second = one.settings, other.settings
    if same_value(first[key], second[key]):
        return False
    part, _, option = key.partition(".")
    # A class goes with its name, and buffer=prioritized says what it switches on.
    names = {first.get(f"{part}.name"), second.get(f"{part}.name")}
    if (option == "class" and len(names) > 1) or (option == "prioritized" and names == {"uniform", "prioritized"}):
        return False
    if follows(first, key) and follows(second, key):
        return False
    # "td3" beside "td3 lr=0.1" says enough, but the label of one algorithm says nothing about another's settings.
    one_is_enough = first["algo.name"] == second["algo.name"] or (part in SUPPORTING_KINDS and option == "name")
    return _label_shows(one, key) + _label_shows(other, key) < (1 if one_is_enough else 2)


def _value(series: Series, key: str) -> str:
    if (value := series.settings[key]) and key == "demos.sha256":
        return f"{Path(str(lookup(series.runs[0].config, 'demos.path'))).name} {str(value)[:8]}"
    return printable(show(value))


def _told(difference: Difference) -> str:
    sides = split(difference.values, difference.values.get)
    told = (f"{difference.values[side[0]]} ({', '.join(series.experiment for series in side)})" for side in sides)
    return f"{short_key(difference.key)} {' against '.join(told)}"


def difference_notes(differences: list[Difference]) -> list[str]:
    """A note for each task, or one for all the tasks of which the same is true."""
    tasks: dict[str, list[str]] = {}
    for same_task in split(differences, lambda difference: difference.panel):
        tasks.setdefault("; ".join(map(_told, same_task)), []).append(same_task[0].panel)
    opening = "the experiments differ in settings that their labels do not show"
    return [printable(f"{', '.join(names)}: {opening}: {text}.") for text, names in tasks.items()]


def footnote(differences: list[Difference]) -> str:
    """Short enough for a caption or a figure, either of which may travel alone."""
    keys = list(dict.fromkeys(short_key(difference.key) for difference in differences))
    keys.sort(key=lambda key: "." in key)  # the parts and the algorithm's options first
    named, more = ", ".join(keys[:_MOST_IN_A_FOOTNOTE]), len(keys[_MOST_IN_A_FOOTNOTE:])
    text = f"Beyond their labels, experiments differ in {named}{f' and {more} more' * bool(more)}."
    return printable(text) if keys else ""


def mark(table: Table, differences: list[Difference]) -> Table:
    """Adds the footnote, and for the CSV a last column. It holds a count, so that sums and means still work."""
    if not differences:
        return table
    keys: dict[tuple[str | None, str], set[str]] = {}
    for difference in differences:
        for series in difference.values:
            for env in (series.env, None):
                keys.setdefault((env, series.experiment), set()).add(difference.key)
    rows = (dict(zip(table.columns, record, strict=True)) for record in table.records)
    return replace(
        table,
        caption=f"{table.caption} {footnote(differences)}",
        columns=[*table.columns, "unlabelled_differences"],
        records=[(*row.values(), len(keys.get((row.get("env"), row["experiment"]), ()))) for row in rows],
    )
