"""What the loop asks of an algorithm, and the helpers that give it the shared options."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from rl_runner.algorithms import declared, losses
from rl_runner.algorithms.schedule import UpdateSchedule
from rl_runner.buffers.batch import Batch
from rl_runner.nn.choices import BestOfEachBranch, Masked
from rl_runner.nn.heads import Greedy
from rl_runner.nn.mlp import MLP, infer
from rl_runner.nn.modes import set_training, switched_for_acting
from rl_runner.nn.optimizer import Optimizer, settings_of
from rl_runner.nn.target import Target
from rl_runner.part import Part, Setup
from rl_runner.speed.passes import branch

Metrics = dict[str, Any]


class Algorithm(Part, declared.Algorithm):
    """Acts, updates from a batch, and offers the policy to evaluate. Its attributes are checkpointed."""

    section = "algo"
    policy: nn.Module  # a batch of observations to deterministic actions
    needs_one_step = False  # true fills `Batch.one_step`

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.updates = 0  # counted by the loop, the current one included
        self.schedule = UpdateSchedule(self.options)
        self._decaying: list[Optimizer] = []
        self._switched: list[nn.Module] | None = None

    def act(self, obs: np.ndarray, step: int) -> Any:
        """The exploring action: an array in [-1, 1], or a choice counted from 0."""
        raise NotImplementedError

    def update(self, batch: Batch) -> Metrics:
        """Learn from a batch. Each value returned is logged; `priority`, or else `q` and `target`, set priorities."""
        raise NotImplementedError

    def exploration_metrics(self, step: int) -> dict[str, float]:
        return {}

    def observe_reward(self, reward: float, ended: bool) -> None:
        """Called after each training step, those of the warm-up included."""

    def end_episode(self) -> None:
        """Called after each training episode."""

    def greedy(self, obs: np.ndarray) -> Any:
        """`policy`'s action for one observation."""
        return infer(self.policy, obs)

    def due(self, every: int, after: int = 0) -> bool:
        """True at every `every`-th update beyond the first `after`. Unlike other branches, it can be recorded."""
        return branch(self._is_due, every, after)

    def _is_due(self, every: int, after: int) -> bool:
        return self.updates % every == 0 and self.updates > after

    def network(
        self,
        inputs: int,
        outputs: int,
        hidden: Sequence[int] | None = None,
        activation: str = "",
        layer_norm: bool | None = None,
    ) -> Any:
        """A new body of the configured kind, widths and activation. With `hidden=[]`, one linear layer."""
        hidden = self.options.hidden if hidden is None else hidden
        layer_norm = self.options.layer_norm if layer_norm is None else layer_norm
        part = self._network_part

        def body(width: int) -> nn.Module:
            if not hidden:
                return MLP(width, [], outputs, fast=self._fast)
            getattr(part.options, "class")  # counts as a use of the user's choice
            return part.build(
                width, hidden, outputs, activation or getattr(self.options, "activation", "relu"), layer_norm
            )

        return self.encoded(inputs, body).to(self.device)

    def masked(self, net: nn.Module) -> nn.Module:
        """A network from observations to an output for each choice, with the forbidden ones made hugely low."""
        return Masked(net, self._setup.adapter).to(self.device) if self._setup.adapter.mask else net

    def best_of(self, net: nn.Module) -> nn.Module:
        """The policy that takes such a network's largest output, in each branch."""
        adapter = self._setup.adapter
        return BestOfEachBranch(net, adapter).to(self.device) if adapter.branched else Greedy(net)

    def draw(self, logits: np.ndarray) -> Any:
        """A choice by the softmax of one row of outputs."""
        return self._setup.adapter.best_action(logits + self.rng.gumbel(size=len(logits)))

    def optimizer(self, module: nn.Module, role: str = "", **settings: Any) -> Optimizer:
        """Trains `module`. With a role such as "actor", `actor_lr` and the like are used where declared."""

        def option(name: str) -> Any:
            return getattr(self.options, f"{role}_{name}" if hasattr(self.options, f"{role}_{name}") else name)

        kind, own = self.options.optimizer, self.own_options
        if role == "temperature":  # its logarithm has no reason to shrink
            settings.setdefault("weight_decay", 0.0)
        names = ["lr", "max_grad_norm", *(name for name in settings_of(kind) if name not in own)]
        optimizer = Optimizer(
            module.to(self.device).parameters(),
            kind=kind,
            decay=option("lr_decay"),
            decay_every=self.options.lr_decay_every,
            fast=self._fast,
            **{name: option(name) for name in names if name not in settings},
            **settings,
        )
        self._switched = None  # a network that is made in mid-run needs an optimiser too
        if optimizer.decay != 1:
            self._decaying.append(optimizer)
        return optimizer

    def target(self, module: nn.Module) -> Target:
        """A frozen copy; its `follow(tau)` moves it toward `module`."""
        return Target(module.to(self.device))

    def value_loss(self, q: Tensor, target: Tensor, batch: Batch) -> Tensor:
        return losses.value_loss(q, target, batch.weights, getattr(self.options, "value_loss", "mse"))

    # What the loop calls.

    def begin_update(self, step: int) -> None:
        self.updates += 1
        for optimizer in self._decaying:
            optimizer.decay_to(step)

    def act_in_mode(self, obs: np.ndarray, step: int) -> Any:
        """`act`, with the modules in evaluation mode."""
        if self._switched is None:
            self._switched = switched_for_acting(vars(self).values())
        if not self._switched:
            return self.act(obs, step)
        training = [module for module in self._switched if module.training]
        set_training(training, False)
        try:
            return self.act(obs, step)
        finally:
            set_training(training, True)
