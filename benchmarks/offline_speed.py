"""Updates a second of TD3+BC and IQL against d3rlpy's, in turns on one core, with the same sizes. Needs d3rlpy.

python benchmarks/offline_speed.py D4RL_FILE    # of Hopper
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from statistics import median

import contenders
import d3rlpy
import h5py

_TURNS, _UPDATES = 7, 100


def theirs(name: str, path: str) -> Callable[[], object]:
    with h5py.File(path) as file:
        dataset = d3rlpy.dataset.MDPDataset(
            *(file[key][:] for key in ("observations", "actions", "rewards", "terminals"))
        )
    algorithm = {"td3_bc": d3rlpy.algos.TD3PlusBCConfig, "iql": d3rlpy.algos.IQLConfig}[name](batch_size=256).create(
        "cpu:0"
    )
    algorithm.build_with_dataset(dataset)
    return lambda: [algorithm.update(dataset.sample_transition_batch(256)) for _ in range(_UPDATES)]


def seconds(turn: Callable[[], object]) -> float:
    began = time.process_time()
    turn()
    return time.process_time() - began


def main() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    for name in ("td3_bc", "iql"):
        loop = contenders.rlrun_loop([f"algo={name}", "env=Hopper-v4", f"demos.path={sys.argv[1]}"])
        turns = [lambda loop=loop: contenders.advance_loop(loop, _UPDATES), theirs(name, sys.argv[1])]
        _, *times = ([*map(seconds, turns)] for _ in range(_TURNS + 1))
        ours, other = (_UPDATES / median(column) for column in zip(*times, strict=True))
        print(f"{name}: {ours:.0f} updates a second, d3rlpy {other:.0f}: {median(b / a for a, b in times):.2f}x")


if __name__ == "__main__":
    main()
