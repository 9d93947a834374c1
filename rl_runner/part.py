"""What all kinds of part have in common."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from rl_runner.config.declarations import Declaration
from rl_runner.config.tree import Config
from rl_runner.envs.spaces import Adapter
from rl_runner.options import Unread, as_attributes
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
        return self._setup.adapter.obs_dim

    @property
    def action_dim(self) -> int:
        """The number of continuous dimensions, or of discrete choices."""
        return self._setup.adapter.action_dim

    def normal(self, *shape: int) -> torch.Tensor:
        """Standard normal noise from this part's own stream."""
        return torch.randn(shape, generator=self.generator, device=self.device)

    def scalar(self, read: Callable[[], float]) -> torch.Tensor:
        """A number that changes between updates, as a tensor. Unlike the number itself, it can be recorded."""
        return passes.scalar(read, self.device)
