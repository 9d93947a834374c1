"""What a config value may be. A part names a rule for each of its options in `option_rules`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Rule:
    expected: str  # completes "algo.key must be ..."
    read: Callable[[Any], Any]  # returns the value in its proper type, or raises ValueError


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def number(expected: str, allowed: Callable[[float], bool], whole: bool = False) -> Rule:
    def read(value: Any) -> float:
        _require(isinstance(value, int | float | str) and not isinstance(value, bool))
        found = value if isinstance(value, int) else float(value)
        _require(abs(found) < 2**63 and math.isfinite(found) and allowed(found))
        _require(not whole or found == int(found))
        return int(found) if whole else float(found)

    return Rule(expected, read)


def up_to(most: int, least: int = 1) -> Rule:
    return number(f"a whole number from {least} to {most}", lambda x: least <= x <= most, whole=True)


def one_of(*options: str) -> Rule:
    def read(value: Any) -> str:
        return options[[option.lower() for option in options].index(str(value).lower())]

    return Rule(f"one of {', '.join(options)}", read)


def that(expected: str, allowed: Callable[[Any], object]) -> Rule:
    def read(value: Any) -> Any:
        _require(allowed(value))
        return value

    return Rule(expected, read)


def optional(rule: Rule) -> Rule:
    return Rule(f"{rule.expected}, or null", lambda value: None if value is None else rule.read(value))


def list_of(expected: str, rule: Rule, allowed: Callable[[list[Any]], object] = lambda items: True) -> Rule:
    def read(value: Any) -> list[Any]:
        _require(isinstance(value, list))
        items = [rule.read(item) for item in value]
        _require(allowed(items))
        return items

    return Rule(expected, read)


def each(rule: Rule, keys: str) -> dict[str, Rule]:
    """One rule for several keys, which spaces separate."""
    return dict.fromkeys(keys.split(), rule)


NUMBER = number("a number", lambda x: True)
POSITIVE = number("a number above 0", lambda x: x > 0)
NOT_NEGATIVE = number("a number of at least 0", lambda x: x >= 0)
SHARE = number("a number from 0 to 1", lambda x: 0 <= x <= 1)
FACTOR = number("a number above 0 and at most 1", lambda x: 0 < x <= 1)
COUNT = number("a whole number of at least 1", lambda x: x >= 1, whole=True)
WHOLE = number("a whole number of at least 0", lambda x: x >= 0, whole=True)
SWITCH = that("true or false", lambda x: isinstance(x, bool))
TEXT = that("text", lambda x: isinstance(x, str) and x and "\0" not in x)
MOST_LAYERS = 100
WIDTHS = list_of(
    f"a list of 1 to {MOST_LAYERS} layer widths, such as [256,256]", COUNT, lambda x: 0 < len(x) <= MOST_LAYERS
)
RANGE = list_of("[smallest,largest]", NUMBER, lambda x: len(x) == 2 and x[0] <= x[1])
SEVERAL = number("a whole number of at least 2", lambda x: x >= 2, whole=True)
SIZE = up_to(10_000)
BELOW_ONE = number("a number from 0 to below 1", lambda x: 0 <= x < 1)
BETAS = list_of("two numbers from 0 to below 1, such as [0.9,0.999]", BELOW_ONE, lambda x: len(x) == 2)
ACTIVATION = one_of("relu", "elu", "tanh", "silu", "gelu", "mish")
