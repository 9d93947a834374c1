"""TD7 (Fujimoto et al. 2023): TD3 with learned embeddings, a clipped target and policy checkpoints.

Its priorities are buffer settings in its YAML.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from rl_runner import rules
from rl_runner.algorithms.base import Metrics
from rl_runner.algorithms.deterministic import NoisyActing
from rl_runner.algorithms.losses import smooth_action
from rl_runner.algorithms.schedule import AssessmentSchedule
from rl_runner.buffers.batch import Batch
from rl_runner.config.declarations import declarations
from rl_runner.config.tree import Config
from rl_runner.nn.heads import Actor
from rl_runner.nn.mlp import infer_l1_normed, l1_normed, outputs, shortcut_for, through_torch
from rl_runner.nn.normalizer import make_normalizer
from rl_runner.parts.base import Setup, batched
from rl_runner.speed.graphs import side_by_side


def average_l1_norm(x: Tensor) -> Tensor:
    return x / x.abs().mean(-1, keepdim=True).clamp(min=1e-8)


class Encoders(nn.Module):
    def __init__(self, state_net: nn.Module, pair_net: nn.Module) -> None:
        super().__init__()
        self.state_net, self.pair_net = state_net, pair_net

    def forward(self, obs: Tensor) -> Tensor:
        """zs."""
        return l1_normed(average_l1_norm, self.state_net, obs)

    def pair(self, zs: Tensor, action: Tensor) -> Tensor:
        """zsa."""
        return self.pair_net(torch.cat([zs, action], 1))


class WithEmbeddings(nn.Module):
    """`body([norm(linear(x)), *embeddings])`: the shape of the actor and of each critic."""

    def __init__(self, linear: nn.Module, body: nn.Module) -> None:
        super().__init__()
        self.linear, self.body = linear, body

    def forward(self, x: Tensor, *embeddings: Tensor) -> Tensor:
        return self.body(torch.cat([l1_normed(average_l1_norm, self.linear, x), *embeddings], 1))

    @shortcut_for(forward, takes_rows=True)
    def infer(self, x: np.ndarray, *embeddings: np.ndarray) -> np.ndarray:
        return outputs(self.body, np.concatenate([infer_l1_normed(average_l1_norm, self.linear, x), *embeddings], -1))


class EmbeddedCritics(nn.ModuleList):
    def forward(self, obs: Tensor, action: Tensor, zsa: Tensor, zs: Tensor) -> Tensor:
        return torch.cat(side_by_side(self, torch.cat([obs, action], 1), zsa, zs), 1)


class EmbeddedPolicy(nn.Module):
    def __init__(self, actor: nn.Module, state_net: nn.Module) -> None:
        super().__init__()
        self.actor, self.state_net = actor, state_net

    def forward(self, obs: Tensor) -> Tensor:
        return self.actor(obs, l1_normed(average_l1_norm, self.state_net, obs))

    @shortcut_for(forward, takes_rows=True)
    def infer(self, obs: np.ndarray) -> np.ndarray:
        if not next(self.parameters()).is_cpu:  # one trip to a GPU, and not three
            return through_torch(self, obs)
        return outputs(self.actor, obs, infer_l1_normed(average_l1_norm, self.state_net, obs))


class TD7(NoisyActing):
    takes_memory = False
    needs_one_step = True  # the encoders model one step of the dynamics, whatever n is
    added_state = ("policy_normalizer",)
    _skipped_steps = ("make_actor", "make_critic", "make_critics", "target_value")
    option_rules = {
        **rules.each(rules.NOT_NEGATIVE, "target_noise target_noise_clip"),
        **rules.each(rules.COUNT, "embedding assessment.episodes assessment.late_episodes"),
        "critic_activation": rules.ACTIVATION,
        "encoder_hidden": rules.WIDTHS,
        "encoder_lr": rules.POSITIVE,
        "assessment.enabled": rules.SWITCH,
        "assessment.late_after": rules.WHOLE,
        "assessment.late_discount": rules.FACTOR,
    }

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["algo"]["assessment"]["enabled"] and declarations(config)["reward"].replaces_reward:
            yield (
                f"Policy assessments score episodes by the environment's reward, which reward="
                f"{config['reward']['name']} must not read. Add algo.assessment.enabled=false."
            )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        options, width, elu = self.options, self.options.embedding, self.options.critic_activation

        def embedded(inputs: int, embeddings: int, outputs: int, hidden: list[int], activation: str) -> nn.Module:
            body = self.network(hidden[0] + embeddings * width, outputs, hidden, activation)
            return WithEmbeddings(self.network(inputs, hidden[0], []), body)

        self.encoders = Encoders(
            self.network(self.obs_dim, width, options.encoder_hidden, elu),
            self.network(width + self.action_dim, width, options.encoder_hidden, elu),
        )
        actor_net = embedded(self.obs_dim, 1, self.action_dim, options.actor_hidden, options.activation)
        self.actor = Actor(actor_net, options.actor_output)
        self.critics = EmbeddedCritics(
            embedded(self.obs_dim + self.action_dim, 2, 1, options.critic_hidden, elu) for _ in range(options.critics)
        )
        self.frozen = self.target(self.encoders)
        self.frozen_target = self.target(self.frozen.module)
        self.actor_target, self.critics_target = self.target(self.actor), self.target(self.critics)
        self.encoder_optimizer = self.optimizer(self.encoders, "encoder")
        self.actor_optimizer = self.optimizer(self.actor, "actor")
        self.critic_optimizer = self.optimizer(self.critics, "critic")
        self.seen_range = torch.tensor([float("inf"), -float("inf")], device=self.device)
        self.value_range = torch.zeros(2, device=self.device)

        self.policy = self._current = self.make_acting_policy()
        if options.assessment.enabled:
            self._checkpoint = self.target(self._current)
            self.policy = self._checkpoint.module
            self.schedule = AssessmentSchedule(options, self._promote, self.env_count)
            self.policy_normalizer = make_normalizer(setup.config["env"], setup.adapter)

    def make_acting_policy(self) -> nn.Module:
        """The one that explores, and is assessed."""
        return EmbeddedPolicy(self.actor, self.frozen.module.state_net)

    def _promote(self) -> None:
        """The current policy becomes the checkpoint."""
        self._checkpoint.follow()
        if self.policy_normalizer and self._setup.normalizer:
            self.policy_normalizer.load_state_dict(self._setup.normalizer.state_dict())

    @batched
    def act(self, obs: np.ndarray, step: int) -> np.ndarray:
        return self.noise.perturb(outputs(self._current, obs), step, self.lanes)

    def update(self, batch: Batch) -> Metrics:
        with torch.no_grad():
            zs = self.frozen(batch.obs)
        metrics = self.update_encoders(batch) | self.update_critics(batch, zs)
        if self.actor_is_due():
            metrics |= self.update_actor(batch, zs)
        if self.due(self.options.target_every):
            self.move_targets()
        return metrics

    def move_targets(self) -> None:
        for copy in (self.actor_target, self.critics_target, self.frozen_target, self.frozen):
            copy.follow(self.options.tau)
        self.value_range.copy_(self.seen_range)

    def update_encoders(self, batch: Batch) -> Metrics:
        assert batch.one_step is not None
        with torch.no_grad():
            next_zs = self.encoders(batch.one_step.next_obs)
        loss = mse_loss(self.encoders.pair(self.encoders(batch.obs), batch.action), next_zs)
        self.encoder_optimizer.minimize(loss)
        return {"encoder_loss": loss}

    def update_critics(self, batch: Batch, zs: Tensor) -> Metrics:
        with torch.no_grad():
            target = batch.target(self.next_value(batch).clamp(self.value_range[0], self.value_range[1]))
            self.seen_range[0].clamp_(max=target.min())
            self.seen_range[1].clamp_(min=target.max())
            zsa = self.frozen.module.pair(zs, batch.action)
        return self.fit_critics(self.critics(batch.obs, batch.action, zsa, zs), target, batch)

    def next_value(self, batch: Batch) -> Tensor:
        zs = self.frozen_target(batch.next_obs)
        action = self.actor_target(batch.next_obs, zs)
        noise = self.normal(*action.shape)
        action = smooth_action(action, noise, self.options.target_noise, self.options.target_noise_clip)
        action = batch.unless_absorbed(action)
        zsa = self.frozen_target.module.pair(zs, action)
        return self.combine_critics(self.critics_target(batch.next_obs, action, zsa, zs))

    def combine_critics(self, values: Tensor) -> Tensor:
        """From a column for each target critic, the one to bootstrap from."""
        return values.amin(1, keepdim=True)

    def update_actor(self, batch: Batch, zs: Tensor) -> Metrics:
        loss = -batch.actor_mean(self.actor_value(batch.obs, self.actor(batch.obs, zs), zs))
        self.actor_optimizer.minimize(loss)
        return {"actor_loss": loss}

    def actor_value(self, obs: Tensor, action: Tensor, zs: Tensor) -> Tensor:
        return self.critics(obs, action, self.frozen.module.pair(zs, action), zs).mean(1, keepdim=True)
