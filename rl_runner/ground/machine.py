"""The cores, memory and GPUs that this process may use, within any container's or scheduler's limits."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil


def _memory_limits(name: str) -> Iterator[str]:
    """A control file's content in this process's cgroup and each one above it, under version 1 or 2."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                relative = Path(group.lstrip("/"))
                for folder in (relative, *relative.parents):
                    with suppress(OSError):
                        yield (Path("/sys/fs/cgroup", controllers, folder) / name).read_text().strip()


def total_memory() -> int:
    limits = [*_memory_limits("memory.max"), *_memory_limits("memory.limit_in_bytes")]
    return min([int(psutil.virtual_memory().total), *(int(limit) for limit in limits if limit.isdigit())])


def free_memory() -> int:
    return min(int(psutil.virtual_memory().available), total_memory())


def usable_cores() -> int:
    import loky  # late, since only a sweep needs it

    return int(loky.cpu_count())


def gpu_ids() -> list[str]:
    """Values for CUDA_VISIBLE_DEVICES, found without waiting for torch."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu.strip() for gpu in visible.split(",") if gpu.strip() not in ("", "-1")]
    return (output_of("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader", seconds=20) or "").split()


def output_of(*command: str, seconds: float = 10, env: dict[str, str] | None = None) -> str | None:
    """None if the program is missing, fails or takes longer."""
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(command, env=env, stderr=subprocess.DEVNULL, text=True, timeout=seconds).strip()
    return None
