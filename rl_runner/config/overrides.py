"""Command-line overrides, in Hydra's grammar, except that names and paths are taken as typed."""

import itertools
import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob
from hydra.core.override_parser.types import Override as HydraOverride
from hydra.errors import HydraException

from rl_runner.config.layers import COMMAND_LINE, Layer
from rl_runner.config.library import TEXT_KEYS, refuse_dotted_count
from rl_runner.config.tree import unflatten
from rl_runner.config.yaml_files import LONG_NUMBER, MOST_DIGITS, MOST_LEVELS, MOST_VALUES, comma_problem
from rl_runner.errors import BadInput

MOST_JOBS = 10_000
_TEXT_KEYS = (*TEXT_KEYS, "env")
_TEXT_CHOICE = re.compile(r"""'[^']*'|"[^"]*"|(?:\$\{[^}]*\}|[^,])+""")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_CALL = re.compile(r"(choice|range|glob|sort|shuffle)\(.*\)")


@dataclass(frozen=True)
class Override:
    key: str
    value: Any
    delete: bool = False

    def layer(self) -> Layer:
        values = {} if self.delete else unflatten({self.key: self.value})
        return Layer(COMMAND_LINE, values, packaged=False, removes=self.key if self.delete else None)


def _split(argument: str) -> tuple[str, str, str]:
    """The `+` or `~` prefix, the key and the value's text."""
    match = re.fullmatch(r"(\+{0,2}|~)([^=\s+~][^=\s]*)(?:=(.*))?", argument, re.DOTALL)
    if not match or (match[3] is None and match[1] != "~"):
        raise BadInput(f"Expected key=value, with no spaces around the =, but got '{argument}'. See rlrun --help.")
    if match[2].count(".") >= MOST_LEVELS:
        raise BadInput(f"{match[2][:40]}... nests more than {MOST_LEVELS} levels deep, which is the limit.")
    if LONG_NUMBER.search(_QUOTED.sub("", argument)):
        raise BadInput(f"{match[2][:40]} has a number of more than {MOST_DIGITS} digits, which is the limit.")
    return match[1], match[2], match[3] or ""


def key_of(argument: str) -> str:
    return _split(argument)[1]


def is_for_hydra(argument: str) -> bool:
    return key_of(argument).startswith(("hydra.", "hydra/"))


def _refuse_misleading(argument: str, most_values: int) -> None:
    key, _, text = _QUOTED.sub("", argument).partition("=")
    if text.count(",") >= most_values:
        raise BadInput(f"{key} has more than {most_values:,} values, which is the limit.")
    if max(itertools.accumulate((char in "[{(") - (char in "]})") for char in text), default=0) > MOST_LEVELS:
        raise BadInput(f"{key} nests more than {MOST_LEVELS} levels deep, which is the limit.")
    if problem := comma_problem(text, spaced=", " in text):
        raise BadInput(f"In '{argument}', {problem}.")
    refuse_dotted_count(key.lstrip("+"), text)


def _numbers(argument: str) -> list[Any] | None:
    """A list of numbers is JSON too, and Hydra's parser takes seconds over a long one."""
    if re.fullmatch(r"\[[][\d,. eE+-]*\]", text := _split(argument)[2]):
        _refuse_misleading(argument, MOST_VALUES)
        with suppress(ValueError):
            return list(json.loads(text))
    return None


@cache
def parse_with_hydra(argument: str) -> HydraOverride:
    _refuse_misleading(argument, MOST_JOBS)
    try:
        return OverridesParser.create().parse_overrides([argument])[0]
    except HydraException as error:
        raise BadInput(
            f"Cannot read '{argument}': {str(error).splitlines()[0]}. Write lists as key=[1,2], "
            "and put text with special characters in quotes: \"key='some text'\"."
        ) from error


def parse(argument: str) -> Override:
    prefix, key, text = _split(argument)
    if prefix == "~":
        return Override(key, None, delete=True)
    several = BadInput(f"'{argument}' gives several values. Add -m to sweep over them, or write a list as [1,2].")
    if key in _TEXT_KEYS:
        if _CALL.fullmatch(text) or (key == "env" and "," in text):
            raise several
        quoted = len(text) >= 2 and text[0] == text[-1] and text[0] in "'\""
        return Override(key, None if text == "null" else text[1:-1] if quoted else text)
    if numbers := _numbers(argument):
        return Override(key, numbers)
    if parse_with_hydra(argument).is_sweep_override():
        raise several
    return Override(key, parse_with_hydra(argument).value())


def _choices(argument: str) -> list[str]:
    prefix, key, text = _split(argument)
    if prefix == "~":
        return [argument]
    if key in _TEXT_KEYS and not _CALL.fullmatch(text):
        return [f"{prefix}{key}={choice}" for choice in _TEXT_CHOICE.findall(text) or [""]]
    if _numbers(argument) or not (override := parse_with_hydra(argument)).is_sweep_override():
        return [argument]
    sweep: Any = override.value()
    if isinstance(sweep, Glob):
        raise BadInput(f"'{argument}': glob works only on a group such as algo, on the command line. List the values.")
    if not (override.is_choice_sweep() or override.is_range_sweep()):
        raise BadInput(f"'{argument}' is not a list of values. Search a range with hydra/sweeper=optuna.")
    if override.is_range_sweep():
        if not sweep.step:
            raise BadInput(f"'{argument}' has a step of 0, so it never ends.")
        refuse_too_many((sweep.stop - sweep.start) / sweep.step, argument)
    return [f"{prefix}{key}={choice}" for choice in override.sweep_string_iterator()]


def refuse_too_many(jobs: float, cause: str) -> None:
    if not jobs <= MOST_JOBS:
        raise BadInput(
            f"{cause} makes {jobs:,.0f} jobs, and the limit is {MOST_JOBS:,}. "
            "Split the sweep into several commands, or give fewer values."
        )


def expand(arguments: list[str]) -> list[list[str]]:
    """Every combination of a grid sweep, each as the overrides of one job."""
    choices = [_choices(argument) for argument in arguments]
    for argument, values in zip(arguments, choices, strict=True):
        if not values:
            raise BadInput(f"'{argument}' gives no values to sweep over.")
    sizes = " x ".join(f"{len(values):,} of {key_of(values[0])}" for values in choices if len(values) > 1)
    refuse_too_many(math.prod(float(len(values)) for values in choices), f"This sweep ({sizes})")
    return [list(job) for job in itertools.product(*choices)]
