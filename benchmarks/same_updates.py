"""Updates rlrun and Stable-Baselines3 from the same weights, batches and noise, and prints how far they drift apart.

Needs the `benchmark` extra.

    python benchmarks/same_updates.py [--updates 20] [--set algo.gamma=0.98]
"""

from __future__ import annotations

import argparse
import math
import warnings
from typing import Any
from unittest import mock

import contenders
import gymnasium
import stable_baselines3
import torch
from stable_baselines3.common.distributions import SquashedDiagGaussianDistribution
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import Tensor
from torch.nn.functional import softplus
from torch.nn.utils import parameters_to_vector

_ENV = "HalfCheetah-v4"


def weights_of_peer(actor: Any, critic: Any) -> list[Tensor]:
    """In rlrun's order. Its SAC actor has one output layer for the means and the deviations."""
    if not hasattr(actor, "log_std"):
        return [*actor.parameters(), *critic.parameters()]
    heads = actor.mu.weight, actor.log_std.weight, actor.mu.bias, actor.log_std.bias
    return [*actor.latent_pi.parameters(), *heads, *critic.parameters()]


def peer_starting_at(algo: str, start: Tensor) -> Any:
    options = {"learning_rate": 3e-4, "buffer_size": 1, "device": "cpu", "policy_kwargs": {"net_arch": [256, 256]}}
    peer = getattr(stable_baselines3, algo.upper())("MlpPolicy", gymnasium.make(_ENV), **options)
    peer.set_logger(Logger(None, []))
    torch.nn.utils.vector_to_parameters(start.clone(), weights_of_peer(peer.actor, peer.critic))
    peer.critic_target.load_state_dict(peer.critic.state_dict())
    if algo != "sac":
        peer.actor_target.load_state_dict(peer.actor.state_dict())
    return peer


def exact_log_prob(self: Any, actions: Tensor, raw: Tensor) -> Tensor:
    """The peer adds 1e-6 inside log(1 - tanh^2), which changes the gradient of saturated actions."""
    return (self.distribution.log_prob(raw) - 2 * (math.log(2) - raw - softplus(-2 * raw))).sum(1)


def drift(algo: str, updates: int, extra: list[str]) -> float:
    """The distance between the two libraries' weights, as a share of the distance that training moved them."""
    loop = contenders.rlrun_loop([f"algo={algo}", f"env={_ENV}", *extra])
    contenders.advance_loop(loop, 2000)
    ours = loop.agent.algorithm
    weights = [*ours.policy.parameters(), *ours.critics.parameters()]
    start = parameters_to_vector(weights).detach()
    peer = peer_starting_at(algo, start)
    for update in range(updates):
        batch = loop.agent.learner.next_batch()
        rows = ReplayBufferSamples(batch.obs, batch.action, batch.next_obs, 1 - batch.discount.sign(), batch.reward)
        peer.replay_buffer.sample = lambda *_, rows=rows, **__: rows
        torch.manual_seed(update)
        peer.train(1, len(batch.obs))
        torch.manual_seed(update)
        # The peer's SAC draws for the actor's loss first, and ours for the target.
        draws = [torch.randn(batch.action.shape) for _ in range(2 if algo == "sac" else 1)]
        ours.normal = lambda *_, draws=draws: draws.pop()
        ours.updates += 1
        ours.update(batch)
    with torch.no_grad():
        end, peers_end = parameters_to_vector(weights), parameters_to_vector(weights_of_peer(peer.actor, peer.critic))
        return float((end - peers_end).norm() / (peers_end - start).norm())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--updates", type=int, default=20)
    parser.add_argument("--set", nargs="*", default=[], help="overrides for rlrun alone, to see what a mismatch does")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for algo in ("td3", "ddpg", "sac"):
        print(f"{algo}: {drift(algo, options.updates, options.set):.1e}")
    with mock.patch.object(SquashedDiagGaussianDistribution, "log_prob", exact_log_prob):
        print(f"sac, with the peer's log-probability exact: {drift('sac', options.updates, options.set):.1e}")


if __name__ == "__main__":
    main()
