"""A policy's episodes as demonstrations."""

import copy
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rl_runner.config.tree import Config
from rl_runner.demos.recording import OWN_FORMAT_KEY
from rl_runner.demos.write import RawStep
from rl_runner.envs.player import Step
from rl_runner.errors import BadInput
from rl_runner.policies.evaluate import play, score
from rl_runner.policies.policy import Policy


def record_episodes(policy: Policy, config: Config) -> tuple[list[RawStep], dict[str, Any]]:
    """The steps and their score. The seeds are not evaluation's, or an imitator would be tested on what it saw."""
    recorded: list[RawStep] = []

    def keeping_copies() -> Iterator[Step]:
        previous = None
        for step in play(policy, config, purpose="recording"):
            # Environments reuse their arrays.
            observation, action = copy.deepcopy((step.observation, step.action))
            if action is not None:
                recorded.append(RawStep(previous, action, step.reward, observation, step.terminated, step.truncated))
            previous = observation
            yield step

    scores = score(keeping_copies())
    assert scores is not None
    return recorded, scores


def refuse_foreign_file(path: Path) -> None:
    """A recording can be made again; someone else's data set may be the only copy."""
    if not path.exists():
        return
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if f"{OWN_FORMAT_KEY}.npy" in archive.namelist():
            return
    raise BadInput(f"{path} exists, and rlrun record did not write it. Choose another --out, or remove the file.")
