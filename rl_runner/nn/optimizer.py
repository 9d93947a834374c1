"""One call from a loss to an optimiser's step."""

import inspect
import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from rl_runner.config.registry import import_object
from rl_runner.errors import BadInput
from rl_runner.speed import private
from rl_runner.speed.steps import Constants, FlatParameters, move_toward

_ADAM_MOMENTS = ("exp_avg", "exp_avg_sq")
_MOMENTS = {
    "adam": _ADAM_MOMENTS,
    "adamw": _ADAM_MOMENTS,
    "rmsprop": ("square_avg",),
    "centered_rmsprop": ("grad_avg", "square_avg"),
}
_CLASSES = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
_CLASSES |= dict.fromkeys(("rmsprop", "centered_rmsprop"), torch.optim.RMSprop)
_USUAL: dict[str, Any] = {"betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.0}


def torch_class(kind: str) -> Any:
    found = _CLASSES.get(kind) or import_object(kind, "algo.optimizer")
    if not (isinstance(found, type) and issubclass(found, torch.optim.Optimizer)):
        raise BadInput(f"algo.optimizer: {kind} must be a subclass of torch.optim.Optimizer.")
    return found


def settings_of(kind: str) -> list[str]:
    """Which of betas, eps and weight_decay this kind of optimiser takes."""
    taken = _USUAL if kind == "centered_rmsprop" else inspect.signature(torch_class(kind)).parameters
    return [name for name in _USUAL if name in taken]


def trained_by(optimizer: Any) -> Iterable[Tensor]:
    if isinstance(optimizer, torch.optim.Optimizer):
        return [weights for group in optimizer.param_groups for weights in group["params"]]
    return optimizer.parameters if isinstance(optimizer, Optimizer) else ()


def rectifier(steps: int, beta: float) -> float:
    """The share of its rate at which Adam steps as RAdam does (Liu et al. 2020). 0 where that takes plain momentum."""
    limit = 2 / (1 - beta) - 1
    length = limit - 2 * steps * beta**steps / (1 - beta**steps)
    if length <= 5:
        return 0.0
    return math.sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))


