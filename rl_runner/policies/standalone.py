"""A whole policy as one torch module: the adapter and the memory, restated in operations that can be traced."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner.envs.spaces import Adapter, Leaf
from rl_runner.nn.choices import as_inputs
from rl_runner.nn.layers import Stack
from rl_runner.nn.mlp import MLP
from rl_runner.policies.policy import Policy


class Standalone(nn.Module):
    """A batch of each leaf of the observation in, a batch of each part of the environment's action out.

    A policy with memory then takes that, and any reward, and gives the next memory last.
    """

    def __init__(self, policy: Policy, sampled: bool) -> None:
        super().__init__()
        own = policy.snapshot(policy.step)
        self.net: Any = own.module
        self.adapter, self.normalizer = own.adapter, own.normalizer
        self.memory, self.sampled = own.new_memory(0), sampled
        for module in self.net.modules():
            if isinstance(module, MLP | Stack):
                module.fast = False  # the fused path cannot be traced
        if self.normalizer is not None:
            self.normalizer.send(torch.device("cpu"))

    def forward(self, leaves: list[Tensor]) -> list[Tensor]:
        adapter, memory = self.adapter, self.memory
        obs = torch.cat([*map(_encoded, adapter.leaves, leaves)], 1)
        if adapter.absorbing:
            obs = torch.cat([obs, torch.zeros_like(obs[:, :1])], 1)
        if self.normalizer is not None:
            obs = self.normalizer.tensor(obs)
        if not memory.networks:
            return _env_parts(adapter, self._choose(obs))
        recalled, *reward = leaves[len(adapter.leaves) :]
        if reward:
            squashed = (reward[0].sign() * reward[0].abs().log1p()).unsqueeze(1)
            recalled = torch.cat([recalled[:, : memory.previous - 1], squashed, recalled[:, memory.previous :]], 1)
        action = self._choose(rows := torch.cat([obs, recalled], 1))
        taken = [as_inputs(action.reshape(rows.shape[0], -1), adapter)] * memory.takes_action
        unpaid = [torch.zeros_like(rows[:, :1])] * memory.takes_reward
        states = [network.step(rows)[1] for network in memory.networks]
        return [*_env_parts(adapter, action), torch.cat([*taken, *unpaid, *states], 1)]

    def _choose(self, obs: Tensor) -> Tensor:
        if not self.sampled:
            return self.net(obs)
        shaped = obs[:, :1].expand(-1, self.adapter.action_dim)
        if self.adapter.discrete:
            return self.net.draw(obs, -(-torch.rand_like(shaped).clamp(1e-20, 1 - 1e-7).log()).log())  # Gumbel's
        return self.net.draw(obs, torch.randn_like(shaped))


def _encoded(leaf: Leaf, values: Tensor) -> Tensor:
    rows = values.reshape(-1, math.prod(leaf.shape))
    if leaf.one_hot:  # each column compares one entry with one of the values that it can take
        pairs = [(entry, int(leaf.low[entry]) + k) for entry, count in enumerate(leaf.counts) for k in range(count)]
        entries, choices = map(torch.tensor, zip(*pairs, strict=True))
        return (rows.index_select(1, entries) == choices).float()
    if leaf.role != "image":
        return rows
    rows, (planes, height, width) = rows.float() * float(leaf.pixel_scale), leaf.planes
    by_pixel = rows.reshape(-1, leaf.frames, height * width, planes // leaf.frames)
    return rows if leaf.channels_first else by_pixel.transpose(2, 3).reshape(-1, leaf.size)


def _env_parts(adapter: Adapter, action: Tensor) -> list[Tensor]:
    actions, choices, stacks = adapter.actions, len(adapter.actions.counts), []
    if choices:
        columns = action if actions.discrete else action[:, : adapter.choice_width]
        entries = torch.tensor(actions.mask_entries).index_select(0, columns.reshape(-1).long()).reshape(-1, choices)
        chosen = entries + torch.tensor(np.array(actions.low[:choices], np.int64) - actions.starts)
    if not actions.discrete:
        # Not every runtime has float64, so it appears only where the actions need it.
        narrow = all(part.discrete or part.dtype in ("float16", "float32") for part in actions.parts.values())
        centre, radius, low, high = (
            torch.tensor(np.array(values, np.float32 if narrow else np.float64))
            for values in (adapter.action_centre, adapter.action_radius, actions.low[choices:], actions.high[choices:])
        )
        scaled = (centre + radius * action[:, adapter.choice_width :].to(radius.dtype)).clamp(low, high)
    for place, part in actions.parts.items():
        own, dtype = actions.columns[place], getattr(torch, part.dtype)
        values = chosen[:, own] if part.discrete else scaled[:, own.start - choices : own.stop - choices]
        values = values if part.discrete or dtype.is_floating_point else values.round()
        stacks.append(values.to(dtype).reshape(-1, *part.shape))
    return stacks
