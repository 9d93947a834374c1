"""The distributions of PPO's actions. A `shape` is their parameters, with a row for each observation.

`judge` gives each action's log-probability and the mean entropy, and `divergence` each row's KL(old, new).
"""

import math

from torch import Tensor

from rl_runner.nn.choices import Branches

Shape = tuple[Tensor, ...]
_HALF_LOG_TAU = 0.5 * math.log(math.tau)
_EDGE = 1 - 1e-6  # a draw can round to a bound, where the density is 0


class Softmax:
    """Of logits, in each branch."""

    def __init__(self, branches: Branches) -> None:
        self._branches = branches

    def judge(self, shape: Shape, action: Tensor) -> tuple[Tensor, Tensor]:
        log_chances = self._branches.split(shape[0]).log_softmax(2)
        entropy = -(log_chances.exp() * log_chances).sum() / len(action)
        return self._branches.taken(log_chances, action).sum(1, keepdim=True), entropy

    def divergence(self, old: Shape, new: Shape) -> Tensor:
        before, now = (self._branches.split(shape[0]).log_softmax(2) for shape in (old, new))
        return (before.exp() * (before - now)).sum((1, 2))


class Gaussian:
    """Of means, and one row of log deviations."""

    def judge(self, shape: Shape, action: Tensor) -> tuple[Tensor, Tensor]:
        (mean, log_std), size = shape, action.shape[1]
        distance = (action - mean) / log_std.exp()
        spread = log_std.sum() + size * _HALF_LOG_TAU
        return -0.5 * distance.square().sum(1, keepdim=True) - spread, spread + size / 2

    def divergence(self, old: Shape, new: Shape) -> Tensor:
        distance, log_ratio = (old[0] - new[0]) / new[1].exp(), old[1] - new[1]
        return ((distance.square() + (2 * log_ratio).expm1()) / 2 - log_ratio).sum(1)


class Beta:
    """Of alpha and beta, stretched over [-1, 1] (Chou et al. 2017)."""

    def judge(self, shape: Shape, action: Tensor) -> tuple[Tensor, Tensor]:
        action = action.clamp(-_EDGE, _EDGE)
        log_prob = self._log_density(shape, ((1 + action) / 2).log(), ((1 - action) / 2).log())
        return log_prob[:, None], -self._log_density(shape, *self._mean_logs(shape)).mean()

    def divergence(self, old: Shape, new: Shape) -> Tensor:
        logs = self._mean_logs(old)
        return self._log_density(old, *logs) - self._log_density(new, *logs)

    def _log_density(self, shape: Shape, log_share: Tensor, log_rest: Tensor) -> Tensor:
        """It is linear in these logarithms, so their means give its mean."""
        alpha, beta = shape
        log_area = alpha.lgamma() + beta.lgamma() - (alpha + beta).lgamma() + math.log(2)
        return ((alpha - 1) * log_share + (beta - 1) * log_rest - log_area).sum(1)

    def _mean_logs(self, shape: Shape) -> list[Tensor]:
        return [part.digamma() - (shape[0] + shape[1]).digamma() for part in shape]


class Product:
    """Of choices, whose logits come first in the shape, and independent continuous numbers."""

    def __init__(self, branches: Branches, numbers: "Family") -> None:
        self._choices, self._numbers, self._width = Softmax(branches), numbers, branches.count

    def judge(self, shape: Shape, action: Tensor) -> tuple[Tensor, Tensor]:
        of_choices = self._choices.judge(shape[:1], action[:, : self._width].long())
        of_numbers = self._numbers.judge(shape[1:], action[:, self._width :])
        return of_choices[0] + of_numbers[0], of_choices[1] + of_numbers[1]

    def divergence(self, old: Shape, new: Shape) -> Tensor:
        return self._choices.divergence(old[:1], new[:1]) + self._numbers.divergence(old[1:], new[1:])


Family = Softmax | Gaussian | Beta | Product
