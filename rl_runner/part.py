"""What all kinds of part have in common."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from rl_runner.config.declarations import Declaration
from rl_runner.config.tree import Config
from rl_runner.envs.spaces import Adapter
from rl_runner.nn.encoders import Encoded, WidthWithImages
from rl_runner.options import Unread, as_attributes
from rl_runner.registry import part_class
from rl_runner.seeds import derive_seed
from rl_runner.speed import passes
from rl_runner.state import Stateful

if TYPE_CHECKING:
    from rl_runner.buffers.rows import Rows
    from rl_runner.envs.goals import Goals
    from rl_runner.networks.base import Network


@dataclass(frozen=True)
class Setup:
    """All that a part is built from. A user's part only passes it on to its base class."""

    config: Config
    adapter: Adapter
    device: torch.device
    demos: Rows | None = None
    goals: Goals | None = None
    network: Network | None = None
    unread: Unread | None = None


class Part(Stateful, Declaration):
    section: str  # the config section that becomes `options`

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self.options = as_attributes(setup.config[self.section], self.section, setup.unread)
        self._fast = bool(setup.config["device"]["fast"])
        self.device = setup.device
        seed = derive_seed(setup.config["seed"], self.section)
        self.rng = np.random.default_rng(seed)
        self.generator = torch.Generator(self.device).manual_seed(seed)

    @property
    def obs_dim(self) -> int:
        adapter = self._setup.adapter
        return WidthWithImages(adapter.obs_dim) if adapter.images else adapter.obs_dim

    @property
    def action_dim(self) -> int:
        """The number of continuous dimensions, or of discrete choices."""
        return self._setup.adapter.action_dim

    def encoded(self, inputs: int, build: Callable[[int], nn.Module]) -> Any:
        """`build(width)`, behind a new encoder if `inputs` is an `obs_dim` with images, or a sum with it."""
        if not isinstance(inputs, WidthWithImages):
            return build(inputs)
        encoder, width = self._network_part.encoder_for(inputs)
        return Encoded(encoder, build(width))

    @cached_property
    def _network_part(self) -> Network:
        return self._setup.network or part_class("network", self._setup.config["network"]["class"])(self._setup)

    def normal(self, *shape: int) -> torch.Tensor:
        """Standard normal noise from this part's own stream."""
        return torch.randn(shape, generator=self.generator, device=self.device)

    def scalar(self, read: Callable[[], float]) -> torch.Tensor:
        """A number that changes between updates, as a tensor. Unlike the number itself, it can be recorded."""
        return passes.scalar(read, self.device)
