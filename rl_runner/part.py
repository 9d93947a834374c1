"""What all kinds of part have in common."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import nn

from rl_runner.config.declarations import Declaration
from rl_runner.config.tree import Config
from rl_runner.envs.batch import Lanes
from rl_runner.envs.spaces import Adapter
from rl_runner.nn.encoders import Columns, Encoded, ObservationWidth
from rl_runner.options import Unread, as_attributes
from rl_runner.registry import part_class
from rl_runner.seeds import derive_seed
from rl_runner.speed import passes
from rl_runner.state import Stateful, pack, unpack

if TYPE_CHECKING:
    from rl_runner.buffers.rows import Rows
    from rl_runner.envs.goals import Goals
    from rl_runner.networks.base import Network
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
    unread: Unread | None = None
    memory: Memory | None = None
    recalled: int = 0  # the columns of it that a buffer keeps with each step


def batched(hook: Hook) -> Hook:
    """Marks a hook that takes a row for each of `self.lanes` as readily as one lane's values."""
    hook.takes_lanes = True  # type: ignore[attr-defined]
    return hook


class PerEnv:
    """The values that a user's `per_env` attributes have in the lanes other than the current one."""

    def __init__(self, part: Part, paths: set[str], count: int) -> None:
        self._part, self._paths, self._current = part, sorted(paths), 0
        self._values = [copy.deepcopy(self._read()) for _ in range(count)]

    def _read(self) -> dict[str, Any]:
        return {path: attrgetter(path)(self._part) for path in self._paths}

    def switch(self, lane: int) -> None:
        self._values[self._current], self._current = self._read(), lane
        for path, value in self._values[lane].items():
            *parents, name = path.split(".")
            setattr(reduce(getattr, parents, self._part), name, value)

    def state_dict(self) -> dict[str, Any]:
        public = [path for path in self._paths if "._" not in f".{path}"]
        others = {lane: values for lane, values in enumerate(self._values) if lane != self._current}
        return {"current": self._current, "others": {n: {p: pack(v[p]) for p in public} for n, v in others.items()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._current = state["current"]
        for lane, values in state["others"].items():
            self._values[lane] |= {path: unpack(saved, self._values[lane][path]) for path, saved in values.items()}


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
        self._per_env = PerEnv(self, paths, self.env_count) if paths and self.env_count > 1 else None
        return self._per_env

    def encoded(self, inputs: int, build: Callable[[int], nn.Module]) -> Any:
        """`build(width)`, behind a new encoder and memory, if any, where `inputs` is `obs_dim` or a sum with it."""
        if not isinstance(inputs, ObservationWidth):
            return build(inputs)
        if self._remembers:
            network: Any = self._network_part
            return network.remembering(inputs, *self._encoders(ObservationWidth(self.obs_dim)), build)
        encoders, width = self._encoders(inputs)
        return reduce(lambda body, encoder: Encoded(encoder, body), reversed(encoders), build(width))

    def _encoders(self, inputs: ObservationWidth) -> tuple[list[nn.Module], int]:
        """What picks the keys that are seen and what encodes the images, and the width that they leave."""
        adapter, start = self._setup.adapter, inputs.start
        seen, columns = adapter.seen_by(self._sees)
        seen, columns = (seen, columns) if columns else adapter.seen_by(None)  # a saved policy's critic, never used
        kept = [*range(start), *(start + column for column in columns), *range(start + adapter.obs_dim, inputs)]
        picks: list[nn.Module] = [Columns(kept)] if self._sees else []
        if not seen.images:
            return picks, len(kept)
        encoder, width = self._network_part.encoder_for(len(kept), seen.images, start)
        return [*picks, encoder], width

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
