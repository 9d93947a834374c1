"""YAML as people type it, and as rlrun saves it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from rl_runner.config.tree import Config
from rl_runner.errors import BadInput
from rl_runner.ground.files import read_text

MOST_LEVELS = 32
MOST_VALUES, MOST_ALIASED_VALUES = 100_000, 10_000
MOST_DIGITS = 300  # within a float's range
LONG_NUMBER = re.compile(rf"(?:\d[_:]*){{{MOST_DIGITS + 1}}}|0x\w{{{MOST_DIGITS + 1}}}")
_TAG = "tag:yaml.org,2002:"
_BEFORE_A_VALUE = re.compile(r"^[- \xa0]*(?:[\w/ ]+:[ \xa0]+)?", re.MULTILINE)
_HINTS = {
    r"^ *\t": " Indent with spaces, not tabs.",
    r"^```": " Remove the ``` lines.",
    r"[\[{]{99}": f" Nest no more than {MOST_LEVELS} levels deep.",
}
# YAML that is cut short is often still YAML, so a saved config says where it ends.
_OPENING, _CLOSING = "# Saved by rlrun, down to the line '# end'.\n", "\n# end"
# It also notes the algorithm's options that lead or follow, since plain values do not show which was edited.
_AS_SAVED, _LINKED = "\n# As saved: ", ("lr", "lr_decay", "max_grad_norm", "hidden", "warmup_steps", "learning_starts")
_Standard: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Standard):
    """Reads `1e-3` as a number, and `007` and dates as text."""

    def whole_number(self, node: yaml.ScalarNode) -> Any:
        return node.value if re.fullmatch(r"0\d+|.*:.*", node.value) else self.construct_yaml_int(node)


class _Dumper(yaml.SafeDumper):
    """Quotes the text that `_Loader` would read as a number."""


for _owner in (_Loader, _Dumper):
    _owner.add_implicit_resolver(
        f"{_TAG}float", re.compile(r"^[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
    )
_Loader.add_constructor(f"{_TAG}int", _Loader.whole_number)
_Loader.add_constructor(f"{_TAG}timestamp", _Loader.construct_scalar)


@dataclass
class Document:
    content: Config
    typed: list[tuple[str, str]] = field(default_factory=list)  # each unquoted value's dotted key and spelling
    package: str | None = None  # from Hydra's `# @package` line


def dump(*documents: Config) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def dump_saved(config: Config) -> str:
    linked = {f"algo.{key}": value for key, value in config["algo"].items() if str(key).endswith(_LINKED)}
    return f"{_OPENING}{dump(config).rstrip()}{_AS_SAVED}{json.dumps(linked, default=str)}{_CLOSING}\n"


def as_saved(file: Path) -> Config:
    """What `dump_saved` noted, if the file has that line."""
    with suppress(BadInput, TypeError, ValueError):
        return dict(json.loads(read_text(file).partition(_AS_SAVED)[2].partition("\n")[0]))
    return {}


def read_standard(file: Path) -> tuple[Config, bool]:
    """What a program wrote, and whether it marks its own end. In standard YAML `1e3` is text."""
    text = read_text(file)
    return _parse(text, file, by_hand=False).content, text.startswith(_OPENING.rstrip())


def read_document(file: Path) -> Document:
    # Text pasted from a web page has no-break spaces where YAML needs plain ones.
    text = _BEFORE_A_VALUE.sub(lambda match: match[0].replace("\xa0", " "), read_text(file))
    return _parse(text, file, by_hand=True)


def _parse(text: str, file: Path, by_hand: bool) -> Document:
    if text.startswith(_OPENING.rstrip()) and _CLOSING not in text:
        raise BadInput(f"{file} is cut short: its last line, '# end', is missing.")
    try:
        _check_size(text, by_hand)
        loader = (_Loader if by_hand else _Standard)(text)
        root = loader.get_single_node()
        typed = list(_typed_values(root, "", set())) if by_hand else []
        content = root and loader.construct_document(root)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        hints = "".join(hint for pattern, hint in _HINTS.items() if re.search(pattern, text, re.MULTILINE))
        raise BadInput(f"Broken YAML in {file}{where}: {getattr(error, 'problem', error)}.{hints}") from error
    if content is not None and not isinstance(content, dict):
        raise BadInput(f"{file} must hold `key: value` lines, with a space after each colon.")
    header = re.search(r"^[ \t]*#\s*@package\s+(\S+)", text, re.MULTILINE)
    return Document(content or {}, typed, header[1] if header else None)


def _problem(at: Any, text: str) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=at.start_mark)


def _too_deep(at: Any) -> yaml.YAMLError:
    return _problem(at, f"it nests more than {MOST_LEVELS} levels deep, which is the limit. Flatten it")


def _check_size(text: str, by_hand: bool) -> None:
    """Before anything is built: deep nesting overflows the stack, and aliases of aliases multiply."""
    opened: list[list[Any]] = [[None, 0, 0]]  # for each unfinished list or mapping: anchor, values, levels
    anchored: dict[str | None, tuple[int, int]] = {}
    aliased = written = 0
    for event in yaml.parse(text, _Standard):
        anchor, values, levels = getattr(event, "anchor", None), 1, 0
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append([anchor, 1, 1])
            anchor, values = None, 0
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values, levels = opened.pop()
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == entry[0] for entry in opened):
                raise _problem(event, f"*{anchor} lies inside what it stands for. Write the value out")
            values, levels = anchored.get(anchor, (1, 0))
            if (aliased := aliased + values) > MOST_ALIASED_VALUES:
                raise _problem(event, f"its aliases repeat more than the limit of {MOST_ALIASED_VALUES:,} values")
        elif by_hand and isinstance(event, yaml.ScalarEvent):  # a saved config opens whatever it holds
            if (written := written + 1) > MOST_VALUES:
                raise _problem(event, f"it holds more than the limit of {MOST_VALUES:,} values")
            if not event.style and LONG_NUMBER.search(event.value):
                raise _problem(event, f"a number has more than the limit of {MOST_DIGITS} digits. Put text in quotes")
        if len(opened) - 1 + levels > MOST_LEVELS:
            raise _too_deep(event)
        anchored[anchor] = values, levels
        opened[-1][1:] = opened[-1][1] + values, max(opened[-1][2], levels + 1)


def _typed_values(node: Any, path: str, seen: set[str]) -> Iterator[tuple[str, str]]:
    """Also refuses a key that is set twice, however it is spelled, and makes the keys `on` and `no` text."""
    if isinstance(node, yaml.ScalarNode) and not node.style:
        yield path, node.value
    elif isinstance(node, yaml.SequenceNode):
        _check_commas(node.value)
        for item in node.value:
            yield from _typed_values(item, path, set())
    elif isinstance(node, yaml.MappingNode):
        _check_commas([item for pair in node.value for item in pair])
        here = set()
        for key, value in sorted(node.value, key=lambda pair: pair[0].tag != f"{_TAG}merge"):
            if not isinstance(key, yaml.ScalarNode):
                raise _problem(key, "a key must be a plain name")
            if key.tag == f"{_TAG}bool" and key.value.lower() not in ("true", "false"):
                key.tag = f"{_TAG}str"
            merges = key.tag == f"{_TAG}merge"  # what `<<` brings is there to be replaced
            full = path if merges else f"{path}.{key.value}".removeprefix(".")
            if full.count(".") >= MOST_LEVELS:
                raise _too_deep(key)
            is_value = not merges and not isinstance(value, yaml.MappingNode) and value.value != ""
            if key.value in here or (is_value and full in seen):
                raise _problem(key, f"'{full}' is given twice")
            here.add(key.value)
            seen.update([full] * is_value)
            yield from _typed_values(value, full, set() if merges else seen)


def _check_commas(items: list[Any]) -> None:
    """Between brackets a thousands comma makes two items of one number."""
    pairs = [pair for pair in pairwise(items) if all(isinstance(n, yaml.ScalarNode) and not n.style for n in pair)]
    tight = [
        (first, second)
        for first, second in pairs
        if (first.end_mark.line, first.end_mark.column + 1) == (second.start_mark.line, second.start_mark.column)
    ]
    for first, second in tight:
        if problem := comma_problem(f"{first.value},{second.value}", spaced=len(tight) < len(pairs)):
            raise _problem(first, problem)


def comma_problem(text: str, spaced: bool) -> str | None:
    """For `1,024`; and for `1,536` where other commas are `spaced` from what follows."""
    number = r"[1-9]\d{0,2},0\d\d" + r"|[1-9],\d{3}" * spaced
    if found := re.search(rf"(?<![\w.'\"])(?:{number})(?![\w'\"])", text):
        one, two = found[0].replace(",", ""), ", ".join(str(int(half)) for half in found[0].split(","))
        return f"{found[0]} would be read as two numbers. Write {one} for one, or {two} for two"
    return None
