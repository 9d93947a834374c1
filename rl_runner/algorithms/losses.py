"""Losses as pure functions. Per-row values are columns of shape (batch, 1)."""

import torch
from torch import Tensor
from torch.nn.functional import huber_loss, mse_loss

from rl_runner.speed.quantiles import fused_quantile_loss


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


def quantile_loss(values: Tensor, targets: Tensor, quantiles: int, fast: bool = True) -> Tensor:
    """Per row, the mean quantile Huber loss over all pairs of a value and a target (Dabney et al. 2018, eq. 10).

    `values` has one or more sets of `quantiles` columns, each in rising order of level.
    """
    if fast and (fused := fused_quantile_loss(values, targets, quantiles)) is not None:
        return fused
    levels = (torch.arange(values.shape[1], device=values.device) % quantiles + 0.5) / quantiles
    own, goals = torch.broadcast_tensors(values[:, :, None], targets[:, None, :])
    tilt = (levels[:, None] - (goals < own).float()).abs()
    return (tilt * huber_loss(own, goals, reduction="none")).mean((1, 2))[:, None]


def project(returns: Tensor, chances: Tensor, atoms: Tensor) -> Tensor:
    """Each return's chance, shared between the two evenly spaced atoms around it (Bellemare et al. 2017, eq. 7)."""
    last = len(atoms) - 1
    position = ((returns - atoms[0]) / (atoms[-1] - atoms[0]) * last).clamp(0, last)
    if not returns.is_cpu:  # a GPU scatters in no fixed order, and a run must repeat
        distance = (position[:, :, None] - torch.arange(last + 1, device=returns.device)).abs()
        return (chances[:, :, None] * (1 - distance).clamp(min=0)).sum(1)
    below = position.nan_to_num().long().clamp(max=last - 1)  # a NaN must reach the loss, and not the index
    upper, shared = chances * (position - below), chances.new_zeros(len(chances), last + 1)
    return shared.scatter_add_(1, below, chances - upper).scatter_add_(1, below + 1, upper)
