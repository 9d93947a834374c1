"""The learned reward of discriminator-actor-critic (Kostrikov et al. 2019)."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from rl_runner import rules
from rl_runner.buffers.batch import Transitions
from rl_runner.buffers.rows import Layout
from rl_runner.nn.choices import as_inputs
from rl_runner.parts.base import Setup
from rl_runner.rewards.base import RewardSource


def classification_loss(policy_logits: Tensor, expert_logits: Tensor, expert_weights: Tensor, variant: str) -> Tensor:
    """Per pair of rows, with D = sigmoid(logit) the chance of being the expert's."""
    if variant == "cross_entropy":
        return -logsigmoid(-policy_logits) - expert_weights * logsigmoid(expert_logits)
    sign = 1 if variant == "without_typo" else -1  # "original" keeps the submitted paper's sign error
    return logsigmoid(policy_logits) + sign * expert_weights * logsigmoid(-expert_logits)


def bernoulli_entropy(logits: Tensor) -> Tensor:
    return softplus(logits) - logits * logits.sigmoid()


class Adversarial(RewardSource):
    """Sees raw observations: standardised ones would put the all-zero absorbing state at the expert's mean."""

    option_rules = {
        **rules.each(rules.NOT_NEGATIVE, "gradient_penalty entropy_bonus"),
        "hidden": rules.WIDTHS,
        "lr": rules.POSITIVE,
        "batch_size": rules.COUNT,
        "form": rules.one_of("logit", "positive"),
        "absorbing": rules.SWITCH,
        "loss": rules.one_of("cross_entropy", "without_typo", "original"),
        "reduction": rules.one_of("mean", "sum"),
    }
    needs_demonstrations = replaces_reward = changes_reward = needs_interaction = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        assert setup.demos is not None
        self.update_rows = self.options.batch_size
        self.discriminator = self._mlp(self.obs_dim + self.action_dim, self.options.hidden, 1, "tanh")
        self.optimizer = self._optimizer(self.discriminator)
        layout, table = Layout(setup.adapter), torch.from_numpy(setup.demos.table).to(self.device)
        self._expert_pairs = self._pairs(table[:, layout.obs], table[:, layout.action])
        self._expert_weights = torch.from_numpy(setup.demos.weights).to(self.device).unsqueeze(1)

    def _pairs(self, obs: Tensor, action: Tensor) -> Tensor:
        adapter = self._setup.adapter
        return torch.cat([obs, as_inputs(action, adapter) if adapter.choice_dim else action.clamp(-1, 1)], 1)

    @torch.no_grad()
    def rewards(self, steps: Transitions) -> Tensor:
        logits = self.discriminator(self._pairs(steps.obs, steps.action))
        reward = logits if self.options.form == "logit" else softplus(logits)
        self.log(learned_reward=reward)
        return reward

    def update(self, steps: Transitions) -> None:
        options, rows = self.options, self.update_rows
        chosen = torch.randint(len(self._expert_pairs), (rows,), generator=self.generator, device=self.device)
        policy, expert = self._pairs(steps.obs, steps.action), self._expert_pairs.index_select(0, chosen)
        logits = self.discriminator(torch.cat([policy, expert]))
        weights = self._expert_weights.index_select(0, chosen)
        losses = classification_loss(logits[:rows], logits[rows:], weights, options.loss)
        if options.entropy_bonus:
            losses = losses - options.entropy_bonus * bernoulli_entropy(logits).view(2, rows, 1).mean(0)
        if options.gradient_penalty:
            share = torch.rand((rows, 1), generator=self.generator, device=self.device)
            losses = losses + options.gradient_penalty * self.gradient_penalty(policy.lerp(expert, share))
        loss = losses.mean() if options.reduction == "mean" else losses.sum()
        self.optimizer.minimize(loss)
        self.log(discriminator_loss=loss)

    def gradient_penalty(self, pairs: Tensor) -> Tensor:
        """(|grad logit| - 1)^2 for each row (Gulrajani et al. 2017)."""
        logits = getattr(self.discriminator, "plain", self.discriminator)(pairs.requires_grad_())
        (slopes,) = torch.autograd.grad(logits.sum(), pairs, create_graph=True)  # given ones, torch imports SymPy
        return (slopes.norm(dim=1, keepdim=True) - 1).square()
