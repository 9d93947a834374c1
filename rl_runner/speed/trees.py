"""A sum tree's two walks on the CPU, each as one call where torch needs dozens."""

from collections.abc import Callable, Sequence
from ctypes import c_void_p
from typing import Any

import torch
from torch import Tensor

from rl_runner.speed import native
from rl_runner.speed.passes import live


def set_weights(levels: Sequence[Tensor], slots: Tensor, weights: Tensor) -> bool:
    """As `SumTree.set`. False, with nothing done, where torch must do the work."""
    fits = slots.is_cpu and slots.dtype is torch.int64 and slots.dim() == 1 and slots.is_contiguous()
    fits = fits and weights.is_cpu and weights.dtype is torch.float32 and weights.shape == slots.shape
    if not (fits and levels[0].is_cpu and native.library()):
        return False
    given = levels[0].numel(), len(slots), slots.data_ptr(), weights.data_ptr(), weights.stride(0)
    live(_checked, native.library().tree_set, "has no such slot", *_tree(levels), *given, writes=levels)
    return True


def descend(levels: Sequence[Tensor], draws: Tensor) -> Tensor | None:
    """The slots that these shares of each level's node lead to. None where torch must do the work."""
    if not (draws.is_cpu and draws.dtype is torch.float64 and draws.is_contiguous() and native.library()):
        return None
    nodes = torch.empty(draws.numel() // len(levels), dtype=torch.int64, device="cpu")
    given = len(nodes), draws.data_ptr(), nodes.data_ptr()
    live(_checked, native.library().tree_descend, "has no weight to sample by", *_tree(levels), *given)
    return nodes


def _tree(levels: Sequence[Tensor]) -> tuple[Any, ...]:
    return len(levels), levels[0].shape[1], (c_void_p * len(levels))(*map(Tensor.data_ptr, levels))


def _checked(walk: Callable[..., int], complaint: str, *arguments: Any) -> None:
    if walk(*arguments):
        raise IndexError(f"the sum tree {complaint}")
