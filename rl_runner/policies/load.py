"""Opens a saved policy."""

from __future__ import annotations

import io
import os
import zipfile
from collections.abc import Callable
from pathlib import Path

import torch

from rl_runner.config import definitions
from rl_runner.config.upgrade import upgraded
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput
from rl_runner.policies.policy import POLICY_FORMAT, Policy, rebuilt
from rl_runner.registry import allow_local_imports
from rl_runner.runs.folder import refuse_newer, single_run
from rl_runner.runs.relocate import module_folder


def load_policy(run: str | os.PathLike[str], which: str = "last") -> Policy:
    """The "last" or "best" policy of a run folder, or the one in a policy file."""
    if which not in ("last", "best"):
        raise BadInput(f"A policy is 'last' or 'best', not '{which}'.")
    path = Path(run)
    if not path.is_file():
        folder = single_run(path)
        allow_local_imports(module_folder(folder))
        definitions.restore(folder.path)
        path = folder.policy_file(which)
    if not path.exists():
        raise BadInput(
            f"{path} does not exist: a run saves its policies from its first evaluation on, "
            "and with eval.episodes=0 only the last."
        )
    return read_policy(path.read_bytes, path)


def read_policy(read: Callable[[], bytes], path: Path) -> Policy:
    try:
        file = io.BytesIO(read())
        # torch.load ignores the archive's checksums, so a flipped bit would pass as a weight.
        if zipfile.ZipFile(file).testzip():
            raise zipfile.BadZipFile
        file.seek(0)
        content = torch.load(file, map_location="cpu", weights_only=True)
        refuse_newer(content["format"], POLICY_FORMAT, path)
        config, adapter = upgraded(content["config"], of_users=True), Adapter.from_description(content["spaces"])
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(
            f"{path} is damaged, or is not a policy ({type(error).__name__}). "
            "Copy it again, or use the run's other policy."
        ) from error

    return rebuilt(content, config, adapter, path)
