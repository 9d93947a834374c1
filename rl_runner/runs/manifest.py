"""A checkpoint's manifest: the list of its files and their checksums. Writing it commits the checkpoint."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from rl_runner.ground.files import write_atomically
from rl_runner.runs.folder import refuse_newer

CHECKPOINT_FORMAT = 2
Manifest = dict[str, Any]
_DATA_OR_DRAFT = re.compile(r"\.?\d{8}(-state\.pt|-replay-\d+\.bin)(\.tmp)?|\.\d{8}\.json\.tmp")


class Damaged(Exception):
    """Names the file of a checkpoint that is not as it was written."""


def manifest_paths(folder: Path) -> list[Path]:
    """Newest first. Other files, such as a sync tool's copies, are not ours."""
    return sorted(filter(_is_ours, folder.glob(f"{'[0-9]' * 8}.json")), reverse=True)


def _is_ours(path: Path) -> bool:
    """A name such as 20240131.json may be anyone's. A damaged manifest is known by its state file."""
    with suppress(Damaged):
        return path.with_name(f"{path.stem}-state.pt").exists() or bool(read_manifest(path))
    return False


def own_files(folder: Path) -> list[Path]:
    """In the order in which to delete them: manifests first, so that none is ever left without its files."""
    return manifest_paths(folder) + [path for path in sorted(folder.glob("*")) if _DATA_OR_DRAFT.fullmatch(path.name)]


def _checksum(manifest: Manifest) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()


def write_manifest(path: Path, content: Manifest) -> None:
    manifest = {"format": CHECKPOINT_FORMAT, **content}
    write_atomically(path, json.dumps({**manifest, "sha256": _checksum(manifest)}))


def read_manifest(path: Path) -> Manifest:
    try:
        manifest = json.loads(path.read_bytes())
        refuse_newer(manifest["format"], CHECKPOINT_FORMAT, path)
        if manifest.pop("sha256") == _checksum(manifest):
            return dict(manifest)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Damaged(f"{path} cannot be read") from error
    raise Damaged(f"{path} does not match its checksum")


def saved_step(folder: Path) -> int | None:
    """The step of the newest checkpoint with a readable manifest."""
    for path in manifest_paths(folder):
        with suppress(Damaged):
            return int(read_manifest(path)["step"])
    return None
