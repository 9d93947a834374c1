"""Reads tables of numbers however a spreadsheet or an editor saved them, and never guesses silently."""

import io
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from rl_runner.errors import BadInput
from rl_runner.runs.cells import original_text, read_text

_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "inf", "-inf"}
# pandas would allow a thousands mark anywhere, and read 1,5 as fifteen.
_NUMBER = {
    mark: re.compile(rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{group} '_]\d{{3}})+)([{mark}]\d*)?(e[+-]?\d+)?")
    for mark, group in (".,", ",.")
}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019", "--'")
_RUNS_ON = "a quoted value runs on over the rows below. Look for an unclosed quote."
_AS_TEXT = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}


@dataclass
class Sheet:
    path: Path
    cells: pd.DataFrame  # text, indexed by the line that each row came from
    # Whether 1.234 may be taken at face value; between semicolons it can be a thousand and more.
    point_is_usual: bool

    def problem(self, line: int, text: str) -> BadInput:
        return BadInput(f"{self.path}, line {line}: {text}")

    def refuse_any(self, rows: pd.Series, text: str) -> None:
        if rows.any():
            raise self.problem(rows.idxmax(), text)

    def numbers(self, names: Sequence[str]) -> pd.DataFrame:
        """The named columns, under the one decimal mark that fits them all. Absent values are NaN."""
        cells = self.cells.reindex(columns=list(dict.fromkeys(names)), fill_value="")
        text, step, whole = cells.to_numpy(str), cells.columns == "step", cells.columns.isin(["step", "seed"])
        read = {mark: np.vectorize(_number, [float])(text, mark, whole) for mark in ".,"}
        mark, other = sorted(read, key=lambda mark: np.isinf(read[mark]).sum())
        for row, column in np.argwhere(np.isinf(read[mark])):
            wanted = "a whole number of at least 0" if whole[column] else "a number like the others"
            found = f"{cells.columns[column]} is '{text[row, column]}'"
            raise self.problem(cells.index[row], f"{found}, not {wanted}. Correct or delete the row.")
        assumed = self.point_is_usual & (whole | (np.char.count(text, ",") == 0))
        doubted = ~assumed & ~np.isinf(read[other]).any()
        # Other columns are no evidence that a step of 10.000 is ten: few people give steps decimals.
        doubted |= step & (np.char.count(text, mark) > 0) & ~np.isinf(read[other][:, step]).any()
        for row, column in np.argwhere(doubted & (abs(read["."] - read[","]) > 0)):
            raise self.problem(
                cells.index[row],
                f"{cells.columns[column]} '{text[row, column]}' could be {read['.'][row, column]:g} or "
                f"{read[','][row, column]:g}. Save the file with commas between columns, decimal points and no "
                "thousands marks, and with steps as plain whole numbers.",
            )
        return pd.DataFrame(read[mark], cells.index, cells.columns)

    def curve(self, rows: pd.DataFrame, value: str = "return_mean") -> pd.DataFrame:
        """In order of step. A row may be repeated, but not contradicted."""
        rows = rows.drop_duplicates(["step", value])
        for line, step in rows["step"][rows["step"].duplicated()].items():
            clash = f"step {step:.0f} of this seed has another return on line {rows['step'].eq(step).idxmax()}"
            raise self.problem(line, f"{clash}. Keep one, or give each run its own seed.")
        return rows.sort_values("step")


@lru_cache(4096)
def _number(cell: str, mark: str, whole: bool) -> float:
    """Infinite if the cell is no such number under this decimal mark."""
    text = cell.translate(_TYPOGRAPHY).removeprefix("'").lower()
    if not _NUMBER[mark].fullmatch(text):
        return math.nan if text in _MISSING and not whole else math.inf
    value = float(re.sub(rf"[^\de+\-{mark}]", "", text).replace(",", "."))
    return math.inf if whole and not (value.is_integer() and value >= 0) else value


def _clean(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).replace("\ufeff", "").replace("\u200b", "").split())


@lru_cache(4096)
def _column_name(cell: str) -> str:
    return re.sub(r"[ -]", "_", _clean(cell.replace('"', "")).lower().lstrip("# "))


