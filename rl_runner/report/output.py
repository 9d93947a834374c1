"""Writes a report into a folder that may hold other files, replacing only what a report put there."""

import hashlib
import json
from pathlib import Path

from rl_runner.errors import BadInput, naming_os_errors
from rl_runner.ground.files import write_atomically

MANIFEST = ".rlrun-report.json"


def _read_manifest(folder: Path) -> set[str]:
    try:
        return {str(entry) for entry in json.loads((folder / MANIFEST).read_bytes())}
    except (OSError, ValueError, TypeError):
        return set()


def _entry(name: str, content: bytes) -> str:
    # Git may change line endings, which is no edit.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest() + f" {name}"


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    """Also removes what an earlier report wrote and this one does not, which would pass for current."""
    old, new = _read_manifest(folder), {_entry(name, content) for name, content in files.items()}
    with naming_os_errors(f"write the report to {folder}", "Choose another folder with --out."):
        present = {path.name: path for path in folder.iterdir()} if folder.exists() else {}
        listed = {entry.partition(" ")[2] for entry in old | new}
        ours = {
            name
            for name in listed & present.keys()
            if present[name].is_file() and _entry(name, present[name].read_bytes()) in old | new
        }
        if foreign := sorted(files.keys() & present.keys() - ours):
            raise BadInput(
                f"{folder} holds {', '.join(foreign)}, which rlrun report did not write or which changed "
                "since. Move or delete what is named, or choose another folder with --out."
            )
        folder.mkdir(parents=True, exist_ok=True)
        # Listing both reports first lets the next one take over if this one is cut short.
        write_atomically(folder / MANIFEST, json.dumps(sorted(old | new)))
        for name, content in files.items():
            write_atomically(folder / name, content)
        for name in ours - files.keys():
            present[name].unlink()
        write_atomically(folder / MANIFEST, json.dumps(sorted(new), indent=1) + "\n")