class Optimizer:
    """torch.optim's Adam, AdamW or RMSprop, with `fast` without its overhead; or any of its kind, as `module:Class`.

    Both averages of `centered_rmsprop` forget at `betas[1]`. The parameters in `apart` have their gradient clipped on
    its own. If `stretchy`, the tensor `stretch` multiplies each step: a change of rate that an update can record.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        *,
        kind: str = "adam",
        max_grad_norm: float | None = None,
        decay: float = 1.0,
        decay_every: int = 1,
        fast: bool = True,
        apart: Iterable[Tensor] = (),
        stretchy: bool = False,
        **settings: Any,
    ) -> None:
        given = tuple(parameters)
        trained = tuple(parameter for parameter in given if parameter.requires_grad)
        frozen = tuple(parameter for parameter in given if not parameter.requires_grad)
        self.parameters, self._waiting = (trained, frozen) if trained else (frozen, ())
        self.kind, self.max_grad_norm = kind, max_grad_norm
        self.first_lr, self.decay, self.decay_every = lr, decay, decay_every
        self.scheduled = 1.0  # the share of `first_lr` in use
        self._lr, settings = lr, _USUAL | settings
        self._constants = Constants(kind, tuple(settings["betas"]), settings["eps"], settings["weight_decay"])
        self._flat = FlatParameters(self.parameters, len(_MOMENTS.get(kind, ())), lr)
        self._plain = None if fast and kind in _MOMENTS and not private.MISSING else self._plain_optimizer()
        ids = set(map(id, apart))
        self._apart = [index for index, parameter in enumerate(self.parameters) if id(parameter) in ids]
        self.stretch = self._flat.steps.new_ones(()) if stretchy else None

    @property
    def lr(self) -> float:
        return self._lr  # not the copy in `_flat`, which recordings do not watch

    @lr.setter
    def lr(self, lr: float) -> None:
        """Any schedule goes on from here."""
        self.first_lr = lr / self.scheduled if self.scheduled else self.first_lr
        self._use(lr)

    def _use(self, lr: float) -> None:
        self._lr = lr
        self._flat.set_lr(lr)
        for group in self._plain.param_groups if self._plain else ():
            group["lr"] = lr

    def _plain_optimizer(self) -> torch.optim.Optimizer:
        settings = {name: getattr(self._constants, name) for name in settings_of(self.kind)}
        if self.kind == "centered_rmsprop":
            settings |= {"alpha": settings.pop("betas")[1], "centered": True}
        optimizer = torch_class(self.kind)(self.parameters, lr=self.lr, **settings)
        for index, parameter in enumerate(self.parameters if self.kind in _MOMENTS else ()):
            moments = {name: self._flat.moments[i][index] for i, name in enumerate(_MOMENTS[self.kind])}
            optimizer.state[parameter] = {"step": self._flat.steps_of(index).cpu().clone(), **moments}
        return optimizer

    def decay_to(self, step: int, share: float = 1.0) -> None:
        """Set the learning rate to a share of what it is at an environment step."""
        decayed = self.decay ** (step // self.decay_every)
        if share * decayed != self.scheduled:
            self.scheduled = share * decayed
            self._use(share * self.first_lr * decayed)

    def minimize(self, loss: Tensor) -> None:
        """Take one step down `loss`. Only this optimiser's parameters get gradients."""
        if self._waiting and any(parameter.requires_grad for parameter in self._waiting):
            self._admit_waiting()
        self._flat.fill_gradients(loss, self.parameters)
        limit = self.max_grad_norm
        if limit is not None and (self._apart or self._plain):  # clipping hides it from `vitals`
            self._flat.note_norm()
            for side in (True, False):
                clip_grad_norm_([one for i, one in enumerate(self.parameters) if (i in self._apart) is side], limit)
            limit = None
        before = [] if self.stretch is None else [parameter.detach().clone() for parameter in self.parameters]
        if self._plain is None:
            self._flat.step(self._constants, limit)
        else:
            self._flat.steps.add_(1)
            self._plain.step()
        if self.stretch is not None:
            move_toward(self.parameters, before, 1 - self.stretch)

    def _grad_norm(self) -> Tensor:
        return self._flat.grad.norm() if self.max_grad_norm is None else self._flat.unclipped_norm

    def vitals(self) -> dict[str, float]:
        """The rate, and the norm of the latest gradient before clipping. Nothing before the first step."""
        rate = self.lr * (1 if self.stretch is None else self.stretch.item())
        return {"lr": rate, "grad_norm": self._grad_norm().item()} if self._flat.steps else {}

    def _admit_waiting(self) -> None:
        """Those that were frozen from the start get their moments when the first of them thaws."""
        state, flat, waiting = self.state_dict(), self._flat, self._waiting
        missed = flat.steps.new_zeros(len(self.parameters)) if flat.missed is None else flat.missed
        state["missed"] = torch.cat([missed, flat.steps.expand(len(waiting))])
        state["moments"] = [[*moments, *map(torch.zeros_like, waiting)] for moments in flat.moments]
        self.parameters, self._waiting = self.parameters + waiting, ()
        self._flat = FlatParameters(self.parameters, len(flat.moments), self.lr)
        if "own" in state:
            state["own"]["param_groups"][0]["params"] = list(range(len(self.parameters)))
        self.load_state_dict(state)

    def state_dict(self) -> dict[str, Any]:
        own = {"own": self._plain.state_dict()} if self._plain and self.kind not in _MOMENTS else {}
        missed = {} if self._flat.missed is None else {"missed": self._flat.missed}
        more = {"grad_norm": self._grad_norm()} | ({} if self.stretch is None else {"stretch": self.stretch})
        return {"steps": self._flat.steps, "moments": self._flat.moments, **own, **missed, **more}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if len(state.get("missed", ())) > len(self.parameters):
            self._admit_waiting()
        self._flat.missed = state["missed"].to(self._flat.steps, copy=True) if "missed" in state else None
        self._flat.steps.copy_(state["steps"])
        # A gradient of the same norm stands in for the last, for a log that comes before the next step.
        self._flat.grad.zero_()[0] = self._flat.unclipped_norm.fill_(float(state.get("grad_norm", 0)))
        if self.stretch is not None:
            self.stretch.copy_(state["stretch"])
        for moments, saved in zip(self._flat.moments, state["moments"], strict=True):
            for moment, value in zip(moments, saved, strict=True):
                moment.copy_(value)
        if self._plain is not None:
            self._plain = self._plain_optimizer()
            if "own" in state:
                self._plain.load_state_dict(state["own"])
