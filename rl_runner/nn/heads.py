"""Actors and critics: what turns a network's output into an action or a value."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from rl_runner.nn.graphs import side_by_side
from rl_runner.nn.mlp import infer

_LOG_STD_RANGE = (-20.0, 2.0)


class Actor(nn.Module):
    """A deterministic action in [-1, 1]."""

    def __init__(self, net: nn.Module, output: str = "tanh") -> None:
        super().__init__()
        self.net, self.clipped = net, output == "clip"

    def forward(self, *inputs: Tensor) -> Tensor:
        output = self.net(*inputs)
        return output.clamp(-1, 1) if self.clipped else output.tanh()

    def infer(self, obs: np.ndarray) -> np.ndarray:
        output = infer(self.net, obs)
        return output.clip(-1, 1) if self.clipped else np.tanh(output)


class GaussianActor(nn.Module):
    """A tanh-squashed Gaussian. `net` gives the means, then the log standard deviations."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, obs: Tensor) -> Tensor:
        output = self.net(obs)
        return output[:, : output.shape[1] // 2].tanh()

    def sample(self, obs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions and their log-probabilities, from standard normal `noise`."""
        mean, log_std = self.net(obs).chunk(2, dim=1)
        log_std = log_std.clamp(*_LOG_STD_RANGE)
        raw = torch.addcmul(mean, log_std.exp(), noise)
        # Haarnoja et al. 2018, eq. 21, with log(1 - tanh(u)^2) = 2 (log 2 + u - softplus(2u)), which stays finite.
        squash = torch.sub(raw, softplus(raw, beta=2), alpha=2)
        surprise = torch.add(log_std, squash, alpha=2).addcmul(noise, noise, value=0.5)
        constant = noise.shape[1] * (0.5 * math.log(2 * math.pi) + 2 * math.log(2))
        return raw.tanh(), -constant - surprise.sum(1, keepdim=True)

    def infer(self, obs: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        mean, log_std = infer(self.net, obs).reshape(2, -1)
        return np.tanh(mean if noise is None else mean + np.exp(log_std.clip(*_LOG_STD_RANGE)) * noise)


class Critics(nn.Module):
    """Q(s, a) by each of several networks, a column each."""

    def __init__(self, nets: Iterable[nn.Module]) -> None:
        super().__init__()
        self.nets = nn.ModuleList(nets)

    def forward(self, obs: Tensor, action: Tensor, first_only: bool = False) -> Tensor:
        pair = torch.cat([obs, action], 1)
        if first_only or len(self.nets) == 1:
            return self.nets[0](pair)
        return torch.cat(side_by_side(self.nets, pair), 1)


class QNetwork(nn.Module):
    """A value for each action. If `dueling`, `net`'s first output is the state's value (Wang et al. 2016)."""

    def __init__(self, net: nn.Module, dueling: bool = False) -> None:
        super().__init__()
        self.net, self.dueling = net, dueling

    def forward(self, obs: Tensor) -> Tensor:
        output = self.net(obs)
        if not self.dueling:
            return output
        value, advantage = output[:, :1], output[:, 1:]
        return value + advantage - advantage.mean(1, keepdim=True)

    def infer(self, obs: np.ndarray) -> np.ndarray:
        output = infer(self.net, obs)
        return output[0] + output[1:] - output[1:].mean() if self.dueling else output


class Greedy(nn.Module):
    """The action of the highest value."""

    def __init__(self, q: nn.Module) -> None:
        super().__init__()
        self.q = q

    def forward(self, obs: Tensor) -> Tensor:
        return self.q(obs).argmax(1)

    def infer(self, obs: np.ndarray) -> np.ndarray:
        return infer(self.q, obs).argmax()  # type: ignore[return-value]
