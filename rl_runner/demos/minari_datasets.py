"""Finds and reads Minari datasets on this machine. Nothing is ever downloaded."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from types import ModuleType

import numpy as np
from gymnasium import spaces

from rl_runner.demos.archive import TRUST_ADVICE, refusing_damage
from rl_runner.demos.memory import require_memory
from rl_runner.demos.recording import (
    Recording,
    concatenate_parts,
    counted,
    last_rows,
    pair_observations,
    require_rows,
    split_parts,
)
from rl_runner.errors import BadInput, import_extra

_METADATA = "metadata.json"


def is_dataset_id(text: str) -> bool:
    return re.fullmatch(r"\w[\w/-]*-v\d+", text) is not None


def folder_of_id(dataset_id: str) -> Path:
    folder = _import("minari.storage.datasets_root_dir").get_dataset_path(dataset_id)
    if not folder.is_dir():
        raise BadInput(
            f"There is no such file, and no Minari dataset at {folder}. "
            f"Check the name, or fetch it with: minari download {dataset_id}"
        )
    return Path(folder)


def data_folder(path: Path) -> Path | None:
    """The folder with a dataset's data, given that folder, the one above it or the HDF5 file inside it."""
    candidates = [path.parent] if path.is_file() and path.name == "main_data.hdf5" else [path / "data", path]
    return next((folder for folder in candidates if (folder / _METADATA).is_file()), None)


def hash_dataset(folder: Path) -> str:
    """Leaves out the metadata, where a dataset's name and description are, and files such as .DS_Store."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.suffix in (".hdf5", ".arrow", ".parquet"):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def read_dataset(folder: Path, episodes: int | None, allow_pickle: bool) -> tuple[Recording, int]:
    """The first episodes, and how many the dataset has in all."""
    minari = _import("minari")
    with refusing_damage("Minari"):
        metadata = minari.dataset.minari_storage.MinariStorage.read_raw_metadata(folder)
        if metadata["minari_version"] not in minari.supported_dataset_versions:
            raise BadInput(
                f"It was made by Minari {metadata['minari_version']}, and Minari {minari.__version__} cannot "
                "read it. Upgrade Minari, or fetch a current version of the dataset."
            )
        if not allow_pickle and not {"observation_space", "action_space"} <= metadata.keys():
            raise BadInput(
                "The dataset does not store its spaces, so Minari would build the environment that it names, "
                f"which can run any code. {TRUST_ADVICE}"
            )
        dataset = minari.MinariDataset(folder)
        total = int(dataset.total_episodes)
        if not total:
            raise BadInput("The dataset is empty: it holds no steps. Record at least one episode.")
        indices = range(min(total, episodes or total))
        steps = dataset.total_steps
        if len(indices) < total:
            steps = sum(int(info["total_steps"]) for info in dataset.storage.get_episode_metadata(indices))
        numbers = steps * (spaces.flatdim(dataset.observation_space) + spaces.flatdim(dataset.action_space))
        # Up to 8 bytes a number, held by episode and again end to end.
        require_memory(numbers, numbers * 16)
        stored = list(dataset.iterate_episodes(indices))
        lengths = np.array([len(episode.rewards) for episode in stored])
        observations = concatenate_parts([split_parts(episode.observations) for episode in stored])
        actions = concatenate_parts([split_parts(episode.actions) for episode in stored])
        if set(actions) != {""}:
            raise BadInput(f"Its actions are {dataset.action_space}. Use a task with Box or Discrete actions.")
        require_rows("observations", observations, len(actions[""]) + len(lengths))
        observations, next_observations = pair_observations(observations, lengths)
        rewards, terminals, timeouts = (
            np.concatenate([getattr(episode, name) for episode in stored]).reshape(len(actions[""]))
            for name in ("rewards", "terminations", "truncations")
        )
    ends = last_rows(lengths)
    # Datasets of continuing tasks flag each success, though the episode goes on.
    early = np.count_nonzero(np.logical_or(terminals, timeouts) & ~ends)
    recording = Recording(
        "Minari",
        observations,
        actions[""],
        rewards,
        next_observations,
        terminals=terminals.astype(bool) & ends,
        timeouts=timeouts.astype(bool) & ends,
        ends=ends,
        whole_episodes=True,
        gymnasium_flags=True,
        repairs=(f"ignored {counted(early, 'end flag')} inside episodes",) if early else (),
    )
    return recording, total


def _import(module: str) -> ModuleType:
    return import_extra(module, "Reading a Minari dataset", "minari")
