"""A flag that takes one value."""

import argparse
from typing import Any


class Once(argparse.Action):
    """Refuses a second value, where argparse would drop the first. Serves one parse."""

    _given: tuple[Any, ...] = ()

    def __call__(self, parser: argparse.ArgumentParser, options: Any, value: Any, flag: str | None = None) -> None:
        if self._given not in ((), (value,)):
            parser.error(f"{flag} takes one value, and was given {self._given[0]} and {value}. Keep one")
        self._given = (value,)
        setattr(options, self.dest, value)
