"""A trained policy that stands alone: raw observation in, environment action out."""

from __future__ import annotations

import copy
import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from rl_runner.config.tree import Config
from rl_runner.envs.actions import read_mask
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput
from rl_runner.nn.mlp import infer
from rl_runner.nn.normalizer import Normalizer, make_normalizer
from rl_runner.part import Setup
from rl_runner.registry import part_class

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


def rebuilt(content: dict[str, Any], config: Config, adapter: Adapter, path: Path) -> Policy:
    """From what `to_bytes` wrote. It runs the classes that the config names."""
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
