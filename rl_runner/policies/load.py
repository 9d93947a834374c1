"""Opens a saved policy."""

import io
import os
import zipfile
from collections.abc import Callable
from pathlib import Path

import torch

from rl_runner.config.tree import Config
from rl_runner.config.upgrade import upgraded
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput
from rl_runner.policies.policy import POLICY_FORMAT, Policy, rebuilt
from rl_runner.runs.folder import refuse_newer, single_run
from rl_runner.runs.trust import admit_policy, admit_run


def load_policy(run: str | os.PathLike[str], which: str = "last", *, trust: bool = False) -> Policy:
    """The "last" or "best" policy of a run folder, or the one in a policy file.

    `trust` lets someone else's run use code of its own.
    """
    return open_policy(Path(run), which, trust, replace=False)


def open_policy(path: Path, which: str, trust: bool, replace: bool = True) -> Policy:
    """With `replace`, the run's definitions take the place of any that have their names."""
    if which not in ("last", "best"):
        raise BadInput(f"A policy is 'last' or 'best', not '{which}'.")
    if not path.is_file():
        folder = single_run(path)
        admit_run(folder, trust, training=False, replace=replace)
        path = folder.policy_file(which)
    if not path.exists():
        raise BadInput(
            f"{path} does not exist: a run saves its policies from its first evaluation on, "
            "and with eval.episodes=0 only the last."
        )
    return read_policy(path.read_bytes, path, trust=trust)


def describe_policy(policy: Policy, run: Path, which: str) -> str:
    name = "policy" if run.is_file() else f"{which} policy"
    return f"{run}: {name} of {policy.config['algo']['name']} on {policy.config['env']['id']}, at step {policy.step:,}"


def read_policy(read: Callable[[], bytes], path: Path, config: Config | None = None, *, trust: bool = False) -> Policy:
    """Built from `config` if one is given, and else from the file's own."""
    try:
        file = io.BytesIO(read())
        # torch.load ignores the archive's checksums, so a flipped bit would pass as a weight.
        if zipfile.ZipFile(file).testzip():
            raise zipfile.BadZipFile
        file.seek(0)
        content = torch.load(file, map_location="cpu", weights_only=True)
        refuse_newer(content["format"], POLICY_FORMAT, path)
        adapter = Adapter.from_description(content["spaces"])
        if config is None and not trust:
            admit_policy(content["config"], path)
        config = config or {key: value for key, value in content["config"].items() if key != "seal"}
        config = upgraded(config, of_users=True)
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(
            f"{path} is damaged, or is not a policy ({type(error).__name__}). "
            "Copy it again, or use the run's other policy."
        ) from error

    return rebuilt(content, config, adapter, path)
