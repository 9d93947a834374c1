"""Finds and reads Minari datasets on this machine. Nothing is ever downloaded."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rl_runner.demos.archive import TRUST_ADVICE, open_hdf5, plain_key, read_hdf5, refusing_damage, require_fit
from rl_runner.demos.choices import Choices
from rl_runner.demos.layouts import read_episodes
from rl_runner.demos.recording import Parts, Recording, split_parts
from rl_runner.errors import BadInput, import_extra

METADATA, _HDF5 = "metadata.json", "main_data.hdf5"
_COLUMNS = ("observations", "actions", "rewards", "terminations", "truncations")
_import = partial(import_extra, purpose="Reading a Minari dataset", extra="minari")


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
    candidates = [path.parent] if path.is_file() and path.name == _HDF5 else [path / "data", path]
    return next((folder for folder in candidates if (folder / METADATA).is_file()), None)


def read_dataset(folder: Path, choices: Choices, mask_names: tuple[str, ...]) -> Recording:
    """Only the episodes that are asked for."""
    minari = _import("minari")
    with refusing_damage("Minari"):
        metadata = minari.dataset.minari_storage.MinariStorage.read_raw_metadata(folder)
        if metadata["minari_version"] not in minari.supported_dataset_versions:
            raise BadInput(
                f"It was made by Minari {metadata['minari_version']}, and Minari {minari.__version__} cannot "
                "read it. Upgrade Minari, or fetch a current version of the dataset."
            )
        if not choices.allow_pickle and not {"observation_space", "action_space"} <= metadata.keys():
            raise BadInput(
                "The dataset does not store its spaces, so Minari would build the environment that it names, "
                f"which can run any code. {TRUST_ADVICE}"
            )
        dataset = minari.MinariDataset(folder)
        total = int(dataset.total_episodes)
        if not total:
            raise BadInput("The dataset is empty: it holds no steps. Record at least one episode.")
        indices = range(min(total, choices.episodes or total))
        steps = dataset.total_steps
        if len(indices) < total:
            steps = sum(int(info["total_steps"]) for info in dataset.storage.get_episode_metadata(indices))
        numbers = steps * (spaces.flatdim(dataset.observation_space) + spaces.flatdim(dataset.action_space))
        require_fit(numbers, numbers * 8)
        recording = read_episodes("Minari", enumerate(_episodes(dataset, folder, indices, mask_names)), mask_names)
    recording.flags, recording.total_episodes = "gymnasium", total
    if isinstance(space := dataset.action_space, spaces.Box):
        recording.action_bounds = space.low.ravel(), space.high.ravel()
    return recording


def _episodes(dataset: Any, folder: Path, indices: range, mask_names: tuple[str, ...]) -> Iterator[Parts]:
    """Plain HDF5 is read directly: Minari also decodes the infos, and takes milliseconds an episode."""

    def through_minari(chosen: range) -> Iterator[Parts]:
        for episode in dataset.iterate_episodes(chosen):
            # Without the reset's info, the first step has no mask.
            masks = {name: (episode.infos or {}).get(name, ()) for name in mask_names}
            masks = {name: rows for name, rows in masks.items() if len(rows) == len(episode.rewards) + 1}
            yield split_parts({name: getattr(episode, name) for name in _COLUMNS} | {"infos": masks})

    first = next(through_minari(indices[:1]))
    if not (folder / _HDF5).is_file() or any(rows.dtype == np.uint8 and rows.ndim > 2 for rows in first.values()):
        yield from through_minari(indices)  # images may be stored as JPEG
        return
    with open_hdf5(folder / _HDF5) as file:
        stored: list[str] = []
        file["episode_0"].visit(stored.append)
        names = {plain_key(name): name for name in stored if plain_key(name) in first}
        for index in indices:
            episode = file[f"episode_{index}"]
            yield {path: read_hdf5(episode, name) for path, name in names.items()}
