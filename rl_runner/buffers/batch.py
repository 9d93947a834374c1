"""What a buffer samples, and the batch that it is folded into. Per-row values are columns: (rows, 1)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(slots=True)
class Transitions:
    """Windows of consecutive steps with raw observations: every window's first step, then every second, ...

    Beyond its `length` a window repeats a row, which folding ignores.
    """

    obs: Tensor
    action: Tensor  # in [-1, 1], or the choice's index as a float
    reward: Tensor
    next_obs: Tensor
    terminated: Tensor
    windows: int
    length: Tensor | None = None  # steps in each window; None when n_step is 1
    weights: Tensor | None = None
    is_demo: Tensor | None = None
    # With images that no reward reads, `obs` and `next_obs` hold only the first steps, and this each window's end.
    last_obs: Tensor | None = None
    notes: Tensor | None = None
    past: Tensor | None = None

    def without_memory(self, obs_dim: int) -> Transitions:
        if self.obs.shape[1] == obs_dim:
            return self
        return replace(self, obs=self.obs[:, :obs_dim], next_obs=self.next_obs[:, :obs_dim])


@dataclass(slots=True)
class Batch:
    obs: Tensor
    action: Tensor  # in [-1, 1], or the choice's index as an integer
    reward: Tensor  # discounted over the window
    next_obs: Tensor  # at the window's end
    discount: Tensor  # gamma to the window's length, or 0 after a termination
    weights: Tensor | None = None  # importance weights
    is_demo: Tensor | None = None
    absorbing: Tensor | None = None
    next_absorbing: Tensor | None = None
    target_range: tuple[float, float] | None = None
    one_step: Batch | None = None  # the same rows with windows of one step
    notes: Tensor | None = None  # in a rollout, the rows of what the algorithm's `review` returned
    past: Tensor | None = None  # what networks with memory unroll to reach these rows

    def target(self, next_value: Tensor) -> Tensor:
        """The bootstrapped return."""
        target = torch.addcmul(self.reward, self.discount, next_value)
        return target if self.target_range is None else target.clamp(*self.target_range)

    def where(self, keep: Tensor, other: Batch) -> Batch:
        """These rows, leading where they do if `keep` is true, and else where `other`'s do."""
        chosen = replace(self)
        for name in ("reward", "next_obs", "discount", "next_absorbing"):
            if (own := getattr(self, name)) is not None:
                setattr(chosen, name, torch.where(keep, own, getattr(other, name)))
        return chosen

    def mean(self, per_row: Tensor) -> Tensor:
        """The mean under the importance weights."""
        return (per_row if self.weights is None else per_row * self.weights).mean()

    def actor_mean(self, per_row: Tensor) -> Tensor:
        """The mean over the rows where the policy acts: all but absorbing states."""
        if self.absorbing is None:
            return per_row.mean()
        acting = 1 - self.absorbing
        return (per_row * acting).sum() / acting.sum().clamp(min=1)

    def unless_absorbed(self, at_next_obs: Tensor) -> Tensor:
        """Zero where the next state is absorbing, which has only the zero action."""
        if self.next_absorbing is None:
            return at_next_obs
        return at_next_obs.masked_fill(self.next_absorbing > 0, 0)


def first_steps(steps: Transitions, gamma: float) -> Batch:
    columns = [steps.obs, steps.action, steps.reward, steps.next_obs, steps.terminated]
    if steps.length is not None:
        columns = [column[: steps.windows] for column in columns]
    obs, action, reward, next_obs, terminated = columns
    discount = gamma * (1 - terminated)
    return Batch(
        obs, action, reward, next_obs, discount, steps.weights, steps.is_demo, notes=steps.notes, past=steps.past
    )


def last_rows(length: Tensor) -> Tensor:
    """Of windows of these lengths."""
    return (length.view(-1) - 1) * len(length) + torch.arange(len(length), device=length.device)


def fold(steps: Transitions, gamma: float) -> Batch:
    """Each window as one n-step transition; a shortened window discounts by its own length."""
    batch = first_steps(steps, gamma)
    if steps.length is None:
        return batch
    rewards = steps.reward.reshape(-1, steps.windows, 1)
    offsets = torch.arange(len(rewards), device=rewards.device).view(-1, 1, 1)
    batch.reward = torch.where(offsets < steps.length, rewards * gamma**offsets, 0).sum(0)
    last = last_rows(steps.length)
    batch.next_obs = steps.next_obs.index_select(0, last) if steps.last_obs is None else steps.last_obs
    batch.discount = gamma**steps.length * (1 - steps.terminated.index_select(0, last))
    return batch
