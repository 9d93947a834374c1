"""A file that a live run keeps rewriting, so that any machine sharing the folder can tell it is alive."""

import json
import math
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
_GLANCE_BEATS = 4
_DAY_SECONDS = 86_400

# Each file's last beat from another machine, when this process first saw it, and whether it had seen another before.
_seen: dict[Path, tuple[dict[str, Any], float, bool]] = {}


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


def is_alive(process: dict[str, Any]) -> bool:
    """Takes what `this_process` gave on this machine."""
    with suppress(psutil.Error):
        found = psutil.Process(process["pid"])
        return bool(found.status() != psutil.STATUS_ZOMBIE and abs(_birth(found) - process["born"]) < 2)
    return False


def read_beat(path: Path) -> dict[str, Any] | None:
    try:
        beat = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return beat if isinstance(beat, dict) and {"machine", "pid", "born", "time"} <= beat.keys() else None


def is_local(beat: dict[str, Any]) -> bool:
    return bool(beat["machine"] == _machine())


def foreign_beat(path: Path) -> dict[str, Any] | None:
    beat = read_beat(path)
    return None if beat is None or is_local(beat) else beat


def look(path: Path) -> tuple[float, bool]:
    """For how long another machine's beat has been seen to stand still, and whether it was seen to move before that.

    Looking at many files first lets one wait serve them all.
    """
    if (beat := foreign_beat(path)) is None:
        _seen.pop(path, None)
        return math.inf, False
    if path not in _seen or _seen[path][0] != beat:
        _seen[path] = beat, time.monotonic(), path in _seen
    return time.monotonic() - _seen[path][1], _seen[path][2]


def _moves_within(path: Path, seconds: float) -> bool:
    """Counted from when this beat was first seen."""
    while True:
        still, moved = look(path)
        if moved or still >= seconds:
            return moved and still < STALE_SECONDS
        time.sleep(BEAT_SECONDS / 4)


def is_held(path: Path) -> bool:
    """Whether a run must not be entered. No clock can clear another machine's beat: only watching it stand still."""
    if beat := foreign_beat(path):
        _seen.pop(path, None)
        is_ancient = time.time() - beat["time"] > _DAY_SECONDS
        if _moves_within(path, _GLANCE_BEATS * BEAT_SECONDS if is_ancient else STALE_SECONDS):
            return True
    return foreign_beat(path) is None and is_beating(path)


def is_beating(path: Path) -> bool:
    """For showing a run's state, so it is quick. A beat that seems new counts until it has been seen to stand still."""
    beat = read_beat(path)
    if beat is None:
        return False
    if not is_local(beat):
        seems_new = abs(time.time() - beat["time"]) < STALE_SECONDS and look(path)[0] < STALE_SECONDS
        return seems_new or _moves_within(path, _GLANCE_BEATS * BEAT_SECONDS)
    return is_alive(beat)
