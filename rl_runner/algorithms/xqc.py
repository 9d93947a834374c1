"""XQC (Palenicek et al. 2025): SAC with batch norm, weights of unit length and categorical critics."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from torch import nn

from rl_runner import rules
from rl_runner.algorithms.base import Metrics
from rl_runner.algorithms.categorical_sac import BatchNormSAC
from rl_runner.buffers.batch import Batch
from rl_runner.nn.layers import Stack, UnitLinear, rescale_weights


class XQC(BatchNormSAC):
    option_rules = {**rules.each(rules.WIDTHS, "actor_hidden critic_hidden"), "batch_size": rules.SEVERAL}
    _returns_fit_the_atoms = False

    def body(self, inputs: int, hidden: Sequence[int], outputs: int) -> nn.Sequential:
        norm = partial(nn.BatchNorm1d, eps=1e-3, momentum=0.01)
        layers: list[nn.Module] = [norm(inputs)]
        for below, width in pairwise([inputs, *hidden]):
            layers += UnitLinear(below, width), norm(width), nn.ReLU()
        return Stack(*layers, UnitLinear(hidden[-1], outputs, bias=True), fast=self._fast)

    def update(self, batch: Batch) -> Metrics:
        temperature = self.log_temperature.detach().exp()
        metrics = self.update_critics(batch, temperature)
        rescale_weights(self.critics)
        self.move_targets()
        if of_actor := self.update_policy(batch, temperature):
            rescale_weights(self.policy)
        return metrics | of_actor | {"temperature": temperature}
