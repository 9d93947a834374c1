"""Argument parsing shared by the commands."""

import argparse
import re
from typing import NoReturn

from rl_runner.errors import BadInput


class Parser(argparse.ArgumentParser):
    """Reports mistakes as bad input, and accepts no abbreviations, which a new flag could break."""

    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(prog=f"rlrun {command}", description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        message = re.sub(r"(\d{40})\d+", r"\1...", message)
        raise BadInput(f"{message}. See {self.prog} --help.")


def whole_number(text: str, minimum: int = 0) -> int:
    """An argparse type that reads `1e6` and `1_000_000` alike."""
    try:
        value = float(text)
    except ValueError:
        value = float("nan")
    if value >= 2**63:
        raise argparse.ArgumentTypeError(f"expected a whole number below 2^63, got '{text}'")
    if not value.is_integer() or value < minimum:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least {minimum}, got '{text}'")
    return int(text) if text.isdigit() else int(value)


def positive_number(text: str) -> int:
    return whole_number(text, minimum=1)
