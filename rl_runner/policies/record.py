"""A policy's episodes as an npz file with D4RL's keys, losing nothing and pickling nothing."""

import copy
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from rl_runner.config.tree import Config
from rl_runner.demos.recording import OWN_FORMAT, OWN_FORMAT_KEY, stack_parts
from rl_runner.envs.layers import LOST_LAST, loses_last_observations
from rl_runner.errors import BadInput
from rl_runner.policies.evaluate import play, score
from rl_runner.policies.output import writing
from rl_runner.policies.policy import Policy


def record_episodes(path: Path, policy: Policy, config: Config) -> dict[str, Any]:
    """Returns their score. The seeds are not evaluation's, or an imitator would be tested on what it saw."""
    played, lives, env = [], [], config["env"]
    for step in play(policy, config, purpose="recording"):
        played.append(step._replace(observation=copy.deepcopy(step.observation), flat=np.zeros(0)))  # it may be reused
        lives.append(step.env.unwrapped.ale.lives() if env["atari"] else 0)
    if loses_last_observations(played[-1].env):
        print(f"warning: {LOST_LAST}")
    acted = [step.action is not None for step in played[1:]]
    steps = [
        (before.observation, step.action, step.reward, step.observation, step.terminated, step.truncated)
        for before, step in compress(pairwise(played), acted)
    ]
    lost = {"lost_lives": np.diff(lives)[acted] < 0} if env["atari"] else {}
    write_demonstrations(path, steps, action_repeat=np.array(env["action_repeat"]), **lost)
    return score(step for step in played) or {}


def write_demonstrations(path: Path, steps: Sequence[tuple[Any, ...]], **more: np.ndarray) -> None:
    observations, actions, rewards, next_observations, terminated, truncated = zip(*steps, strict=True)
    arrays: dict[str, Any] = more | {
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
