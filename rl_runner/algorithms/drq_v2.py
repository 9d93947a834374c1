"""DrQ-v2 (Yarats et al. 2022): DDPG from pixels, with random shifts and one encoder that only the critics train."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms.base import Metrics
from rl_runner.algorithms.deterministic import NoisyActing
from rl_runner.algorithms.exploration import scheduled
from rl_runner.buffers.batch import Batch
from rl_runner.config.tree import Config
from rl_runner.nn.heads import Actor, Critics
from rl_runner.nn.initial import orthogonal
from rl_runner.parts.base import Setup


def shifted(images: Tensor, offsets: Tensor) -> Tensor:
    """Each row's stack moved by whole pixels, down and right, with the edge's pixels repeated."""
    for axis, offset in zip((2, 3), offsets.unbind(1), strict=True):
        places = (torch.arange(images.shape[axis], device=images.device) - offset[:, None]).clamp(
            0, images.shape[axis] - 1
        )
        images = images.gather(axis, places.view(len(images), 1, *((-1, 1), (1, -1))[axis - 2]).expand_as(images))
    return images


class Centred(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images - 0.5


class TrunkCritics(nn.Module):
    def __init__(self, trunk: nn.Module, critics: nn.Module) -> None:
        super().__init__()
        self.trunk, self.critics = trunk, critics

    def forward(self, features: Tensor, action: Tensor) -> Tensor:
        return self.critics(self.trunk(features), action)


class DrQv2(NoisyActing):
    takes_memory = False
    _skipped_steps = ("make_actor", "make_critic", "make_critics", "actor_value", "update_critics", "update_actor")
    option_rules = {"features": rules.COUNT, "shift": rules.WHOLE, "noise_clip": rules.NOT_NEGATIVE}

    @classmethod
    def task_problems(cls, config: Config, adapter: Any) -> Iterable[str]:
        if not adapter.images:
            yield f"algo={config['algo']['name']} learns from images. Add env.pixels=true, or use algo=td3."
        elif not adapter.seen_by(config["env"]["actor_sees"])[0].images:
            yield f"algo={config['algo']['name']} learns from images. Name one in env.actor_sees, or use algo=td3."

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        options, size = self.options, self.options.features
        encoder, width = self._network_part.encoder_for(self.obs_dim)
        encoder.encoders = nn.ModuleList(nn.Sequential(Centred(), one) for one in encoder.encoders)  # type: ignore

        def trunk() -> nn.Module:
            return nn.Sequential(self.network(width, size, []), nn.LayerNorm(size), nn.Tanh())

        critics = Critics(
            self.network(size + self.action_dim, 1, options.critic_hidden) for _ in range(options.critics)
        )
        actor = Actor(self.network(size, self.action_dim, options.actor_hidden), options.actor_output)
        self.encoder, self.critics = orthogonal(encoder), orthogonal(TrunkCritics(trunk(), critics), linear=1)
        self._last_trained = orthogonal(nn.Sequential(trunk(), actor), linear=1)
        self.policy, self.critics_target = nn.Sequential(self.encoder, self._last_trained), self.target(self.critics)
        self.actor_optimizer = self.optimizer(self._last_trained, "actor")
        self.critic_optimizer = self.optimizer(nn.ModuleList([self.encoder, self.critics]), "critic")
        self._noise_scale = 0.0

    def begin_update(self, step: int) -> None:
        super().begin_update(step)
        self._noise_scale = scheduled(self.options.exploration, step)

    def augmented(self, obs: Tensor) -> Tensor:
        images, most = self._setup.adapter.images, self.options.shift
        parts = [obs[:, : images[0].offset]]
        for leaf in images:
            offsets = torch.randint(-most, most + 1, (len(obs), 2), generator=self.generator, device=self.device)
            parts.append(shifted(obs[:, leaf.columns].unflatten(1, leaf.planes), offsets).flatten(1))
        return torch.cat([*parts, obs[:, images[-1].columns.stop :]], 1)

    def noisy_action(self, features: Tensor) -> Tensor:
        mean, limit = self._trained_in_policy("1", self.actor_optimizer)(features), self.options.noise_clip
        action = mean + (self.normal(*mean.shape) * self.scalar(lambda: self._noise_scale)).clamp(-limit, limit)
        return action + (action.clamp(-1, 1) - action).detach()  # the gradient passes through the bounds

    def update(self, batch: Batch) -> Metrics:
        features = self.encoder(self.augmented(batch.obs))
        with torch.no_grad():
            following = self.encoder(self.augmented(batch.next_obs))
            target = batch.target(self.target_value(following, batch.unless_absorbed(self.noisy_action(following))))
        metrics = self.fit_critics(self.critics(features, batch.action), target, batch)
        if self.actor_is_due():
            features = features.detach()
            loss = -batch.actor_mean(self.critics(features, self.noisy_action(features)).amin(1, keepdim=True))
            self.actor_optimizer.minimize(loss)
            metrics["actor_loss"] = loss
        if self.due(self.options.target_every):
            self.critics_target.follow(self.options.tau)
        return metrics
