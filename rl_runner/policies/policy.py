"""A trained policy that stands alone: raw observation in, environment action out."""

from __future__ import annotations

import copy
import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from rl_runner.config.tree import Config
from rl_runner.envs.actions import read_mask
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput, RunFailed
from rl_runner.nn.mlp import infer
from rl_runner.nn.normalizer import Normalizer, make_normalizer
from rl_runner.part import Setup
from rl_runner.registry import part_class
from rl_runner.seeds import derive_seed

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
                raise BadInput("This policy was trained without a mask. Leave it out.")
            parts = observation if isinstance(observation, Mapping) else {"observation": observation}
            observation = {**parts, self.adapter.mask.path[0]: read_mask(action_mask, self.adapter.actions)}
        elif self.adapter.mask and not (isinstance(observation, Mapping) and self.adapter.mask.path[0] in observation):
            raise BadInput("This policy needs the legal actions: call it as policy(observation, action_mask).")
        return self.adapter.env_action(self.inner_action(self.adapter.observation(observation), self._rng))

    @cached_property
    def sampled(self) -> bool:
        return bool(self.config["eval"]["actions"] == "sampled")

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(derive_seed(self.config["seed"], "policy"))

    def inner_action(self, obs: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """The likeliest one, unless it is given random numbers and is `sampled`."""
        obs = obs if self.normalizer is None else self.normalizer.array(obs)
        if rng is None or not self.sampled:
            return infer(self.module, obs)
        if not hasattr(self.module, "draw"):
            raise RunFailed(
                "the policy has no draw(obs, noise) to sample with. Give it one, or set eval.actions=greedy"
            )
        noise = (rng.gumbel if self.adapter.discrete else rng.normal)(size=(1, self.adapter.action_dim))
        module: Any = self.module
        return module.draw(torch.from_numpy(obs[None]), torch.from_numpy(noise).float())[0].numpy()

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
    normalizer = make_normalizer(config["env"], adapter)
    if normalizer is not None:
        normalizer.load_state_dict(content["normalizer"])
    return Policy(algorithm.policy.eval().requires_grad_(False), adapter, normalizer, config, content["step"])
