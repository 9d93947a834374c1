"""A whole policy as one torch module: the adapter and the normaliser, restated in operations that can be traced."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner.envs.spaces import Leaf
from rl_runner.nn.choices import as_inputs
from rl_runner.nn.mlp import MLP
from rl_runner.policies.memory import Memory
from rl_runner.policies.policy import Policy


class Standalone(nn.Module):
    """A batch of each leaf of the observation in, a batch of each part of the environment's action out.

    A policy with memory then takes that, and any reward, and gives the next memory last.
    """

    def __init__(self, policy: Policy, sampled: bool) -> None:
        super().__init__()
        self.sampled, self.outputs = sampled, policy.adapter.action_dim
        self.net: Any = policy.snapshot(policy.step).module
        for module in self.net.modules():
            if isinstance(module, MLP):
                module.fast = False  # the fused path cannot be traced
        adapter, normalizer, actions = policy.adapter, policy.normalizer, policy.adapter.actions
        self.adapter, self.memory = adapter, Memory([self.net], adapter, policy.config, 0)
        self.encoders = nn.ModuleList(map(_encoder, adapter.leaves))
        self.absorbing, self.actions = adapter.absorbing, actions
        self.limit = None if normalizer is None else _constant(normalizer.limits)
        if normalizer is not None:
            self.shift, self.scale = _constant(normalizer.shift), _constant(normalizer.scale)
        self.choice_width = adapter.choice_width
        self.dtypes = [torch.from_numpy(np.zeros(0, part.dtype)).dtype for part in actions.parts.values()]
        choices = len(actions.counts)
        if choices:
            self.meanings = _constant(actions.mask_entries)
            self.offsets = _constant(np.array(actions.low[:choices], np.int64) - actions.starts)
        # Not every runtime has float64, so it appears only where the actions need it.
        narrow = all(part.discrete or part.dtype in ("float16", "float32") for part in actions.parts.values())
        self.centre, self.radius, self.low, self.high = (
            _constant(np.array(values, np.float32 if narrow else np.float64))
            for values in (adapter.action_centre, adapter.action_radius, actions.low[choices:], actions.high[choices:])
        )

    def forward(self, leaves: list[Tensor]) -> list[Tensor]:
        obs = torch.cat([encode(leaf) for encode, leaf in zip(self.encoders, leaves, strict=False)], 1)
        if self.absorbing:
            obs = torch.cat([obs, torch.zeros_like(obs[:, :1])], 1)
        if self.limit is not None:
            scaled = ((obs[:, : len(self.shift)] - self.shift) * self.scale).minimum(self.limit).maximum(-self.limit)
            obs = torch.cat([scaled, obs[:, len(self.shift) :]], 1) if len(self.shift) < obs.shape[1] else scaled
        if not self.memory.networks:
            return self._env_action(self._choose(obs))
        memory, (recalled, *reward) = self.memory, leaves[len(self.encoders) :]
        if reward:
            squashed = (reward[0].sign() * reward[0].abs().log1p()).unsqueeze(1)
            recalled = torch.cat([recalled[:, : memory.previous - 1], squashed, recalled[:, memory.previous :]], 1)
        action = self._choose(rows := torch.cat([obs, recalled], 1))
        taken = [as_inputs(action.reshape(rows.shape[0], -1), self.adapter)] * memory.takes_action
        unpaid = [torch.zeros_like(rows[:, :1])] * memory.takes_reward
        states = [network.step(rows)[1] for network in memory.networks]
        return [*self._env_action(action), torch.cat([*taken, *unpaid, *states], 1)]

    def _choose(self, obs: Tensor) -> Tensor:
        if not self.sampled:
            return self.net(obs)
        shaped = obs[:, :1].expand(-1, self.outputs)
        noise = (
            -(-torch.rand_like(shaped).clamp(1e-20, 1 - 1e-7).log()).log()
            if self.actions.discrete
            else torch.randn_like(shaped)
        )
        return self.net.draw(obs, noise)

    def _env_action(self, action: Tensor) -> list[Tensor]:
        actions, choices, stacks = self.actions, len(self.actions.counts), []
        if choices:
            columns = action if actions.discrete else action[:, : self.choice_width]
            chosen = self.meanings.index_select(0, columns.reshape(-1).long()).reshape(-1, choices) + self.offsets
        if not actions.discrete:
            scaled = self.centre + self.radius * action[:, self.choice_width :].to(self.radius.dtype)
            scaled = torch.minimum(torch.maximum(scaled, self.low), self.high)
        for (place, part), dtype in zip(actions.parts.items(), self.dtypes, strict=True):
            own = actions.columns[place]
            values = chosen[:, own] if part.discrete else scaled[:, own.start - choices : own.stop - choices]
            values = values if part.discrete or dtype.is_floating_point else values.round()
            stacks.append(values.to(dtype).reshape(-1, *part.shape))
        return stacks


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
