"""PQN's steps a second on CartPole-v1, against a plain torch loop of the same settings over Gymnasium's copies.

They take short turns on one core, in CPU time, and neither evaluates. Any arguments are further settings for both.

    python benchmarks/pqn_speed.py [algo.hidden=[256,256] ...]
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from itertools import pairwise
from statistics import median
from typing import Any

import contenders
import gymnasium
import torch
from torch import nn

_TURNS, _ROLLOUTS = 9, 10


def plain_pqn(config: dict[str, Any]) -> Iterator[None]:
    """Yields after learning from each rollout."""
    algo, lanes = config["algo"], config["env"]["count"]
    epsilon, rounds, step = algo["exploration"], algo["rollout_steps"] // lanes, 0
    envs = gymnasium.make_vec("CartPole-v1", lanes, "sync", vector_kwargs={"autoreset_mode": "SameStep"})
    layers: list[nn.Module] = []
    for below, width in pairwise([4, *algo["hidden"]]):
        layers += nn.Linear(below, width), nn.LayerNorm(width), nn.ReLU()
    q = nn.Sequential(*layers, nn.Linear(algo["hidden"][-1], 2))
    optimizer = torch.optim.RAdam(q.parameters())
    obs = torch.from_numpy(envs.reset(seed=0)[0])
    seen, actions = torch.zeros(rounds, lanes, 4), torch.zeros(rounds, lanes, dtype=torch.long)
    rewards, discounts, best, returns = torch.zeros(4, rounds + 1, lanes)
    while True:
        optimizer.param_groups[0]["lr"] = algo["lr"] * (1 - step / algo["lr_horizon"])
        with torch.no_grad():
            for t in range(rounds):
                chance = epsilon["end"] + (1 - epsilon["end"]) * max(1 - step / epsilon["decay_steps"], 0)
                best[t], greedy = q(obs).max(1)
                seen[t], actions[t] = obs, torch.where(torch.rand(lanes) < chance, torch.randint(2, (lanes,)), greedy)
                following, reward, terminated, truncated, _ = envs.step(actions[t].numpy())
                rewards[t] = torch.from_numpy(reward * algo["reward_scale"])
                discounts[t] = torch.from_numpy(algo["gamma"] * ~(terminated | truncated))
                obs, step = torch.from_numpy(following), step + lanes
            returns[rounds] = best[rounds] = q(obs).amax(1)
            for t in reversed(range(rounds)):
                returns[t] = rewards[t] + discounts[t] * best[t + 1].lerp(returns[t + 1], algo["q_lambda"])
        for _ in range(algo["epochs"]):
            for rows in torch.randperm(rounds * lanes).split(algo["batch_size"]):
                taken = q(seen.view(-1, 4)[rows]).gather(1, actions.view(-1, 1)[rows])
                optimizer.zero_grad()
                (nn.functional.mse_loss(taken, returns.view(-1, 1)[rows]) / 2).backward()
                nn.utils.clip_grad_norm_(q.parameters(), algo["max_grad_norm"])
                optimizer.step()
        yield


def main() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    loop = contenders.rlrun_loop(["algo=pqn", "env=CartPole-v1", *sys.argv[1:]])
    plain, steps = plain_pqn(loop.config), _ROLLOUTS * loop.config["algo"]["rollout_steps"]
    ours, theirs = [], []
    for _ in range(1 + _TURNS):  # the first warms up
        began, before = time.process_time(), loop.step
        contenders.advance_loop(loop, steps)
        ours.append((loop.step - before) / ((between := time.process_time()) - began))
        for _ in range(_ROLLOUTS):
            next(plain)
        theirs.append(steps / (time.process_time() - between))
    ratios = [a / b for a, b in zip(ours[1:], theirs[1:], strict=True)]
    print(f"rlrun {median(ours[1:]):,.0f} steps a second, plain torch {median(theirs[1:]):,.0f}")
    print(f"{median(ratios):.2f}x, from {min(ratios):.2f} to {max(ratios):.2f} over {_TURNS} turns")


if __name__ == "__main__":
    main()
