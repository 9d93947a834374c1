"""The distribution of PPO's mixed actions: the product of two of its families."""

from __future__ import annotations

from torch import Tensor

from rl_runner.algorithms.families import Beta, Gaussian, Shape, Softmax
from rl_runner.nn.choices import Branches


class Product:
    """Of choices, whose logits come first in the shape, and independent continuous numbers."""

    def __init__(self, branches: Branches, numbers: Family) -> None:
        self._choices, self._numbers, self._width = Softmax(branches), numbers, branches.count

    def judge(self, shape: Shape, action: Tensor) -> tuple[Tensor, Tensor]:
        of_choices = self._choices.judge(shape[:1], action[:, : self._width].long())
        of_numbers = self._numbers.judge(shape[1:], action[:, self._width :])
        return of_choices[0] + of_numbers[0], of_choices[1] + of_numbers[1]

    def divergence(self, old: Shape, new: Shape) -> Tensor:
        return self._choices.divergence(old[:1], new[:1]) + self._numbers.divergence(old[1:], new[1:])


Family = Softmax | Gaussian | Beta | Product
