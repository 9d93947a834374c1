"""A frozen copy of a network that trails it."""

import copy
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from rl_runner.errors import BadInput
from rl_runner.speed.steps import move_toward


class Target:
    def __init__(self, source: nn.Module) -> None:
        self.module: Any = copy.deepcopy(source).requires_grad_(False)
        self._source = source

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def follow(self, tau: float | Tensor = 1.0, statistics: bool = True) -> None:
        """Move a share `tau` of the way to the source. Running statistics are copied whole, or not at all."""
        weights, goals = dict(self.module.named_parameters()), dict(self._source.named_parameters())
        if lost := weights.keys() - goals.keys():
            raise BadInput(f"a network no longer has its target's {min(lost)}. Make the target after changing it.")
        move_toward(list(weights.values()), [goals[name] for name in weights], tau)
        for name, own in self.module.named_buffers() if statistics else ():
            own.copy_(self._source.get_buffer(name))

    def state_dict(self) -> dict[str, Any]:
        return self.module.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.module.load_state_dict(state)
