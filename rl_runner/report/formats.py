"""Tables as terminal text, CSV, Markdown and LaTeX. Whatever users named things stays plain text."""

import re
import unicodedata
from collections.abc import Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from rl_runner.report.tables import Table

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    # Braces stop `\\` from reading an argument, and stop ligatures such as ?` from forming.
    **{char: f"{{{char}}}" for char in "[]*`"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "\u00b5": r"$\mu$",
    "\u03bb": r"$\lambda$",
    "\u039b": r"$\Lambda$",
}
_GREEK = re.compile(
    r"GREEK (?:SMALL LETTER (?!OMICRON)(\w+)|CAPITAL LETTER (GAMMA|DELTA|THETA|XI|PI|SIGMA|PHI|PSI|OMEGA))"
)
_PLAIN_LATEX = re.compile("[ -~ßæøœłÆØŒŁ\u00d7\u2013\u2014]")


def _terminal_table(table: Table, width: int) -> RichTable:
    columns = zip(table.header, *(row for group in table.groups for row in group), strict=True)
    fits = sum(max(map(cell_len, column)) + 2 for column in columns) - 2 <= width
    shown = [index for index, name in enumerate(table.header) if fits or name not in table.dispensable]
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index in shown:
        number = index >= table.text_columns
        drawn.add_column(table.header[index], justify="right" if number else "left", no_wrap=number, overflow="fold")
    for group in table.groups:
        for row in group:
            drawn.add_row(*(Text(row[index]) for index in shown))
        drawn.add_section()
    return drawn


def print_report(tables: list[Table], notes: list[str]) -> None:
    console = Console(highlight=False)
    # No number is ever cut short, and in a pipe a row stays on one line for grep.
    console.width = max(console.width, 80) if console.is_terminal else 10_000
    for table in tables:
        drawn = _terminal_table(table, console.width)
        console.print(Text(table.title, style="bold"), Text(table.caption, style="dim"), drawn, "", sep="\n")
    if notes:
        console.print(Text("Notes", style="bold"), *(Text(f"- {note}") for note in notes), "", sep="\n")


def _markdown(text: str) -> str:
    # An underscore inside a word is never emphasis, and config keys are full of them.
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def as_markdown(tables: list[Table], notes: list[str]) -> str:
    lines = []
    for table in tables:
        split = table.text_columns
        rows = [table.header, [":--"] * split + ["--:"] * (len(table.header) - split)]
        rows += [[*map(_markdown, row[:split]), *row[split:]] for group in table.groups for row in group]
        lines += [f"## {_markdown(table.title)}", "", _markdown(table.caption), ""]
        lines += [*(f"| {' | '.join(row)} |" for row in rows), ""]
    if notes:
        lines += ["## Notes", "", *(f"- {_markdown(note)}" for note in notes), ""]
    return "\n".join(lines)


def _latex_char(char: str) -> str:
    if char in _LATEX:
        return _LATEX[char]
    if _PLAIN_LATEX.match(char):
        return char
    if greek := _GREEK.fullmatch(unicodedata.name(char, "")):
        return f"$\\{greek[1].lower() if greek[1] else greek[2].title()}$"
    base, *marks = list(unicodedata.normalize("NFD", char))
    accents = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in accents:
        return f"\\{accents[marks[0]]}{{{base}}}"
    return f"{{[}}U+{ord(char):04X}{{]}}"  # pdfLaTeX stops at a character that it has no glyph for


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(map(_latex_char, unicodedata.normalize("NFC", text))))


def _latex_number(text: str) -> str:
    return re.sub(r"-(?=\d)", "$-$", _latex(text))


def as_latex(tables: list[Table], notes: list[str], printed: Sequence[str] = ()) -> str:
    """Notes are comments, and those in `printed` are paragraphs too."""
    lines = [r"% Needs \usepackage{booktabs}.", *(f"% Note: {_latex(note)}" for note in notes)]
    for table in tables:
        split = table.text_columns
        lines += [
            "",
            r"\begin{table}[htbp]",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}\setlength{\belowcaptionskip}{4pt}",
            rf"\caption{{{_latex(f'{table.title}. {table.caption}')}}}",
            r"\makebox[\linewidth]{%",  # a wide table spreads into both margins
            rf"\begin{{tabular}}{{{'l' * split}{'r' * (len(table.header) - split)}}}",
            r"\toprule",
            " & ".join(map(_latex, table.header)) + r" \\",
        ]
        for group in table.groups:
            lines.append(r"\midrule")
            for row in group:
                cells = [*map(_latex, row[:split]), *map(_latex_number, row[split:])]
                # \midrule would read a leading parenthesis or bracket as its option.
                lines.append("{}" * (not row[0][:1].isalnum()) + " & ".join(cells) + r" \\")
        lines += [r"\bottomrule", r"\end{tabular}}", r"\end{table}"]
    for note in printed:
        lines += ["", rf"{{\footnotesize\raggedright\noindent{{}}{_latex(note)}\par}}"]
    return "\n".join(lines) + "\n"
