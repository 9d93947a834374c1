"""What algorithms, buffers and reward sources have in common."""

from __future__ import annotations

from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from rl_runner.config.tree import Config
from rl_runner.envs.spaces import Adapter
from rl_runner.seeds import derive_seed
from rl_runner.state import Stateful

if TYPE_CHECKING:
    from rl_runner.buffers.rows import Rows
    from rl_runner.envs.goals import Goals


@dataclass(frozen=True)
class Setup:
    """All that a part is built from. A user's part only passes it on to its base class."""

    config: Config
    adapter: Adapter
    device: torch.device
    demos: Rows | None = None
    goals: Goals | None = None


def as_attributes(tree: Config) -> Any:
    return SimpleNamespace(**{str(k): as_attributes(v) if isinstance(v, dict) else v for k, v in tree.items()})


class Part(Stateful):
    section: str  # the config section that becomes `options`

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self.options = as_attributes(setup.config[self.section])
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

    @property
    def _fast(self) -> bool:
        return bool(self._setup.config["device"]["fast"])

    def normal(self, *shape: int) -> torch.Tensor:
        """Standard normal noise from this part's own stream."""
        return torch.randn(shape, generator=self.generator, device=self.device)
