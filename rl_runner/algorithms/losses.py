"""Losses as pure functions. Per-row values are columns of shape (batch, 1)."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import huber_loss, mse_loss


def value_loss(q: Tensor, target: Tensor, weights: Tensor | None, kind: str) -> Tensor:
    """Squared or Huber error, averaged over rows and summed over the critics in `q`'s columns."""
    if kind not in ("mse", "huber"):
        raise ValueError(f"value_loss must be mse or huber, not {kind!r}")
    error = mse_loss if kind == "mse" else huber_loss
    if weights is None and q.shape[1] == 1:
        return error(q, target)
    errors = error(q, target.expand_as(q), reduction="none")
    return (errors if weights is None else errors * weights).sum() / len(q)


def margin_loss(values: Tensor, action: Tensor, is_demo: Tensor, margin: float) -> Tensor:
    """Per row, max_a [Q(s, a) + margin (a != aE)] - Q(s, aE) on demonstrations (Hester et al. 2018)."""
    handicap = torch.full_like(values, margin).scatter_(1, action, 0.0)
    return ((values + handicap).amax(1, keepdim=True) - values.gather(1, action)) * is_demo


def smooth_action(action: Tensor, noise: Tensor, scale: float, limit: float) -> Tensor:
    """Target policy smoothing (Fujimoto et al. 2018, eq. 14), kept within the action bounds."""
    return (action + (noise * scale).clamp(-limit, limit)).clamp(-1, 1)
