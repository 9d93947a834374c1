"""A frozen copy of a network that trails it."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn


class Target:
    def __init__(self, source: nn.Module) -> None:
        self.module: Any = copy.deepcopy(source).requires_grad_(False)
        self._own: list[Tensor] = list(self.module.parameters())
        self._followed = [parameter.detach() for parameter in source.parameters()]
        self._buffers = list(zip(self.module.buffers(), source.buffers(), strict=True))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def follow(self, tau: float = 1.0) -> None:
        """Move a share `tau` of the way to the source."""
        if tau == 1:
            torch._foreach_copy_(self._own, self._followed)
        else:
            torch._foreach_lerp_(self._own, self._followed, tau)
        for own, followed in self._buffers:
            own.copy_(followed)

    def state_dict(self) -> dict[str, Any]:
        return self.module.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.module.load_state_dict(state)
