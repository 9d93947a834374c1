"""A whole policy as one torch module: the adapter and the normaliser, restated in operations that can be traced."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner.envs.spaces import Leaf
from rl_runner.nn.mlp import MLP
from rl_runner.policies.policy import Policy


class Standalone(nn.Module):
    """A batch of each leaf of the observation in, a batch of the environment's actions out."""

    def __init__(self, policy: Policy, sampled: bool) -> None:
        super().__init__()
        self.sampled, self.outputs = sampled, policy.adapter.action_dim
        self.net: Any = policy.snapshot(policy.step).module
        for module in self.net.modules():
            if isinstance(module, MLP):
                module.fast = False  # the fused path cannot be traced
        adapter, normalizer, actions = policy.adapter, policy.normalizer, policy.adapter.actions
        self.encoders = nn.ModuleList(map(_encoder, adapter.leaves))
        self.absorbing, self.actions = adapter.absorbing, actions
        self.limit = None if normalizer is None else _constant(normalizer.limits)
        if normalizer is not None:
            self.shift, self.scale = _constant(normalizer.shift), _constant(normalizer.scale)
        self.action_dtype = torch.from_numpy(np.zeros(0, actions.dtype)).dtype
        if actions.discrete:
            self.meanings = _constant(actions.mask_entries)
            self.offsets = _constant(np.array(actions.low, np.int64) - actions.starts)
        # Not every runtime has float64, so it appears only where the actions need it.
        precision = np.float32 if actions.dtype in ("float16", "float32") else np.float64
        self.centre, self.radius, self.low, self.high = (
            _constant(np.array(values, precision))
            for values in (adapter.action_centre, adapter.action_radius, actions.low, actions.high)
        )

    def forward(self, leaves: list[Tensor]) -> Tensor:
        obs = torch.cat([encode(leaf) for encode, leaf in zip(self.encoders, leaves, strict=True)], 1)
        if self.absorbing:
            obs = torch.cat([obs, torch.zeros_like(obs[:, :1])], 1)
        if self.limit is not None:
            scaled = ((obs[:, : len(self.shift)] - self.shift) * self.scale).minimum(self.limit).maximum(-self.limit)
            obs = torch.cat([scaled, obs[:, len(self.shift) :]], 1) if len(self.shift) < obs.shape[1] else scaled
        if not self.sampled:
            return self._env_action(self.net(obs))
        shaped = obs[:, :1].expand(-1, self.outputs)
        noise = (
            -(-torch.rand_like(shaped).clamp(1e-20, 1 - 1e-7).log()).log()
            if self.actions.discrete
            else torch.randn_like(shaped)
        )
        return self._env_action(self.net.draw(obs, noise))

    def _env_action(self, action: Tensor) -> Tensor:
        if self.actions.discrete:
            chosen = self.meanings.index_select(0, action.reshape(-1).long()).reshape(-1, len(self.actions.low))
            return (chosen + self.offsets).to(self.action_dtype).reshape(-1, *self.actions.shape)
        scaled = self.centre + self.radius * action.to(self.radius.dtype)
        scaled = torch.minimum(torch.maximum(scaled, self.low), self.high)
        if not self.action_dtype.is_floating_point:
            scaled = scaled.round()
        return scaled.to(self.action_dtype).reshape(-1, *self.actions.shape)


class _Flat(nn.Module):
    def __init__(self, leaf: Leaf) -> None:
        super().__init__()
        self.entries = math.prod(leaf.shape)

    def forward(self, values: Tensor) -> Tensor:
        return values.reshape(-1, self.entries)


class _Image(_Flat):
    def __init__(self, leaf: Leaf) -> None:
        super().__init__(leaf)
        self.scale, pixels = float(leaf.pixel_scale), leaf.planes[1] * leaf.planes[2]
        self.by_pixel = None if leaf.channels_first else (leaf.frames, pixels, leaf.planes[0] // leaf.frames)

    def forward(self, values: Tensor) -> Tensor:
        values = values.float() * self.scale
        return super().forward(values.reshape(-1, *self.by_pixel).transpose(2, 3) if self.by_pixel else values)


class _OneHot(_Flat):
    """Each column compares one entry of the leaf with one of the values that it can take."""

    def __init__(self, leaf: Leaf) -> None:
        super().__init__(leaf)
        choices = [np.arange(low, high + 1, dtype=np.int64) for low, high in zip(leaf.low, leaf.high, strict=True)]
        self.entry = _constant(np.repeat(np.arange(len(choices), dtype=np.int64), [len(c) for c in choices]))
        self.choice = _constant(np.concatenate(choices))

    def forward(self, values: Tensor) -> Tensor:
        return (super().forward(values).index_select(1, self.entry) == self.choice).float()


def _encoder(leaf: Leaf) -> nn.Module:
    return _Image(leaf) if leaf.role == "image" else _OneHot(leaf) if leaf.one_hot else _Flat(leaf)


def _constant(values: np.ndarray) -> Tensor:
    return nn.Buffer(torch.tensor(values))
