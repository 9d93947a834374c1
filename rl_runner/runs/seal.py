"""Marks a run as this user's: a digest of what it would run, keyed by a secret in the user's home."""

import hashlib
import hmac
import json
import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import filelock

from rl_runner.config.tree import Config

_KEY_BYTES = 32
# They name no code, and differ between the files of one run.
_UNSEALED = ("seal", "tuned", "resume", "total_steps", "out", "device", "checkpoint", "log")
_PASSING_KEY = secrets.token_bytes(_KEY_BYTES)  # where none can be kept, this process still knows its own runs


def key_file() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "rlrun", "key")  # noqa: PTH111


def _kept_key() -> bytes | None:
    with suppress(OSError):
        if key_file().is_absolute() and len(key := key_file().read_bytes()) == _KEY_BYTES:
            return key
    return None


def keep_key() -> bool:
    """Make the user's key unless there is one. False if the home cannot hold it."""
    file = key_file()
    with suppress(OSError):
        if _kept_key() is None and file.is_absolute():
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            with filelock.FileLock(file.with_suffix(".lock"), timeout=10):
                if _kept_key() is None:
                    with NamedTemporaryFile(dir=file.parent, delete=False) as draft:  # which only its owner can read
                        draft.write(secrets.token_bytes(_KEY_BYTES))
                    Path(draft.name).replace(file)
    return _kept_key() is not None


def policy_seal(config: Config) -> str:
    return _digest(config)


def folder_seal(config: Config, module_folder: Any, definitions: bytes | None) -> str:
    return _digest(config, module_folder, hashlib.sha256(definitions or b"").hexdigest())


def _digest(config: Config, *more: Any) -> str:
    text = json.dumps([{key: value for key, value in config.items() if key not in _UNSEALED}, *more], default=repr)
    return hmac.new(_kept_key() or _PASSING_KEY, text.encode(), "sha256").hexdigest()
