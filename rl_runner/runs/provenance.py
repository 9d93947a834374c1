"""What run.json records about the software and the machine."""

import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from rl_runner.ground.machine import output_of
from rl_runner.speed.native import libraries

_PACKAGES = ("rlrun", "torch", "numpy", "gymnasium", "mujoco", "gymnasium-robotics", "hydra-core")


def describe_platform(device: torch.device, config: dict[str, Any]) -> dict[str, Any]:
    """All that must stay the same for a resumed run to match an unbroken one bit for bit."""
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    hardware = {
        "cpu": _cpu_name(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "kernels": next(iter(libraries()), None),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
    }
    settings = config["device"]
    return {
        "threads": settings["threads"],
        "fast": settings["fast"],
        "versions": versions,
        "hardware": hardware,
    }


def _cpu_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def git_commit() -> str | None:
    """Of the repository that the command was run in."""
    return output_of("git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*")
