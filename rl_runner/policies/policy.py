"""A trained policy that stands alone: raw observation in, environment action out."""

from __future__ import annotations

import copy
import io
import os
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from rl_runner.config import definitions
from rl_runner.config.tree import Config
from rl_runner.config.upgrade import upgraded
from rl_runner.envs.actions import read_mask
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput
from rl_runner.nn.mlp import infer
from rl_runner.nn.normalizer import Normalizer, make_normalizer
from rl_runner.part import Setup
from rl_runner.registry import allow_local_imports, part_class
from rl_runner.runs.folder import refuse_newer, single_run
from rl_runner.runs.relocate import module_folder

POLICY_FORMAT = 1


@dataclass(frozen=True)
class Policy:
    """Call it with one observation as the environment gives it."""

    module: nn.Module
    adapter: Adapter
    normalizer: Normalizer | None
    config: Config
    step: int

    def __call__(self, observation: Any, action_mask: Any = None) -> Any:
        """`action_mask` is for a task that gives it in info or by a method, if the run used it."""
        if action_mask is not None:
            if self.adapter.mask is None:
                raise BadInput("This policy was trained without a mask. Train with env.action_mask=auto.")
            parts = observation if isinstance(observation, Mapping) else {"observation": observation}
            observation = {**parts, self.adapter.mask.path[0]: read_mask(action_mask, self.adapter.actions)}
        elif self.adapter.mask and not (isinstance(observation, Mapping) and self.adapter.mask.path[0] in observation):
            raise BadInput("This policy needs the legal actions: call it as policy(observation, action_mask).")
        return self.adapter.env_action(self.inner_action(self.adapter.observation(observation)))

    def inner_action(self, obs: np.ndarray) -> np.ndarray:
        return infer(self.module, obs if self.normalizer is None else self.normalizer.array(obs))

    def snapshot(self, step: int) -> Policy:
        """A copy on the CPU, in evaluation mode, that further training leaves alone."""
        module = copy.deepcopy(self.module).cpu().eval().requires_grad_(False)
        return Policy(module, self.adapter, copy.deepcopy(self.normalizer), self.config, step)

    def to_bytes(self) -> bytes:
        content = {
            "format": POLICY_FORMAT,
            "step": self.step,
            "config": self.config,
            "spaces": self.adapter.describe(),
            "normalizer": None if self.normalizer is None else self.normalizer.state_dict(),
            "weights": self.module.state_dict(),
        }
        torch.save(content, buffer := io.BytesIO())
        return buffer.getvalue()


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

    with torch.random.fork_rng(devices=[]):
        algorithm = part_class("algo", config["algo"]["class"])(Setup(config, adapter, torch.device("cpu")))
    try:
        algorithm.policy.load_state_dict(content["weights"])
    except RuntimeError as error:
        raise BadInput(f"{path} does not fit today's {config['algo']['class']}: {error}") from error
    normalizer = make_normalizer(config["env"]["normalize_obs"], adapter)
    if normalizer is not None:
        normalizer.load_state_dict(content["normalizer"])
    return Policy(algorithm.policy.eval().requires_grad_(False), adapter, normalizer, config, content["step"])
