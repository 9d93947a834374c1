"""Picks the device and sets up the process for speed and repeatable sums."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from rl_runner.errors import BadInput
from rl_runner.speed import native

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def pick_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise BadInput(
            f"device={name}, but torch {torch.__version__} sees {torch.cuda.device_count()} CUDA GPUs. "
            "Use device=cpu, or install a CUDA build of torch on a machine with a GPU."
        )
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise BadInput("device=mps, but this machine has no Apple GPU that torch can use. Use device=cpu.")
    return device


def slow_precision(precision: str, device: torch.device, fast: bool) -> str | None:
    """A warning, where the hardware has no quicker products in that precision."""
    if device.type == "cuda":
        quick = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        quick = device.type == "cpu" and fast and bool(native.library() and native.library().has_quick_bfloat16())
    if precision == "float32" or quick:
        return None
    return (
        f"device.precision={precision} may well be slower here than float32. It pays on AMD's Zen 4 and later "
        "with device.fast=true, and on NVIDIA's Ampere and later. Compare the two on a short run."
    )


def _keep_freed_memory() -> None:
    """By default glibc hands each activation's pages back to the kernel and faults them in again."""
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):
            libc = ctypes.CDLL(None)
            libc.mallopt(_M_MMAP_THRESHOLD, 16 << 20)
            libc.mallopt(_M_TRIM_THRESHOLD, 128 << 20)


@contextmanager
def compute_settings(threads: int) -> Iterator[None]:
    """Fixed thread counts and no denormals, which Adam's moments decay into and CPUs handle slowly."""
    _keep_freed_memory()
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    for kind in (np.float16, np.float32, np.float64):
        np.finfo(kind)  # NumPy 1 measures a type when first asked, and would warn if it found no denormals
    torch.set_flush_denormal(True)
    try:
        # NumPy only acts on single observations, where more threads just spin.
        with (
            threadpool_limits({"libopenblas": 1, "libscipy_openblas": 1}),
            # By default a GPU's convolutions neither repeat nor keep to float32.
            torch.backends.cudnn.flags(torch.backends.cudnn.enabled, deterministic=True, allow_tf32=False),
        ):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
