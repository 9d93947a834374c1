"""Reads tables of numbers however a spreadsheet or an editor saved them, and never guesses silently."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl_runner.errors import BadInput
from rl_runner.ground import files
from rl_runner.runs.cells import original_text, text_cell

_DELIMITERS = ",;\t|"
_WHOLE_COLUMNS = ("step", "seed")
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "inf", "-inf"}
_NUMBER = {
    decimal: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{group} '_]\d{{3}})+)([{decimal}]\d*)?([eE][+-]?\d+)?", re.ASCII)
    for decimal, group in (".,", ",.")
}
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'", "\ufeff": None, "\u200b": None})


@dataclass
class Sheet:
    """Cells by column, with the line that each row came from."""

    path: Path
    lines: list[int]
    cells: dict[str, list[str]]
    # Whether 1.234 may be taken at face value; between semicolons it can be a thousand and more.
    point_is_usual: bool

    def problem(self, row: int, text: str) -> BadInput:
        return BadInput(f"{self.path}, line {self.lines[row]}: {text}")

    def numbers(self, names: Sequence[str]) -> dict[str, list[float]]:
        """The named columns, under the one decimal mark that fits them all. Absent values are NaN."""
        cells = [(name, cell) for name in names for cell in self.cells.get(name, ())]
        distinct = dict.fromkeys(cells)
        readings = {mark: {cell: _number(*cell, mark) for cell in distinct} for mark in ".,"}
        misfits = {
            mark: [cell for cell, value in reading.items() if value is None] for mark, reading in readings.items()
        }
        mark = min(misfits, key=lambda mark: len(misfits[mark]))
        if misfits[mark]:
            name, cell = misfits[mark][0]
            wanted = "a whole number of at least 0" if name in _WHOLE_COLUMNS else "a number like the others"
            raise self.problem(
                self.cells[name].index(cell), f"{name} is '{cell}', not {wanted}. Correct or delete the row."
            )
        other = "," if mark == "." else "."
        # Other columns are no evidence that a step of 10.000 is ten: few people give steps decimals.
        steps_fit_both = all(name != "step" for name, _ in misfits[other])
        for name, cell in distinct:
            point, comma = readings["."][name, cell], readings[","][name, cell]
            assumed = self.point_is_usual and ("," not in cell or name in _WHOLE_COLUMNS)
            doubted = (not misfits[other] and not assumed) or (name == "step" and mark in cell and steps_fit_both)
            if doubted and point != comma and point == point:
                raise self.problem(
                    self.cells[name].index(cell),
                    f"{name} '{cell}' could be {point:g} or {comma:g}. Save the file with commas between columns, "
                    "decimal points and no thousands marks, and with steps as plain whole numbers.",
                )
        values = {cell: value for cell, value in readings[mark].items() if value is not None}
        return {
            name: [values[name, cell] for cell in self.cells[name]]
            if name in self.cells
            else [math.nan] * len(self.lines)
            for name in names
        }

    def curve(
        self, numbers: dict[str, list[float]], rows: Iterable[int] | None = None, value: str = "return_mean"
    ) -> dict[str, list[float]]:
        """The given rows in order of step. A row may be repeated, but not contradicted."""
        steps, returns = numbers["step"], numbers[value]
        row_at: dict[float, int] = {}
        for row in range(len(steps)) if rows is None else rows:
            first = row_at.setdefault(steps[row], row)
            if returns[first] != returns[row] and not (math.isnan(returns[first]) and math.isnan(returns[row])):
                raise self.problem(
                    row,
                    f"step {steps[row]:.0f} of this seed has another return on line {self.lines[first]}. "
                    "Keep one, or give each run its own seed.",
                )
        ordered = [row_at[step] for step in sorted(row_at)]
        return {name: [column[row] for row in ordered] for name, column in numbers.items()}


def _number(column: str, cell: str, decimal: str) -> float | None:
    """None if the cell is no number under this decimal mark."""
    whole = column in _WHOLE_COLUMNS
    text = cell.translate(_TYPOGRAPHY).removeprefix("'")
    if text.lower() in _MISSING:
        return None if whole else math.nan
    if not _NUMBER[decimal].fullmatch(text):
        return None
    try:
        value = float(re.sub(rf"[^\deE+\-{decimal}]", "", text).replace(",", "."))
    except ValueError:
        return None
    return None if whole and not (value.is_integer() and value >= 0) else value


def read_text(path: Path) -> str:
    text = files.read_text(path)
    if "\0" in text or text.startswith("PK\x03\x04"):
        raise BadInput(f"{path} is a workbook or another binary file. Save it as CSV in UTF-8.")
    return text


def _clean(cell: str) -> str:
    return " ".join(cell.replace("\ufeff", "").replace("\u200b", "").split())


def _column_name(cell: str) -> str:
    return re.sub(r"[ -]", "_", cell.lower().lstrip("# "))


def _rows(path: Path, text: str, delimiter: str, needed: float = math.inf) -> Iterator[tuple[int, list[str]]]:
    """A quoted value may span lines, but not so as to hold the `needed` cells of a row."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if reader.line_num > line and any("\n" in cell and cell.count(delimiter) + 1 >= needed for cell in row):
                raise csv.Error("a quoted value runs on over the rows below")
            line = reader.line_num + 1
            if any(cells := [_clean(cell) for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise BadInput(f"{path}, line {line}: {error}. Look for an unclosed quote.") from error


def _find_header(path: Path, text: str, required: Sequence[str], advice: str) -> tuple[str, int, list[str]]:
    """The delimiter, line and cells of the header, which may lie under title rows."""
    top = "\n".join(text[:50_000].splitlines()[:100])
    candidates = [(delimiter, line, row) for delimiter in _DELIMITERS for line, row in _rows(path, top, delimiter)]
    needs = f"It needs a header row with: {', '.join(required)}.{advice}"
    if not candidates:
        raise BadInput(f"{path} is empty. {needs}")
    delimiter, line, header = max(candidates, key=lambda found: len(set(required) & set(map(_column_name, found[2]))))
    names = list(map(_column_name, header))
    if missing := [name for name in required if name not in names]:
        raise BadInput(f"{path} has no column {', '.join(missing)}. {needs}")
    if doubled := [name for name in required if names.count(name) > 1]:
        raise BadInput(f"{path} has more than one column {doubled[0]}. Keep one.")
    return delimiter, line, header


def read_csv(
    path: Path, required: Sequence[str], text: str | None = None, theirs: Mapping[str, str] = {}, advice: str = ""
) -> Sheet:
    """`theirs` gives the file's own heading for any of the required columns."""
    text = read_text(path) if text is None else text
    headings = {name: _column_name(theirs.get(name, name)) for name in required}
    required = list(headings.values())
    delimiter, header_line, header = _find_header(path, text, required, advice)
    names = list(map(_column_name, header))
    width = max(index for index, name in enumerate(names) if name) + 1
    # A name with a slash is a logged one, such as Heavy/return_mean, and its case counts.
    places = {header[i] if "/" in name else name: i for i, name in enumerate(names) if name and name not in required}
    places |= {name: names.index(heading) for name, heading in headings.items()}
    needed = max(map(names.index, required)) + 1
    first = names.index(required[0])
    sheet = Sheet(path, [], {name: [] for name in places}, delimiter == ",")
    for line, row in _rows(path, text, delimiter, needed):
        if line <= header_line or (row[0].startswith("#") and not any(row[needed - 1 :])):
            continue
        if len(row) < needed or any(row[width:]):
            raise BadInput(
                f"{path}, line {line}: {len(row)} cells under a header of {width}. Correct or delete the "
                f"row; a value that holds '{delimiter}' must be in double quotes."
            )
        # Files joined end to end repeat their header.
        if _column_name(row[first]) == required[0] and set(required) <= set(map(_column_name, row)):
            continue
        sheet.lines.append(line)
        for name, index in places.items():
            sheet.cells[name].append(original_text(row[index]) if index < len(row) else "")
    return sheet


def as_csv(columns: Sequence[str], records: Iterable[Iterable[Any]]) -> str:
    return "".join(",".join(map(_cell, row)) + "\n" for row in (columns, *records))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:z.12g}" if math.isfinite(value) else ""
    return "" if value is None else str(value) if isinstance(value, int) else text_cell(str(value))


def read_pairs(path: Path) -> Sheet:
    """A bare curve: a step and a return on each line, perhaps under a title or a header."""
    sheet = Sheet(path, [], {"step": [], "return_mean": []}, point_is_usual=True)
    for line, raw in enumerate(read_text(path).splitlines(), start=1):
        text = raw.partition("#")[0].replace('"', "").strip(" \t;,\ufeff\u200b\x1a\xa0")
        if not text or (not sheet.lines and not re.match(r"[\d.,eE+]+([\s;,]|$)", text)):
            continue
        splits = (text.split(";"), text.split("\t"), re.split(r",? +", text), text.split(), text.split(","))
        cells = next((cells for cells in splits if len(cells) == 2), None)
        if cells is None:
            raise BadInput(f"{path}, line {line}: expected a step and a return, got '{_clean(text)[:60]}'.")
        sheet.lines.append(line)
        for column, cell in zip(sheet.cells.values(), cells, strict=True):
            column.append(_clean(cell))
    if not sheet.lines:
        raise BadInput(f"{path} has no line with a step and a return, such as '5000 187.5'.")
    return sheet
