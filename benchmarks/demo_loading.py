"""Times the loading of a million Hopper-sized transitions in each layout. The target is a few seconds.

Run: python benchmarks/demo_loading.py [--episodes 1000] [--length 1000]
"""

from __future__ import annotations

import argparse
import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from gymnasium import spaces

from rl_runner.demos.load import load_demonstrations
from rl_runner.envs.spaces import Adapter

OBSERVATIONS = spaces.Box(-np.inf, np.inf, (11,), np.float64)
ACTIONS = spaces.Box(-1, 1, (3,), np.float32)


def write_files(folder: Path, episodes: int, length: int) -> Iterator[tuple[str, Path]]:
    random = np.random.default_rng(0)
    obs = random.normal(size=(episodes, length + 1, 11))
    actions = random.normal(size=(episodes, length, 3)).astype(np.float32)
    rewards = random.normal(size=(episodes, length))
    step = np.tile(np.arange(length), episodes)
    flat = {"observations": obs[:, :-1].reshape(-1, 11), "actions": actions.reshape(-1, 3)}
    flat["rewards"] = rewards.ravel()
    d4rl = flat | {"next_observations": obs[:, 1:].reshape(-1, 11), "terminals": step == length - 1}
    splits = {"indices": np.arange(1, episodes) * length, "terminal": np.ones(episodes, bool)}
    path = folder / "demos"

    npz_layouts: list[tuple[str, Any, dict[str, Any]]] = [
        ("D4RL npz", np.savez, d4rl),
        ("D4RL npz, compressed", np.savez_compressed, d4rl),
        ("Stable-Baselines npz", np.savez, flat | {"episode_starts": step == 0}),
        ("imitation npz", np.savez, flat | splits | {"observations": obs.reshape(-1, 11)}),
        ("Baselines GAIL npz", np.savez, {"obs": obs[:, :-1], "acs": actions, "rews": rewards}),
    ]
    for name, save, arrays in npz_layouts:
        with path.open("wb") as file:
            save(file, **arrays)
        yield name, path

    gail = {"obs_B_T_Do": obs[:, :-1], "a_B_T_Da": actions, "r_B_T": rewards, "len_B": [length] * episodes}
    for name, arrays in (("D4RL HDF5", d4rl), ("GAIL HDF5", gail)):
        with h5py.File(path, "w") as file:
            file.update(arrays)
        yield name, path

    if find_spec("minari"):
        yield "Minari", write_minari(folder, obs, actions, rewards)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--length", type=int, default=1000)
    options = parser.parse_args()
    adapter = Adapter.from_spaces(OBSERVATIONS, ACTIONS)
    print(f"{options.episodes * options.length:,} transitions, median of three loads")
    with tempfile.TemporaryDirectory() as folder:
        for name, path in write_files(Path(folder), options.episodes, options.length):
            seconds = []
            for _ in range(3):
                start = time.perf_counter()
                demos = load_demonstrations(str(path), adapter, options.length)
                seconds.append(time.perf_counter() - start)
                assert demos.ended.sum() == options.episodes
            print(f"{name:<24}{statistics.median(seconds):5.1f} s", flush=True)


if __name__ == "__main__":
    main()
