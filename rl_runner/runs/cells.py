"""Text in a CSV file: any survives, and it stays text in a spreadsheet."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from rl_runner.errors import BadInput
from rl_runner.ground import files

# A spreadsheet would run it. Apostrophes count too, so that the one put in front can always be taken off again.
_FORMULA = re.compile(r"['\s]*[=+\-@]")


def read_text(path: Path) -> str:
    text = files.read_text(path)
    if "\0" in text or text.startswith("PK\x03\x04"):
        raise BadInput(f"{path} is a workbook or another binary file. Save it as CSV in UTF-8.")
    return text


@lru_cache(4096)
def text_cell(text: str) -> str:
    # No text file holds a zero byte or half a character.
    text = text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")
    text = f"'{text}" if _FORMULA.match(text) else text
    is_plain = text.isprintable() and not re.search('[,;"]', text)
    return text if is_plain else '"' + text.replace('"', '""') + '"'


def original_text(cell: str) -> str:
    """Of a cell as a CSV reader gives it."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def as_csv(columns: Sequence[str], records: Iterable[Iterable[Any]]) -> str:
    return "".join(",".join(map(_cell, row)) + "\n" for row in (columns, *records))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:z.12g}" if math.isfinite(value) else ""
    return "" if value is None else str(value) if isinstance(value, int) else text_cell(str(value))
