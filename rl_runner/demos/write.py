"""Writes episodes as an npz file with D4RL's keys, losing nothing and pickling nothing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rl_runner.demos.recording import OWN_FORMAT, OWN_FORMAT_KEY, stack_parts
from rl_runner.errors import BadInput
from rl_runner.ground.files import replacing


class RawStep(NamedTuple):
    """One step, in the environment's own values."""

    observation: Any
    action: Any
    reward: Any
    next_observation: Any
    terminated: bool
    truncated: bool


def write_demonstrations(path: Path, steps: Sequence[RawStep]) -> None:
    if not steps:
        raise BadInput(f"There are no steps to write to {path}. Record at least one episode.")
    observations, actions, rewards, next_observations, terminated, truncated = zip(*steps, strict=True)
    arrays: dict[str, Any] = {
        OWN_FORMAT_KEY: np.array(OWN_FORMAT),
        "rewards": _scalars(rewards),
        "terminals": _scalars(terminated).astype(bool),
        "timeouts": _scalars(truncated).astype(bool),
    }
    arrays |= stack_parts(observations, "observations") | stack_parts(next_observations, "next_observations")
    arrays |= stack_parts(actions, "actions")
    for name, array in arrays.items():
        if array.dtype.hasobject:
            raise BadInput(f"Cannot write {path}: '{name}' is not numbers. Convert it with env.wrappers.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Given an open file, NumPy cannot add ".npz" to the name.
        with replacing(path) as file:
            np.savez(file, **arrays)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror or error}. Choose another path.") from error


def _scalars(values: Sequence[Any]) -> np.ndarray:
    """Some environments answer with a number on one step and an array of one number on the next."""
    return np.array([np.reshape(value, ()) for value in values])
