"""What a large replay costs: time a step, memory, priorities and checkpoints. Needs 4 GB of memory and of disk.

python benchmarks/replay_costs.py
"""

from __future__ import annotations

import resource
import time
import timeit
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np
import psutil
import torch
from contenders import WARMUP, advance_loop, rlrun_loop

_MILLION = 1_000_000


def loop_with_rows(rows: int, *overrides: str) -> Any:
    """A run past its warm-up, whose replay has been filled with copies of its first rows."""
    loop = rlrun_loop([f"algo.warmup_steps={WARMUP}", f"buffer.capacity={rows}", f"total_steps={rows}", *overrides])
    advance_loop(loop, WARMUP)
    table = loop.agent.buffer._table
    table.reshape(-1, WARMUP, table.shape[1])[1:] = table[:WARMUP].copy()
    loop.agent.buffer.written = rows
    advance_loop(loop, 20)
    return loop


def in_turns(works: list[Callable[[], object]], number: int, turns: int = 9) -> np.ndarray:
    """The median seconds that a call of each takes."""
    return np.median([[timeit.timeit(work, number=number) / number for work in works] for _ in range(turns)], axis=0)


def megabytes() -> float:
    return psutil.Process().memory_info().rss / 1e6


def steps_and_memory() -> None:
    loops = [loop_with_rows(rows) for rows in (10_000, _MILLION)]
    print(f"Replay of a million Hopper steps: {loops[1].agent.buffer._table.nbytes / 1e6:.0f} MB")
    small, large = in_turns([lambda loop=loop: advance_loop(loop, 10) for loop in loops], number=2, turns=21)
    print(f"A TD3 step at a million rows, against ten thousand: {large / small:.2f}x")
    loop = loop_with_rows(10_000, "algo.hidden=[32,32]", "algo.batch_size=32")
    advance_loop(loop, 1000)
    before = megabytes()
    advance_loop(loop, 10_000)
    print(f"Memory over 10,000 steps with replay full: {megabytes() - before:+.1f} MB")


def priorities() -> None:
    q, target = torch.randn(256, 2), torch.randn(256, 1)
    buffers = [loop_with_rows(rows, "buffer=prioritized").agent.buffer for rows in (10_000, _MILLION)]
    works = [lambda b=buffer: (b.sample(256), b.update_priorities(q, target)) for buffer in buffers]
    small, large = in_turns(works, number=200) * 1e3
    print(f"Sampling 256 rows and updating their priorities: {small:.2f} ms at ten thousand, {large:.2f} at a million")


def checkpoints() -> None:
    loop = loop_with_rows(_MILLION, "env=Humanoid-v4")
    buffer, period = loop.agent.buffer, loop.config["checkpoint"]["every_seconds"]
    (step_seconds,), before = in_turns([lambda: advance_loop(loop, 1)], number=10), megabytes()
    loop.save()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"Saving all {buffer._table.nbytes / 1e9:.1f} GB of Humanoid's replay: peak memory {peak / before:.2f}x")
    seconds = []
    for _ in range(5):
        buffer.written += round(period / step_seconds)
        began = time.perf_counter()
        loop.save()
        seconds.append(time.perf_counter() - began)
    print(f"A checkpoint after {period} s of steps: {median(seconds):.2f} s, or {median(seconds) / period:.2%}")


if __name__ == "__main__":
    steps_and_memory()
    priorities()
    checkpoints()
