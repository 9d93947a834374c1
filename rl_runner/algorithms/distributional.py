"""DQN with a distribution of returns for each action: C51 (Bellemare et al. 2017) and QR-DQN (Dabney et al. 2018)."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms.base import Metrics
from rl_runner.algorithms.dqn import DQN
from rl_runner.algorithms.losses import project, quantile_loss
from rl_runner.buffers.batch import Batch
from rl_runner.config.tree import Config
from rl_runner.nn.distributions import Categorical, Quantiles

_NARROWEST = 1e-6  # until a reward has been seen


def _of_action(each: Tensor, action: Tensor) -> Tensor:
    return each.gather(1, action[:, :, None].expand(-1, 1, each.shape[2]))[:, 0]


def _head(q: Any) -> Any:
    return getattr(q, "unmasked", q)


class Distributional(DQN):
    takes_branches = False
    _skipped_steps = ("td_target",)

    def row_losses(self, taken: Tensor, best_next: Tensor, batch: Batch) -> Tensor:
        """From the outputs for the action taken, and the target network's for the best next one."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> Metrics:
        online, trailing = _head(self._q), _head(self.q_target.module)
        with torch.no_grad():
            following = trailing.each(batch.next_obs)
            # The online head's atoms: the target's copy is in no checkpoint, and would round otherwise after a resume.
            values = online(batch.next_obs) if self.options.double else online.mean(following)
            values = values if online is self._q else self._q.mask(values, batch.next_obs)
            best_next = _of_action(following, batch.unless_absorbed(values.argmax(1, keepdim=True)))
        taken = _of_action(online.each(batch.obs), batch.action)
        per_row = self.row_losses(taken, best_next, batch)
        return {"loss": batch.mean(per_row), "q": online.mean(taken.detach()[:, None]), "priority": per_row}


class C51(Distributional):
    option_rules = {
        "atoms": rules.up_to(10_000, 2),
        "value_range": rules.optional(
            rules.list_of("[smallest,largest]", rules.NUMBER, lambda x: len(x) == 2 and x[0] < x[1])
        ),
        "hidden": rules.list_of(rules.WIDTHS.expected, rules.COUNT, lambda x: len(x) <= rules.MOST_LAYERS),
    }

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["gamma"] == 1 and config["algo"]["value_range"] is None:
            yield "With algo.gamma=1 the rewards do not bound the returns. Set algo.value_range=[smallest,largest]."

    def make_q(self) -> nn.Module:
        options, (low, high) = self.options, self.options.value_range or (0, _NARROWEST)
        if not hasattr(self, "_atoms"):  # a variant's later networks share them
            self._atoms = torch.linspace(low, high, options.atoms, device=self.device)
            if options.value_range is None:
                self.value_range = self._atoms[[0, -1]]
                self._places = torch.linspace(0, 1, options.atoms, device=self.device)
        return Categorical(
            self.make_body((self.action_dim + options.dueling) * options.atoms), self._atoms, options.dueling
        )

    def update(self, batch: Batch) -> Metrics:
        if self.options.value_range is None:
            # What a row's reward would sum to if it came for ever. No return lies beyond the most extreme of these.
            limits = batch.reward / (1 - batch.discount)
            low, high = self.value_range[0].clamp_(max=limits.min()), self.value_range[1].clamp_(min=limits.max())
            self._atoms.copy_(low.lerp(high, self._places))
        return super().update(batch)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self.options.value_range is None:
            self._atoms.copy_(self.value_range[0].lerp(self.value_range[1], self._places))

    def row_losses(self, taken: Tensor, best_next: Tensor, batch: Batch) -> Tensor:
        target = project(batch.target(self._atoms[None]), best_next.softmax(1), self._atoms)
        return -(target * taken.log_softmax(1)).sum(1, keepdim=True)


class QRDQN(Distributional):
    option_rules = {"quantiles": rules.SIZE}

    def make_q(self) -> nn.Module:
        size, dueling = self.options.quantiles, self.options.dueling
        return Quantiles(self.make_body((self.action_dim + dueling) * size), size, dueling)

    def row_losses(self, taken: Tensor, best_next: Tensor, batch: Batch) -> Tensor:
        size = self.options.quantiles  # the paper sums over the levels
        return size * quantile_loss(taken, batch.target(best_next), size, self._fast)