def _split(path: Path, lines: list[str], start: int, delimiter: str) -> tuple[pd.DataFrame, pd.Series]:
    """The rows from `lines[start]` on, by line number, and how many cells each had before pandas filled it up."""
    marks = [line.count(delimiter) for line in lines]
    try:
        cells = pd.read_csv(io.StringIO("".join(lines[start:])), sep=delimiter, names=range(max(marks) + 1), **_AS_TEXT)
    except pd.errors.ParserError as error:
        opened = max((number for number, line in enumerate(lines) if line.count('"') % 2), default=start)
        raise BadInput(f"{path}, line {opened + 1}: {_RUNS_ON}") from error
    breaks, quoted = np.transpose([(row.count("\n"), row.count(delimiter)) for row in map("".join, cells.to_numpy())])
    cells.index += start + 1 + breaks.cumsum() - breaks
    return cells, pd.Series(np.add.reduceat(marks, cells.index.to_numpy() - 1) - quoted + 1, cells.index)


def read_csv(
    path: Path,
    required: Sequence[str],
    text: str | None = None,
    theirs: Mapping[str, str] = {},
    optional: Sequence[str] = (),
    advice: str = "",
) -> Sheet:
    """The header may lie under title rows. `theirs` gives the file's own heading for any of the required columns."""
    text = read_text(path) if text is None else text
    headings = [_column_name(theirs.get(name, name)) for name in required]
    needs = f"It needs a header row with: {', '.join(headings)}.{advice}"
    if not text.strip():
        raise BadInput(f"{path} is empty. {needs}")
    lines = io.StringIO(text, newline=None).readlines()
    delimiter, start = max(
        product(",;\t|", range(len(lines[:100]))),
        key=lambda place: len(set(headings) & set(map(_column_name, lines[place[1]].split(place[0])))),
    )
    raw, counts = _split(path, lines, start, delimiter)
    names = list(map(_column_name, raw.iloc[0]))
    if missing := [name for name in headings if name not in names]:
        raise BadInput(f"{path} has no column {', '.join(missing)}. {needs}")
    if doubled := [name for name in (*headings, *optional) if names.count(name) > 1]:
        raise BadInput(f"{path} has more than one column {doubled[0]}. Keep one.")
    # A name with a slash is a logged one, such as Heavy/return_mean, and its case counts.
    places = {_clean(raw.iat[0, i]) if "/" in name else name: i for i, name in enumerate(names) if name}
    width, needed = max(places.values()) + 1, max(map(names.index, headings)) + 1
    places = {name: i for name, i in places.items() if names[i] not in headings}
    places |= dict(zip(required, map(names.index, headings), strict=True))

    cells = raw.map(_clean)
    filled = cells != ""
    comment = cells[0].str.startswith("#") & ~filled.iloc[:, needed - 1 :].any(axis=1)
    # Files joined end to end repeat their header.
    header = (cells[list(map(names.index, headings))].map(_column_name) == headings).all(axis=1)
    kept = filled.any(axis=1) & ~comment & ~header
    named = cells.loc[kept, list(places.values())].set_axis(list(places), axis=1)
    sheet = Sheet(path, named.map(original_text), point_is_usual=delimiter == ",")
    sheet.refuse_any(raw.map(lambda cell: "\n" in cell and cell.count(delimiter) + 1 >= needed).any(axis=1), _RUNS_ON)
    for line, count in counts[kept & ((counts < needed) | filled.iloc[:, width:].any(axis=1))].items():
        remedy = f"Correct or delete the row; a value that holds '{delimiter}' must be in double quotes."
        raise sheet.problem(line, f"{count} cells under a header of {width}. {remedy}")
    return sheet


def read_pairs(path: Path) -> Sheet:
    """A bare curve: a step and a return on each line, perhaps under a title or a header."""
    rows: dict[int, list[str]] = {}
    for line, raw in enumerate(read_text(path).splitlines(), start=1):
        text = raw.partition("#")[0].replace('"', "").strip(" \t;,\ufeff\u200b\x1a\xa0")
        if not text or (not rows and not re.match(r"[\d.,eE+]+([\s;,]|$)", text)):
            continue
        splits = (text.split(";"), text.split("\t"), re.split(r",? +", text), text.split(), text.split(","))
        rows[line] = next((list(map(_clean, cells)) for cells in splits if len(cells) == 2), [])
        if not rows[line]:
            raise BadInput(f"{path}, line {line}: expected a step and a return, got '{_clean(text)[:60]}'.")
    if not rows:
        raise BadInput(f"{path} has no line with a step and a return, such as '5000 187.5'.")
    return Sheet(path, pd.DataFrame(rows.values(), list(rows), ["step", "return_mean"]), point_is_usual=True)
