"""A file that a live run keeps rewriting, so that any machine sharing the folder can tell it is alive."""

from __future__ import annotations

import json
import os
import socket
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil

BEAT_SECONDS = 1.0
# Generous, because network file systems show another machine's writes late.
STALE_SECONDS = 60.0


@cache
def _machine() -> str:
    """Equal for two processes only if they see the same process ids; containers may share a host name."""
    namespace = ""
    with suppress(OSError):
        namespace = str(Path("/proc/self/ns/pid").readlink())
    return f"{socket.gethostname()} {namespace}".strip()


def _birth(process: psutil.Process) -> float:
    """Tells a process from a later one with its id. Counted from boot, so setting the clock changes nothing."""
    return float(process.create_time() - psutil.boot_time())


def this_process() -> dict[str, Any]:
    return {"machine": _machine(), "pid": os.getpid(), "born": _birth(psutil.Process())}


def read_beat(path: Path) -> dict[str, Any] | None:
    try:
        beat = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return beat if isinstance(beat, dict) and {"machine", "pid", "born", "time"} <= beat.keys() else None


def is_local(beat: dict[str, Any]) -> bool:
    return bool(beat["machine"] == _machine())


def is_beating(path: Path) -> bool:
    beat = read_beat(path)
    if beat is None:
        return False
    if not is_local(beat):
        return bool(time.time() - beat["time"] < STALE_SECONDS)
    try:
        process = psutil.Process(beat["pid"])
        return bool(process.status() != psutil.STATUS_ZOMBIE and abs(_birth(process) - beat["born"]) < 2)
    except psutil.Error:
        return False
