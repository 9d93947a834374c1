"""Finds and reads Minari datasets on this machine. Nothing is ever downloaded."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import h5py
import numpy as np
from gymnasium import spaces

from rl_runner.demos.archive import TRUST_ADVICE, open_hdf5, read_hdf5, refusing_damage
from rl_runner.demos.choices import Choices
from rl_runner.demos.dataset_env import DatasetEnv
from rl_runner.demos.memory import require_memory
from rl_runner.demos.recording import Parts, Recording, Stack, keep_end_flags_at, last_rows, require_rows, split_parts
from rl_runner.errors import BadInput, import_extra

_METADATA, _HDF5 = "metadata.json", "main_data.hdf5"
_COLUMNS = ("observations", "actions", "rewards", "terminations", "truncations")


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
    candidates = [path.parent] if path.is_file() and path.name == _HDF5 else [path / "data", path]
    return next((folder for folder in candidates if (folder / _METADATA).is_file()), None)


def environment_at(text: str) -> DatasetEnv | None:
    """None too where there is no dataset to read, which loading then explains."""
    try:
        path = Path(os.path.expanduser(text))  # noqa: PTH111
        folder = data_folder(folder_of_id(text) if is_dataset_id(text) and not path.exists() else path)
        with refusing_damage("Minari"):
            return DatasetEnv.of(json.loads((folder / _METADATA).read_bytes())) if folder else None
    except (BadInput, OSError):
        return None


def hash_dataset(folder: Path) -> str:
    """Leaves out the metadata, where a dataset's name and description are, and files such as .DS_Store."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.suffix in (".hdf5", ".arrow", ".parquet"):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def read_dataset(folder: Path, choices: Choices, mask_names: tuple[str, ...]) -> tuple[Recording, int]:
    """The first episodes, and how many the dataset has in all."""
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
        require_memory(numbers, numbers * 8)
        if isinstance(space := dataset.action_space, spaces.Dict | spaces.Tuple | spaces.Text):
            raise BadInput(f"Its actions are {space}. Use a task with Box or Discrete actions.")
        stacks: dict[str, Stack] = defaultdict(Stack)
        lengths = []
        for episode in _episodes(dataset, folder, indices, mask_names):
            lengths.append(len(episode["actions"]))
            for path, rows in episode.items():
                observed = path.startswith(("observations", "infos"))
                require_rows(path, {"": rows}, lengths[-1] + observed)
                stacks[path].add(rows[: lengths[-1]])
                if observed:
                    stacks[f"final_{path}"].add(rows[-1:])
        fields: dict[str, Parts] = defaultdict(dict)
        for path, stack in stacks.items():
            fields[path.partition("/")[0]][path.partition("/")[2]] = stack.array()
        rewards, terminals, timeouts = (fields[name][""].reshape(sum(lengths)) for name in _COLUMNS[2:])
    recording = Recording(
        "Minari",
        fields["observations"],
        fields["actions"][""],
        rewards,
        final_observations=fields["final_observations"],
        terminals=terminals.astype(bool),
        timeouts=timeouts.astype(bool),
        gymnasium_flags=True,
        masks=next(iter(fields["infos"].values()), None),
        final_masks=next(iter(fields["final_infos"].values()), None),
        action_bounds=(space.low.ravel(), space.high.ravel()) if isinstance(space, spaces.Box) else None,
    )
    keep_end_flags_at(last_rows(np.array(lengths)), recording)
    return recording, total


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
        names = {path: _as_stored(file["episode_0"], path) for path in first}
        for index in indices:
            episode = file[f"episode_{index}"]
            yield {path: read_hdf5(episode, name) for path, name in names.items()}


def _as_stored(episode: h5py.Group, path: str) -> str:
    """A tuple's members are called _index_0, _index_1 and so on."""
    name = ""
    for key in path.split("/"):
        name += f"/{key}" if f".{name}/{key}" in episode else f"/_index_{key}"
    return name[1:]


def _import(module: str) -> ModuleType:
    return import_extra(module, "Reading a Minari dataset", "minari")
