"""Discrete outputs under an action mask, in several branches, and beside continuous ones."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner.envs.spaces import Adapter
from rl_runner.nn.mlp import infer, shortcut_for

# Finite, so that a chance of 0 times its logarithm is 0.
FORBIDDEN = -1e20


class Masked(nn.Module):
    """A network with an output for each choice, in which those that the observation's mask forbids are hugely low."""

    def __init__(self, unmasked: nn.Module, adapter: Adapter) -> None:
        super().__init__()
        assert adapter.mask is not None
        self.unmasked, self._columns = unmasked, adapter.mask.offset + adapter.actions.mask_entries
        self.columns = nn.Buffer(torch.tensor(self._columns.ravel()), persistent=False)

    def mask(self, outputs: Tensor, obs: Tensor) -> Tensor:
        allowed = obs.index_select(1, self.columns).unflatten(1, self._columns.shape).amin(2)
        # Only the absorbing state allows nothing, and it must have a value too.
        forbidden = allowed < allowed.amax(1, keepdim=True)
        if numbers := outputs.shape[1] - forbidden.shape[1]:  # of a mixed action
            forbidden = nn.functional.pad(forbidden, (0, numbers))
        return outputs.masked_fill(forbidden, FORBIDDEN)

    def forward(self, obs: Tensor) -> Tensor:
        return self.mask(self.unmasked(obs), obs)

    @shortcut_for(forward)
    def infer(self, obs: np.ndarray) -> np.ndarray:
        allowed, outputs = obs[self._columns].all(1), infer(self.unmasked, obs).copy()
        outputs[: len(allowed)][allowed < allowed.any()] = FORBIDDEN
        return outputs


class Branches(nn.Module):
    """Reads a row of outputs as one set of choices for each branch. Most tasks have a single branch."""

    def __init__(self, adapter: Adapter) -> None:
        super().__init__()
        sizes = torch.tensor(adapter.actions.branches)
        places = torch.arange(int(sizes.max()))
        self.count, starts = len(sizes), sizes.cumsum(0) - sizes
        self.starts = nn.Buffer(starts, persistent=False)
        self.padding = nn.Buffer(places >= sizes[:, None], persistent=False)
        self.columns = nn.Buffer(
            (starts[:, None] + places).clamp(max=adapter.choice_dim - 1).view(-1), persistent=False
        )

    def split(self, outputs: Tensor) -> Tensor:
        """(rows, branches, choices), where a shorter branch is filled with forbidden ones."""
        if self.count == 1:
            return outputs[:, None]
        return outputs.index_select(1, self.columns).unflatten(1, (self.count, -1)).masked_fill(self.padding, FORBIDDEN)

    def best(self, outputs: Tensor) -> Tensor:
        """The column of each branch's largest."""
        return outputs.argmax(1, keepdim=True) if self.count == 1 else self.split(outputs).argmax(2) + self.starts

    def taken(self, by_branch: Tensor, action: Tensor) -> Tensor:
        """Of what `split` shaped, each branch's entry for this action."""
        return by_branch.gather(2, (action - self.starts)[:, :, None])[:, :, 0]

    def surprise(self, logits: Tensor, action: Tensor) -> Tensor:
        """The cross-entropy, summed over the branches."""
        return -self.taken(self.split(logits).log_softmax(2), action).sum(1, keepdim=True)


class BestOfEachBranch(nn.Module):
    def __init__(self, q: nn.Module, adapter: Adapter) -> None:
        super().__init__()
        self.q, self.branches = q, Branches(adapter)

    def forward(self, obs: Tensor) -> Tensor:
        return self.branches.best(self.q(obs))

    def draw(self, obs: Tensor, noise: Tensor) -> Tensor:
        return self.branches.best(self.q(obs) + noise)


class Mixed(nn.Module):
    """Choices beside continuous numbers. `net` gives the logits, and then what `head` turns into the numbers."""

    def __init__(self, net: nn.Module, head: Any, adapter: Adapter) -> None:
        super().__init__()
        self.net, self.head, self.branches, self._logits = net, head, Branches(adapter), adapter.choice_dim

    def apart(self, outputs: Any) -> tuple[Any, Any]:
        return outputs[..., : self._logits], outputs[..., self._logits :]

    def forward(self, obs: Tensor) -> Tensor:
        logits, rest = self.apart(self.net(obs))
        return torch.cat([self.branches.best(logits).float(), self.head(rest)], 1)

    def draw(self, obs: Tensor, noise: Tensor) -> Tensor:
        """From standard normal noise, whose quantiles give the logits their Gumbel noise."""
        (logits, rest), (for_logits, for_rest) = self.apart(self.net(obs)), self.apart(noise)
        level = ((1 + (for_logits / math.sqrt(2)).erf()) / 2).clamp(1e-20, 1 - 1e-7)
        return torch.cat([self.branches.best(logits - (-level.log()).log()).float(), self.head.draw(rest, for_rest)], 1)


def as_inputs(actions: Tensor, adapter: Adapter) -> Tensor:
    """Inner actions in `action_dim` columns: 1 in those of the choices made, and then any numbers, clipped."""
    chosen = actions[:, : adapter.choice_width, None] == torch.arange(adapter.choice_dim, device=actions.device)
    return torch.cat([chosen.any(1).float(), actions[:, adapter.choice_width :].float().clamp(-1, 1)], 1)


class Streams(nn.ModuleList):
    """Networks on one input, with their outputs side by side."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([stream(x) for stream in self], 1)

    @shortcut_for(forward)
    def infer(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([infer(stream, x) for stream in self])
