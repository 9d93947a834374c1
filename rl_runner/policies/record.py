"""A policy's episodes as an npz file with D4RL's keys, losing nothing and pickling nothing."""

import copy
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rl_runner.config.tree import Config
from rl_runner.demos.recording import OWN_FORMAT, OWN_FORMAT_KEY, stack_parts
from rl_runner.envs.player import Step
from rl_runner.errors import BadInput
from rl_runner.policies.evaluate import play, score
from rl_runner.policies.output import writing
from rl_runner.policies.policy import Policy


class RawStep(NamedTuple):
    """One step, in the environment's own values."""

    observation: Any
    action: Any
    reward: Any
    next_observation: Any
    terminated: bool
    truncated: bool


def record_episodes(policy: Policy, config: Config) -> tuple[list[RawStep], dict[str, Any]]:
    """The steps and their score. The seeds are not evaluation's, or an imitator would be tested on what it saw."""
    recorded: list[RawStep] = []

    def keeping_copies() -> Iterator[Step]:
        previous = None
        for step in play(policy, config, purpose="recording"):
            obs = copy.deepcopy(step.observation)  # environments reuse their arrays
            if step.action is not None:
                recorded.append(RawStep(previous, step.action, step.reward, obs, step.terminated, step.truncated))
            previous = obs
            yield step

    scores = score(keeping_copies())
    assert scores is not None
    return recorded, scores


def write_demonstrations(path: Path, steps: Sequence[RawStep]) -> None:
    observations, actions, rewards, next_observations, terminated, truncated = zip(*steps, strict=True)
    arrays: dict[str, Any] = {
        OWN_FORMAT_KEY: np.array(OWN_FORMAT),
        "rewards": np.array(rewards),
        "terminals": np.array(terminated, bool),
        "timeouts": np.array(truncated, bool),
    }
    arrays |= stack_parts(observations, "observations") | stack_parts(next_observations, "next_observations")
    arrays |= stack_parts(actions, "actions")
    for name, array in arrays.items():
        if array.dtype.hasobject:
            raise BadInput(f"Cannot write {path}: '{name}' is not numbers. Convert it with env.wrappers.")
    with writing(path) as file:  # to an open file's name, NumPy cannot add ".npz"
        np.savez(file, **arrays)


def refuse_foreign_file(path: Path) -> None:
    """A recording can be made again; someone else's data set may be the only copy."""
    if not path.exists():
        return
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if f"{OWN_FORMAT_KEY}.npy" in archive.namelist():
            return
    raise BadInput(f"{path} exists, and rlrun record did not write it. Choose another --out, or remove the file.")
