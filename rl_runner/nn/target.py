"""A frozen copy of a network that trails it."""

import copy
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from rl_runner.speed.steps import move_toward


class Target:
    def __init__(self, source: nn.Module) -> None:
        self.module: Any = copy.deepcopy(source).requires_grad_(False)
        self._own, self._followed = tuple(self.module.parameters()), tuple(source.parameters())
        self._source = source if list(source.buffers()) else None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def follow(self, tau: float | Tensor = 1.0, statistics: bool = True) -> None:
        """Move a share `tau` of the way to the source. Running statistics are copied whole, or not at all."""
        move_toward(self._own, self._followed, tau)
        if statistics and self._source is not None:
            for own, followed in zip(self.module.buffers(), self._source.buffers(), strict=True):
                own.copy_(followed)

    def state_dict(self) -> dict[str, Any]:
        return self.module.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.module.load_state_dict(state)
