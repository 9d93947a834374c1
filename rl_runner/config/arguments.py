"""Argument parsing shared by the commands."""

import argparse
import re
from functools import partial
from typing import Any, NoReturn

from rl_runner.errors import BadInput
from rl_runner.rules import COUNT, NUMBER, WHOLE, Rule


class _Once(argparse.Action):
    """Refuses a flag's second value, where argparse would drop the first. Serves one parse."""

    _given: tuple[Any, ...] = ()

    def __call__(self, parser: argparse.ArgumentParser, options: Any, value: Any, flag: str | None = None) -> None:
        if flag and self._given not in ((), (value,)):
            parser.error(f"{flag} takes one value, and was given {self._given[0]} and {value}. Keep one")
        self._given = (value,)
        setattr(options, self.dest, value)


class Parser(argparse.ArgumentParser):
    """Reports mistakes as bad input, and accepts no abbreviations, which a new flag could break."""

    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(prog=f"rlrun {command}", description=description, allow_abbrev=False)
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        message = re.sub(r"(\d{40})\d+", r"\1...", message)
        raise BadInput(f"{message}. See {self.prog} --help.")

    def add_env_overrides(self) -> None:
        about = "such as env.max_episode_steps=500"
        self.add_argument("overrides", nargs="*", default=[], metavar="env.key=value", help=about)

    def checked_env_keys(self, overrides: list[str]) -> list[str]:
        keys = []
        for override in overrides:
            key, equals, _ = override.lstrip("+").partition("=")
            if not equals or key.partition(".")[0] != "env":
                self.error(f"'{override}' is not a setting of the form env.key=value")
            if (key := "env.id" if key == "env" else key) in keys:
                self.error(f"{key} is given twice. Keep one")
            keys.append(key)
        return keys


def _number(rule: Rule, text: str) -> Any:
    """Reads `1e6` and `1_000_000` alike."""
    try:
        return rule.read(int(text) if text.isdigit() else text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected {rule.expected}, got '{text}'") from None


# Types for argparse.
finite_number = partial(_number, NUMBER)
whole_number = partial(_number, Rule(f"{WHOLE.expected}, below 2^63", WHOLE.read))
positive_number = partial(_number, Rule(f"{COUNT.expected}, below 2^63", COUNT.read))
