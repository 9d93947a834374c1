"""Updates see every module in training mode. Acting does not: batch norm and dropout must be off for it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from rl_runner.nn.target import Target

_SAME_IN_BOTH_MODES = (nn.Linear, nn.LayerNorm, nn.ModuleList, nn.ParameterList, nn.Sequential)


@contextmanager
def inference(*modules: nn.Module) -> Iterator[None]:
    """Evaluation mode for these modules and all inside them, after which each has the mode that it had."""
    training = [inner for module in modules for inner in module.modules() if inner.training]
    set_training(training, False)
    try:
        yield
    finally:
        set_training(training, True)


def set_training(modules: Iterable[nn.Module], training: bool) -> None:
    for module in modules:
        object.__setattr__(module, "training", training)  # past nn.Module's slow one


def switched_for_acting(values: Iterable[Any]) -> list[nn.Module]:
    """The modules among these values whose mode may matter. Most built-in networks have none, so they pay nothing."""
    found: dict[nn.Module, None] = {}
    for value in values:
        value = value.module if isinstance(value, Target) else value
        if isinstance(value, nn.Module) and not getattr(value, "explores", False):
            known = type(value) in _SAME_IN_BOTH_MODES or type(value).__module__.startswith("rl_runner.")
            if not known or getattr(value, "has_modes", False):
                found[value] = None
            found |= dict.fromkeys(switched_for_acting(value.children()))
        elif isinstance(value, list | tuple | dict):
            found |= dict.fromkeys(switched_for_acting(value.values() if isinstance(value, dict) else value))
    return list(found)
