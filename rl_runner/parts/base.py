"""What all kinds of part have in common."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import nn

from rl_runner.config.declarations import Declaration
from rl_runner.config.registry import part_class
from rl_runner.config.tree import Config
from rl_runner.envs.batch import Lanes
from rl_runner.envs.spaces import Adapter
from rl_runner.ground.seeds import derive_seed
from rl_runner.ground.state import Stateful
from rl_runner.parts.options import Unread, as_attributes
from rl_runner.parts.per_env import PerEnv
from rl_runner.speed import passes

if TYPE_CHECKING:
    from rl_runner.buffers.rows import Rows
    from rl_runner.envs.goals import Goals
    from rl_runner.nn.network import Network
    from rl_runner.nn.normalizer import Normalizer
    from rl_runner.policies.memory import Memory

Hook = TypeVar("Hook")


@dataclass(frozen=True)
class Setup:
    """All that a part is built from. A user's part only passes it on to its base class."""

    config: Config
    adapter: Adapter
    device: torch.device
    demos: Rows | None = None
    goals: Goals | None = None
    network: Network | None = None
    normalizer: Normalizer | None = None
    unread: Unread | None = None
    memory: Memory | None = None
    recalled: int = 0  # the columns of it that a buffer keeps with each step


def batched(hook: Hook) -> Hook:
    """Marks a hook that takes a row for each of `self.lanes` as readily as one lane's values."""
    hook.takes_lanes = True  # type: ignore[attr-defined]
    return hook


class ObservationWidth(int):
    """A number of input columns that remembers, through sums, where the observation begins in it."""

    start = 0

    def _wider(self, by: Any, ahead: bool) -> Any:
        if not isinstance(by, int):
            return NotImplemented
        wider = ObservationWidth(int(self) + int(by))
        wider.start = self.start + ahead * int(by)
        return wider

    def __add__(self, other: Any) -> Any:
        return self._wider(other, ahead=False)

    def __radd__(self, other: Any) -> Any:
        return self._wider(other, ahead=True)


class Part(Stateful, Declaration):
    section: str  # the config section that becomes `options`
    _lanes: Lanes = 0
    _per_env: PerEnv | None = None
    _sees: list[str] | None = None  # the keys of the observation that the networks now being built get
    _has_built_critics = _remembers = False

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self.options = as_attributes(setup.config[self.section], self.section, setup.unread)
        self._fast = bool(setup.config["device"]["fast"])
        self.device = setup.device
        seed = derive_seed(setup.config["seed"], self.section)
        self.rng = np.random.default_rng(seed)
        self.generator = torch.Generator(self.device).manual_seed(seed)
        env = setup.config["env"]
        self._remembers = self.section == "algo" and part_class("network", setup.config["network"]["class"]).remembers
        if self.section == "algo" and (env["actor_sees"] or env["critic_sees"]):
            # All that is not a critic sees what the actor does, so nothing can leak by being overlooked.
            self._sees = env["actor_sees"]
            for name in filter(partial(hasattr, self), ("make_critic", "make_critics")):
                setattr(self, name, partial(self._seeing, env["critic_sees"], getattr(self, name)))

    @property
    def obs_dim(self) -> int:
        adapter = self._setup.adapter
        return ObservationWidth(adapter.obs_dim) if adapter.images or self._sees or self._remembers else adapter.obs_dim

    @property
    def action_dim(self) -> int:
        """The number of continuous dimensions, or of discrete choices."""
        return self._setup.adapter.action_dim

    @property
    def env_count(self) -> int:
        return int(self._setup.config["env"]["count"])

    @property
    def lanes(self) -> Lanes:
        """In a hook, the index that picks its environments from an array with a row for each."""
        return self._lanes

    def for_lanes(self, hook: Callable[..., Any], lanes: Lanes, *columns: Any, at_once: bool = True) -> Any:
        """Calls a hook once if it is `batched`, and else for each lane, which gives a list."""
        if not isinstance(lanes, int) and not (at_once and hasattr(hook, "takes_lanes")):
            return [
                self.for_lanes(hook, lane, *(column[row] if np.ndim(column) else column for column in columns))
                for row, lane in enumerate(np.arange(self.env_count)[lanes].tolist())
            ]
        if self._per_env and isinstance(lanes, int):
            self._per_env.switch(lanes)
        self._lanes = lanes
        return hook(*columns)

    def separate_lanes(self) -> PerEnv | None:
        """Once it is built."""
        paths = {path for kind in type(self).__mro__ for path in vars(kind).get("per_env", ())}
        seed = derive_seed(self._setup.config["seed"], self.section, "lanes")
        self._per_env = PerEnv(self, paths, self.env_count, seed) if paths and self.env_count > 1 else None
        return self._per_env

    def encoded(self, inputs: int, build: Callable[[int], nn.Module]) -> Any:
        """`build(width)`, behind a new encoder and memory, if any, where `inputs` is `obs_dim` or a sum with it."""
        if not isinstance(inputs, ObservationWidth):
            return build(inputs)
        network: Any = self._network_part
        return (network.remembering if self._remembers else network.behind_encoders)(inputs, self._sees, build)

    def _seeing(self, keys: list[str] | None, make: Callable[..., Any]) -> Any:
        """The networks that `make` builds get these keys of the observation."""
        before, self._sees, self._has_built_critics = self._sees, keys, True
        try:
            return make()
        finally:
            self._sees = before

    @cached_property
    def _network_part(self) -> Network:
        return self._setup.network or part_class("network", self._setup.config["network"]["class"])(self._setup)

    def normal(self, *shape: int) -> torch.Tensor:
        """Standard normal noise from this part's own stream."""
        return torch.randn(shape, generator=self.generator, device=self.device)

    def scalar(self, read: Callable[[], float]) -> torch.Tensor:
        """A number that changes between updates, as a tensor. Unlike the number itself, it can be recorded."""
        return passes.scalar(read, self.device)
