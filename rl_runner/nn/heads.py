"""Actors and critics: what turns a network's output into an action or a value."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from rl_runner.errors import BadInput
from rl_runner.nn.mlp import MLP, as_rows, infer, outputs, shortcut_for, shortcut_of
from rl_runner.speed.gaussian import fused_sample
from rl_runner.speed.graphs import side_by_side
from rl_runner.speed.stages import child

_LOG_STD_RANGE = (-20.0, 2.0)
_BETA_CELLS, _BETA_SPAN = 512, 24  # a grid over this many deviations, on which chances are right to 1e-4


def _tanh(x: Any) -> Any:
    return x.tanh() if isinstance(x, Tensor) else np.tanh(x)


class Head(nn.Module):
    """A network, and in `finish` what is made of its output."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def finish(self, output: Any) -> Any:
        return output

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.finish(self.net(*inputs))

    @shortcut_for(forward, takes_rows=True)
    def infer(self, *inputs: np.ndarray) -> np.ndarray:
        return as_rows(self._finish_array, outputs(child(self, "net"), *inputs))

    def _finish_array(self, output: np.ndarray) -> np.ndarray:
        """This file's `finish` methods are given NumPy's rows, unless an edit has made them need torch's."""
        if self.finish.__module__ == __name__:
            with suppress(AttributeError, TypeError):
                return self.finish(output)
        device = next(self.parameters()).device
        return self.finish(torch.from_numpy(output).to(device)).detach().cpu().numpy()


class Actor(Head):
    """A deterministic action in [-1, 1]."""

    def __init__(self, net: nn.Module, output: str = "tanh") -> None:
        super().__init__(net)
        if output not in ("tanh", "clip"):
            raise BadInput(f"An Actor's output must be tanh, or clip for a clipped linear one, not '{output}'.")
        self.clipped = output == "clip"

    def finish(self, output: Any) -> Any:
        return output.clip(-1, 1) if self.clipped else _tanh(output)


class GaussianMean(Head):
    """The mean of a Gaussian that the action's bounds clip. `log_std` is given only to one that is to be drawn from."""

    def __init__(self, net: nn.Module, output: str, log_std: nn.Parameter | None) -> None:
        super().__init__(net)
        self.squashed, self.log_std = output == "tanh", log_std

    def finish(self, output: Any) -> Any:
        return _tanh(output) if self.squashed else output

    def draw(self, obs: Tensor, noise: Tensor) -> Tensor:
        assert self.log_std is not None
        return self(obs) + self.log_std.exp() * noise


