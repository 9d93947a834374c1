"""Refuses demonstrations that would not fit in memory, before any of them is read."""

from __future__ import annotations

from rl_runner.errors import BadInput, format_bytes
from rl_runner.machine import free_memory

# Beside a number as stored come its float32 copies: as an observation, as a next one, and one in passing.
_COPIES_BYTES = 12


def require_memory(numbers: int, stored_bytes: int) -> None:
    needed, free = stored_bytes + numbers * _COPIES_BYTES, free_memory()
    if needed > free:
        raise BadInput(
            f"Loading it takes about {format_bytes(needed)} of memory, and {format_bytes(free)} is free. "
            "Use a file with fewer episodes, or a larger machine."
        )
