"""Measures the time and peak memory of loading a million Hopper-sized transitions in each layout.

The target, for D4RL-style files and Minari datasets, is under 10 s and twice the size of their arrays. Linux only.

Run: python benchmarks/demo_loading.py [--episodes 1000] [--length 1000] [--dtype float32]
"""

from __future__ import annotations

import argparse
import os
import tempfile
import time
import warnings
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from gymnasium import spaces

from rl_runner.demos.choices import Choices
from rl_runner.demos.load import load_demonstrations
from rl_runner.envs.spaces import Adapter

OBSERVATIONS = spaces.Box(-np.inf, np.inf, (11,), np.float64)
ACTIONS = spaces.Box(-1, 1, (3,), np.float32)


def write_files(folder: Path, episodes: int, length: int, dtype: str, only: str) -> Iterator[tuple[str, Path, int]]:
    """Each layout's name, its file, and the bytes of its arrays."""
    random = np.random.default_rng(0)
    obs = random.normal(size=(episodes, length + 1, 11)).astype(dtype)
    actions = random.normal(size=(episodes, length, 3)).astype(np.float32)
    rewards = random.normal(size=(episodes, length)).astype(dtype)
    last = np.tile(np.arange(length), episodes) == length - 1
    flat = {"observations": obs[:, :-1].reshape(-1, 11), "actions": actions.reshape(-1, 3), "rewards": rewards.ravel()}
    older = flat | {"terminals": np.zeros_like(last), "timeouts": last}
    d4rl = older | {"next_observations": obs[:, 1:].reshape(-1, 11)}
    splits = {"indices": np.arange(1, episodes) * length, "terminal": np.ones(episodes, bool)}
    robomimic = {"obs/flat": obs[:, :-1], "next_obs/flat": obs[:, 1:], "actions": actions, "rewards": rewards}
    d3rlpy = {"observations": obs[:, :-1], "actions": actions, "rewards": rewards, "terminated": last[-episodes:]}
    layouts: dict[str, dict[str, Any]] = {
        "D4RL HDF5": d4rl,
        "D4RL HDF5, no next obs": older,
        "D4RL npz": d4rl,
        "imitation npz": flat | splits | {"observations": obs.reshape(-1, 11)},
        "Baselines GAIL npz": {"obs": obs[:, :-1], "acs": actions, "rews": rewards},
        "robomimic HDF5": {f"data/demo_{n}/{key}": a[n] for key, a in robomimic.items() for n in range(episodes)},
        "d3rlpy HDF5": {f"{key}_{n}": array[n] for key, array in d3rlpy.items() for n in range(episodes)},
    }
    path = folder / "demos.npz"
    for name, arrays in layouts.items():
        if only not in name:
            continue
        if "npz" in name:
            np.savez(path, **arrays)
        else:
            with h5py.File(path, "w") as file:
                file.update(arrays)
        yield name, path, sum(array.nbytes for array in arrays.values())
    if only in "Minari" and find_spec("minari"):
        size = obs.nbytes + actions.nbytes + rewards.nbytes + 2 * last.nbytes
        yield "Minari", write_minari(folder, obs, actions, rewards), size


def write_minari(folder: Path, obs: np.ndarray, actions: np.ndarray, rewards: np.ndarray) -> Path:
    import minari
    from minari.data_collector import EpisodeBuffer

    os.environ["MINARI_DATASETS_PATH"] = str(folder)
    last = np.arange(rewards.shape[1]) == rewards.shape[1] - 1
    flags = {"terminations": np.zeros_like(last), "truncations": last}
    buffers = [
        EpisodeBuffer(observations=seen, actions=done, rewards=earned, **flags)
        for seen, done, earned in zip(obs, actions, rewards, strict=True)
    ]
    with warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers(
            "benchmark-v0", buffers, observation_space=OBSERVATIONS, action_space=ACTIONS
        )
    return folder / "benchmark-v0"


def measure(path: Path, episodes: int, length: int) -> tuple[float, int]:
    """Seconds, and the bytes by which the resident memory rose at its peak. Imports are left out of both."""

    def resident(key: str) -> int:
        return 1024 * int(Path("/proc/self/status").read_text().partition(key)[2].split()[0])

    if path.is_dir():
        import_module("minari")
    adapter = Adapter.from_spaces(OBSERVATIONS, ACTIONS)
    before, start = resident("VmRSS:"), time.perf_counter()
    demos = load_demonstrations(str(path), adapter, length, Choices())
    assert demos.ended.sum() == episodes
    return time.perf_counter() - start, resident("VmHWM:") - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--length", type=int, default=1000)
    parser.add_argument("--dtype", choices=("float32", "float64"), default="float32")
    parser.add_argument("--only", default="", help="part of a layout's name")
    options = parser.parse_args()
    print(f"{options.episodes * options.length:,} transitions, each layout loaded once in a new process")
    with tempfile.TemporaryDirectory() as folder, get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, path, size in write_files(
            Path(folder), options.episodes, options.length, options.dtype, options.only
        ):
            seconds, peak = pool.apply(measure, (path, options.episodes, options.length))
            print(f"{name:<24}{seconds:5.1f} s {size / 1e6:5.0f} MB, peak {peak / size:.2f} times that", flush=True)


if __name__ == "__main__":
    main()
