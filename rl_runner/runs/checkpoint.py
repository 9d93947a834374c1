"""Checkpoints: a small state file each time, and replay as segments that are written once.

The two newest are kept. They share their older segments.
"""

from __future__ import annotations

import hashlib
import io
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from rl_runner.errors import RunFailed
from rl_runner.ground.files import replacing
from rl_runner.runs.manifest import Damaged, Manifest, manifest_paths, own_files, read_manifest, write_manifest

if TYPE_CHECKING:
    from rl_runner.buffers.replay import ReplayBuffer


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._latest: Manifest | None = None
        self._serial = max((int(path.stem) for path in manifest_paths(folder)), default=0)

    def save(self, step: int, state: dict[str, Any], buffer: ReplayBuffer) -> None:
        self.folder.mkdir(exist_ok=True)
        self._serial += 1
        name, previous = f"{self._serial:08d}", self._latest
        segments = [s for s in (previous["segments"] if previous else []) if s["end"] > buffer.oldest]
        try:
            for first, end in buffer.spans(segments[-1]["end"] if segments else 0):
                parts = buffer.span_bytes(first, end), buffer.span_extras(first, end)
                segments.append({"first": first, "end": end, **self._write(f"{name}-replay-{first}.bin", *parts)})
            # Through memory, because torch reports a full disk as an unspecific RuntimeError.
            torch.save(state, serialised := io.BytesIO())
            state_file = self._write(f"{name}-state.pt", serialised.getbuffer())
            manifest = {"file": f"{name}.json", "step": step, "state": state_file, "segments": segments}
            write_manifest(self.folder / f"{name}.json", manifest)
        except OSError:
            for partial in self.folder.glob(f"{name}-*"):
                partial.unlink()
            raise
        self._latest = manifest
        self._keep_only([manifest, previous] if previous else [manifest])

    def _write(self, name: str, *parts: bytes | memoryview) -> dict[str, str]:
        digest = hashlib.sha256()
        with replacing(self.folder / name) as file:
            for part in parts:
                digest.update(part)
                file.write(part)
        return {"file": name, "sha256": digest.hexdigest()}

    def _keep_only(self, manifests: list[Manifest]) -> None:
        needed = {entry["file"] for m in manifests for entry in (m, m["state"], *m["segments"])}
        for path in own_files(self.folder):
            if path.name not in needed:
                with suppress(OSError):
                    path.unlink()

    def load(self, buffer: ReplayBuffer | None, warn: Callable[[str], None]) -> dict[str, Any] | None:
        """The newest intact checkpoint's state, having put its rows into any `buffer`; None if there is none at all."""
        problems = []
        for path in manifest_paths(self.folder):
            try:
                manifest = read_manifest(path)
                segments = [] if buffer is None else manifest["segments"]
                for entry in (manifest["state"], *segments):
                    self._verify(entry)
            except Damaged as damage:
                problems.append(str(damage))
                continue
            if problems:
                warn(f"The newest checkpoint is damaged ({problems[0]}); using the one at step {manifest['step']}.")
            for segment in segments:
                assert buffer is not None
                with (self.folder / segment["file"]).open("rb") as file:
                    file.readinto(buffer.span_bytes(segment["first"], segment["end"]))
                    buffer.restore_extras(segment["first"], segment["end"], file.read())
            self._latest = manifest
            return dict(torch.load(self.folder / manifest["state"]["file"], map_location="cpu", weights_only=True))
        if problems:
            raise RunFailed(
                f"every checkpoint is damaged ({'; '.join(dict.fromkeys(problems))}). The results so far are "
                "untouched. Restore the file from a backup, or start over with resume=false"
            )
        return None

    def _verify(self, entry: dict[str, Any]) -> None:
        path = self.folder / entry["file"]
        try:
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise Damaged(f"{path}: {error.strerror}") from error
        if digest != entry["sha256"]:
            raise Damaged(f"{path} does not match its checksum")

    def discard(self) -> None:
        """Files that are not a checkpoint's stay."""
        with suppress(OSError):
            self._keep_only([])
            self.folder.rmdir()