class BetaMean(Head):
    """The mean of a Beta distribution over [-1, 1]. `net` gives two numbers for each dimension."""

    @staticmethod
    def shape(output: Any) -> tuple[Any, Any]:
        """Alpha and beta. They exceed 1, so there is one peak."""
        both = 1 + (softplus(output) if isinstance(output, Tensor) else np.logaddexp(output, 0))
        return both[..., : both.shape[-1] // 2], both[..., both.shape[-1] // 2 :]

    def finish(self, output: Any) -> Any:
        alpha, beta = self.shape(output)
        return (alpha - beta) / (alpha + beta)

    def draw(self, obs: Tensor, noise: Tensor) -> Tensor:
        """The quantile at which standard normal `noise` lies. ONNX has no Beta, so it sums the logit's density."""
        alpha, beta = (part[:, :, None] for part in self.shape(self.net(obs)))
        width = (1 / alpha + 1 / beta).sqrt() * (_BETA_SPAN / _BETA_CELLS)
        start = (alpha / beta).log() - width * (_BETA_CELLS / 2)
        logits = start + width * (torch.arange(_BETA_CELLS, device=obs.device) + 0.5)
        mass = (-alpha * softplus(-logits) - beta * softplus(logits)).softmax(2).clamp(min=1e-30)
        level = (1 + (noise[:, :, None] / math.sqrt(2)).erf()) / 2
        cells = ((level - mass.cumsum(2)) / mass + 1).clamp(0, 1).sum(2, keepdim=True)
        return ((start + width * cells)[:, :, 0] / 2).tanh()


def squashed(output: Tensor, noise: Tensor, log_std_range: tuple[float, float]) -> tuple[Tensor, Tensor]:
    mean, log_std = output.chunk(2, dim=1)
    log_std = log_std.clamp(*log_std_range)
    raw = torch.addcmul(mean, log_std.exp(), noise)
    # Haarnoja et al. 2018, eq. 21, with log(1 - tanh(u)^2) = 2 (log 2 + u - softplus(2u)), which stays finite.
    squash = torch.sub(raw, softplus(raw, beta=2), alpha=2)
    surprise = torch.add(log_std, squash, alpha=2).addcmul(noise, noise, value=0.5)
    constant = noise.shape[1] * (0.5 * math.log(2 * math.pi) + 2 * math.log(2))
    return raw.tanh(), -constant - surprise.sum(1, keepdim=True)


class GaussianActor(Head):
    """A tanh-squashed Gaussian. `net` gives the means, then the log standard deviations."""

    def finish(self, output: Any) -> Any:
        return _tanh(output[:, : output.shape[1] // 2])

    def sample(self, obs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions and their log-probabilities, from standard normal `noise`."""
        if getattr(self.net, "fast", False):
            return fused_sample(squashed, self.net(obs), noise, _LOG_STD_RANGE)
        return squashed(self.net(obs), noise, _LOG_STD_RANGE)

    def draw(self, obs: Tensor, noise: Tensor) -> Tensor:
        return self.sample(obs, noise)[0]

    def explore(self, obs: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """`sample`'s action, for one observation or for rows."""
        if type(self).sample is _SAMPLE:
            output, size = outputs(self.net, obs), noise.shape[-1]
            return np.tanh(output[..., :size] + np.exp(output[..., size:].clip(*_LOG_STD_RANGE)) * noise)
        device = next(self.parameters()).device
        with torch.no_grad():
            action, _ = self.sample(*(torch.tensor(np.atleast_2d(x), device=device).float() for x in (obs, noise)))
        return action.cpu().numpy().reshape(noise.shape)


_SAMPLE = GaussianActor.sample


class Critics(nn.Module):
    """Q(s, a) by each of several networks, side by side: a column for each output of each."""

    def __init__(self, nets: Iterable[nn.Module]) -> None:
        super().__init__()
        self.nets = nn.ModuleList(nets)

    def forward(self, obs: Tensor, action: Tensor, first_only: bool = False) -> Tensor:
        pair = torch.cat([obs, action], 1)
        if first_only or len(self.nets) == 1:
            return self.nets[0](pair)
        return torch.cat(side_by_side(self.nets, pair), 1)


class QNetwork(Head):
    """A value for each action. If `dueling`, `net`'s first output is the state's value (Wang et al. 2016)."""

    def __init__(self, net: nn.Module, dueling: bool = False) -> None:
        super().__init__(net)
        self.dueling = dueling

    def finish(self, output: Any) -> Any:
        if not self.dueling:
            return output
        value, advantage = output[:, :1], output[:, 1:]
        return value + advantage - advantage.mean(1)[:, None]


class Greedy(nn.Module):
    """The action of the highest value."""

    def __init__(self, q: nn.Module) -> None:
        super().__init__()
        self.q = q

    def forward(self, obs: Tensor) -> Tensor:
        return self.q(obs).argmax(1)

    def draw(self, obs: Tensor, noise: Tensor) -> Tensor:
        """By the softmax, given Gumbel noise."""
        return (self.q(obs) + noise).argmax(1)

    @shortcut_for(forward, takes_rows=True)
    def infer(self, obs: np.ndarray) -> np.ndarray:
        return outputs(child(self, "q"), obs).argmax(-1)


def infer_each(module: Any, rows: np.ndarray) -> np.ndarray:
    """`infer` of each row to the last bit, which a product of matrices would not give; at once where that can be."""
    kind = type(module) if len(rows) != 1 and shortcut_of(module) else None
    if kind is Greedy:
        return infer_each(module.q, rows).argmax(1)
    if kind in (Actor, GaussianActor, GaussianMean, BetaMean, QNetwork):
        with suppress(AttributeError, TypeError):  # see Head._finish_array
            return module.finish(infer_each(module.net, rows))
    return module.infer(rows, singly=True) if kind is MLP else np.array([infer(module, row) for row in rows])
