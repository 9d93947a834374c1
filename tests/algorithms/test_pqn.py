"""PQN against values worked by hand, and the traps of its public implementations."""

import copy

import numpy as np
import pytest
import torch
from grid import PPO
from parts import TINY, build, column, compose, drive, fingerprint, random_batch, returns
from torch import nn
from torch.testing import assert_close

import rl_runner
from rl_runner import Batch

PQN = ["algo=pqn", *TINY, *PPO, "env.count=2", "demos.path=null"]


def lambda_returns(next_best, discount, ended):
    """Of one lane that is paid 1 at each step, with a lambda of 0.5."""
    ours = build("algo", *PQN, "algo.q_lambda=0.5", obs_dim=1, action_dim=2)
    ours.policy.q.forward = lambda obs: torch.cat([obs - 3, obs], 1)
    ones = torch.ones(len(ended), 1)
    batch = Batch(ones, ones.long(), ones, column(*next_best), column(*discount))
    return ours.review([batch], np.array(ended, bool)[:, None])[0][:, 0].tolist()


def test_the_second_last_target_takes_its_own_next_value():
    last = 1 + 0.5 * 40
    second_last = 1 + 0.5 * (0.5 * last + 0.5 * 20)
    first = 1 + 0.5 * (0.5 * second_last + 0.5 * 10)
    assert lambda_returns([10, 20, 40], [0.5] * 3, [0, 0, 0]) == [first, second_last, last]


@pytest.mark.parametrize(("discount", "end"), [(0.5, 11), (0, 1)], ids=["time limit", "termination"])
def test_an_episodes_end_cuts_the_trace_and_only_a_termination_the_bootstrap(discount, end):
    assert lambda_returns([10, 20, 40], [0.5, discount, 0.5], [0, 1, 0]) == [1 + 0.25 * (end + 10), end, 21]


@pytest.mark.parametrize("vector", ["auto", "copies"])
def test_a_time_limit_bootstraps_in_each_lane_of_a_real_task(vector):
    task = ["env=CartPole-v1", "env.max_episode_steps=2", f"env.vector={vector}"]
    agent = drive([*PQN, *task, "algo.gamma=0.5", "algo.q_lambda=0.5", "device.graphs=false"], 0)
    head, seen = agent.algorithm.policy.q.layers[-1], set()
    head.weight.data.zero_(), head.bias.data.copy_(torch.tensor([3.0, 8]))
    agent.algorithm.update = lambda batch: seen.update(batch.notes[:, 0].tolist())
    while not agent.learner.owed:
        agent.step()
    while agent.learner.owed:
        agent.learner.work(agent.collector.step)
    assert seen == {5, 1 + 0.25 * (5 + 8)}


def test_its_steps_are_radams_on_half_the_squared_error():
    ours = build("algo", *PQN, "algo.lr=0.01", "algo.lr_schedule=constant", action_dim=3)
    plain = copy.deepcopy(ours.policy.q)
    radam = torch.optim.RAdam(plain.parameters(), eps=1e-8)
    for seed in range(30):
        batch = random_batch(ours, seed=seed, notes=column(*range(8)))
        ours.begin_update(0)
        loss = ours.update(batch)["loss"]
        radam.param_groups[0]["lr"] = 0.01 * (seed >= 5)  # its first five are not Adam's, and ours wait
        radam.zero_grad()
        (theirs := (plain.plain(batch.obs).gather(1, batch.action) - batch.notes).square().mean() / 2).backward()
        nn.utils.clip_grad_norm_(plain.parameters(), 10)
        radam.step()
        assert_close(loss, theirs)
    assert_close(ours.policy.q.state_dict(), plain.state_dict(), atol=2e-5, rtol=0)


@pytest.mark.parametrize("density", [0.05, 1])
def test_convolutions_are_normalised_before_their_relu(density):
    images = ["env=CartPole-v1", "env.pixels=true", "env.pixel_size=16"]
    ours = drive([*PQN, *images], 0).algorithm.policy.q.encoder.encoders[0]
    x = y = torch.rand(5, 3, 16, 16) * (torch.rand(5, 3, 16, 16) < density)
    convolutions, norms = ([m for m in ours.modules() if isinstance(m, kind)] for kind in (nn.Conv2d, nn.LayerNorm))
    for convolution, norm in zip(convolutions, norms, strict=True):
        norm.weight.data.uniform_(0.5, 2)
        y = norm((y := convolution(y)).flatten(1)).view_as(y).relu()
    assert len(norms) == 2
    assert_close(ours(x), y.flatten(1), atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(out.square().mean(), list(ours.parameters())) for out in (ours(x), y)]
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("count", [1, 3, 32, 4096])
@pytest.mark.parametrize("env", ["CartPole-v1", "MountainCar-v0"])
def test_the_defaults_fit_any_number_of_environments(env, count):
    config = compose("algo=pqn", f"env={env}", f"env.count={count}")
    assert config["algo"]["lr_horizon"] == config["total_steps"] >= 200 * config["algo"]["rollout_steps"]


def test_it_learns(here):
    settings = ["algo.lr=3e-2", "total_steps=1200", "eval.every=1200", "eval.episodes=8"]
    run = rl_runner.train([*PQN, "env=toys:Bandit", "env.kwargs.discrete=true", *settings])
    assert returns(run)[1200] == 0 > returns(run)[0]


@pytest.mark.parametrize("counts", ["env.kwargs.counts=[3,2]", "env.kwargs.counts=[5,4,5,3,2]"])
@pytest.mark.second_tier
def test_it_learns_the_best_legal_choice_in_each_branch(here, counts):
    settings = [
        "algo.lr=3e-2",
        "algo.lr_horizon=2400",
        "algo.gamma=0.1",
        "total_steps=2400",
        "eval.every=2400",
        "eval.episodes=10",
    ]
    run = rl_runner.train([*PQN, "env=pixel_toys:Menu", counts, "algo.hidden=[16]", *settings])
    assert returns(run)[2400] > -3 + 0.25 * (returns(run)[0] + 3)  # -3 is the best


@pytest.mark.parametrize("task", ["env.count=3", "env.pixels=true"])
def test_it_resumes_exactly_inside_a_rollout(here, task):
    overrides = [*PQN, "env=CartPole-v1", "env.pixel_size=16", "algo.lr_horizon=200", task]
    rl_runner.train([*overrides, "total_steps=60"])
    assert fingerprint(rl_runner.train(overrides)) == fingerprint(rl_runner.train([*overrides, "out=unbroken"]))
