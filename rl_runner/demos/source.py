"""Where demonstrations are: in a file, or in a Minari dataset that is named by its folder or id."""

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path

from rl_runner.demos.archive import refusing_damage
from rl_runner.demos.choices import Choices
from rl_runner.demos.dataset_env import DatasetEnv
from rl_runner.demos.layouts import read_layout
from rl_runner.demos.minari_datasets import METADATA, data_folder, folder_of_id, read_dataset
from rl_runner.demos.recording import Recording
from rl_runner.errors import BadInput, suggest


class Source:
    def __init__(self, text: str) -> None:
        # Path.expanduser raises on an unknown "~name", which may well be a file's name.
        self._path = path = Path(os.path.expanduser(text)).resolve()  # noqa: PTH111
        self.location = str(path)
        if not path.exists():
            if not re.fullmatch(r"\w[\w/-]*-v\d+", text):
                neighbours = [other.name for other in path.parent.glob("*")]
                raise BadInput(f"There is no file {path}.{suggest(path.name, neighbours) or ' Check the path.'}")
            path, self.location = folder_of_id(text), text
        self._dataset, self.env = data_folder(path), None
        if self._dataset:
            # Reading explains damaged metadata, and needs no environment.
            with suppress(BadInput), refusing_damage("Minari"):
                metadata = json.loads((self._dataset / METADATA).read_bytes())
                # Of two, the other may be an endless one, made for collecting.
                if spec := metadata.get("eval_env_spec") or metadata.get("env_spec"):
                    self.env = DatasetEnv(json.loads(spec))
        elif not path.is_file():
            raise BadInput(
                "It is neither a file nor a Minari dataset's folder, which holds data/metadata.json. "
                "Name an npz or HDF5 file, or such a folder."
            )

    def read(self, choices: Choices, mask_names: tuple[str, ...] = ()) -> Recording:
        if choices.episodes is not None and choices.episodes < 1:
            raise BadInput(f"demos.episodes is {choices.episodes}. Set it to 1 or more, or to null for all.")
        if self._dataset:
            return read_dataset(self._dataset, choices, mask_names)
        return read_layout(self._path, choices, mask_names)

    def sha256(self) -> str:
        """Leaves out a dataset's metadata, where its name and description are, and files such as .DS_Store."""
        if not self._dataset:
            return _digest(self._path).hex()
        files = [path for path in sorted(self._dataset.rglob("*")) if path.suffix in (".hdf5", ".arrow", ".parquet")]
        return hashlib.sha256(b"".join(map(_digest, files))).hexdigest()


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
