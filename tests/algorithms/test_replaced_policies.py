"""The network that a variant puts in `policy` is the one that explores and learns, unless it is a mere copy."""

import copy

import pytest
import torch
from grid import PPO
from parts import TINY, WALK, advance, build, compose, drive, fingerprint, plain, random_batch
from torch import nn

from rl_runner import DQN, BadInput, train
from rl_runner.training.warm_start import warm_start

CHOICES = "env.kwargs.discrete=true"
PIXELS = ["env=pixel_toys:Spot", "env.kwargs.discrete=false", "env.kwargs.form=grey", *TINY]
TASKS = {
    "ppo's choices": ([*WALK, "algo=ppo", *PPO, CHOICES], "joint_optimizer"),
    "ppo's Gaussian": ([*WALK, "algo=ppo", *PPO], "joint_optimizer"),
    "ppo's Beta": ([*WALK, "algo=ppo", *PPO, "algo.distribution=beta"], "joint_optimizer"),
    "ppo's mixture": (["env=rigs:Rig", *TINY, "algo=ppo", *PPO], "joint_optimizer"),
    "pqn": ([*WALK, "algo=pqn", *PPO, "env.count=1", CHOICES], "q_optimizer"),
    "dqn": ([*WALK, "algo=dqn", "algo.train_every=1", CHOICES], "q_optimizer"),
    "discrete_sac": ([*WALK, "algo=discrete_sac", "algo.train_every=1", CHOICES], "actor_optimizer"),
    "drq_v2": ([*PIXELS, "algo=drq_v2", "algo.train_every=1", "network.convolutions=[[2,3,2]]"], "actor_optimizer"),
}


def renew(algorithm, optimizer):
    """Equal networks in new objects, with the optimiser made first."""
    copies = {}
    for weights in getattr(algorithm, optimizer).parameters:
        if weights in set(algorithm.policy.parameters()) and weights is not getattr(algorithm, "log_std", None):
            copies[id(weights)] = nn.Parameter(weights.detach().clone())
    trained = [copies.get(id(weights), weights) for weights in getattr(algorithm, optimizer).parameters]
    setattr(algorithm, optimizer, algorithm.optimizer(nn.ParameterList(trained), optimizer.removesuffix("_optimizer")))
    kept = {id(weights): weights for weights in algorithm.policy.parameters()}
    algorithm.policy = copy.deepcopy(algorithm.policy, kept | copies)


@pytest.mark.parametrize("name", TASKS)
def test_a_new_policy_learns_as_the_first_would_have(name):
    task, optimizer = TASKS[name]
    agent = drive([*task, "device.graphs=false"], 0)
    first = plain(agent.algorithm.policy.state_dict())
    renew(agent.algorithm, optimizer)
    learned = plain(advance(agent, 25).algorithm.policy.state_dict())
    assert first != learned == plain(drive([*task, "device.graphs=false"], 25).algorithm.policy.state_dict())


@pytest.mark.parametrize("name", ["ppo's choices", "ppo's Gaussian", "dqn"])
def test_a_copy_is_only_evaluated(name):
    agent = drive(TASKS[name][0], 0)
    learning = agent.algorithm.policy
    agent.algorithm.policy = agent.algorithm.target(learning).module
    assert advance(agent, 30).learner.whole.replays
    assert plain(learning.state_dict()) == plain(drive(TASKS[name][0], 30).algorithm.policy.state_dict())


class Averaged(DQN):
    def __init__(self, setup):
        super().__init__(setup)
        self.average = self.target(self.policy)
        self.policy = self.average.module

    def update(self, batch):
        self.average.follow(0.1)
        return super().update(batch)


def test_a_resume_keeps_the_network_that_learns_behind_a_copy(here):
    task = [*TASKS["dqn"][0], f"algo.class={__name__}:Averaged", "total_steps=40"]
    train([*task, "total_steps=30"])
    assert fingerprint(train(task)) == fingerprint(train([*task, "out=unbroken"]))


def test_a_warm_start_takes_the_network_that_learns_behind_a_copy(here):
    task = [*TASKS["dqn"][0], f"algo.class={__name__}:Averaged", "total_steps=30"]
    warm_start(agent := drive(task, 0), compose(*task, f"init.from={train(task)}"))
    assert all(
        map(torch.equal, agent.algorithm.q_optimizer.parameters, drive(task, 30).algorithm.q_optimizer.parameters)
    )


def test_a_network_that_was_just_renewed_is_restored_without_the_old_one():
    renewed, resumed = (drive(TASKS["dqn"][0], steps).algorithm for steps in (25, 0))
    renew(renewed, "q_optimizer")
    next(renewed.policy.parameters()).detach().zero_()
    resumed.load_state_dict(renewed.state_dict())
    assert plain(resumed.policy.state_dict()) == plain(renewed.policy.state_dict())


@pytest.mark.parametrize("algo", ["dqn", "c51"])
def test_another_rule_for_choosing_leaves_the_loss_alone(algo):
    ours, theirs = (drive([*WALK, f"algo={algo}", CHOICES], 0).algorithm for _ in range(2))
    ours.policy = ours.best_of(nn.Sequential(ours.policy.q, nn.Softmin(1)))
    batch = random_batch(ours)
    assert ours.loss(batch)["loss"] == theirs.loss(batch)["loss"]


@pytest.mark.parametrize("replacement", [nn.Sequential, copy.deepcopy])
def test_torchs_own_optimiser_tells_which_network_learns(replacement):
    dqn = drive(TASKS["dqn"][0], 0).algorithm
    learning, dqn.policy = dqn.policy, replacement(dqn.policy)
    dqn.q_optimizer = torch.optim.SGD(learning.parameters())
    dqn.loss(random_batch(dqn))["loss"].backward()
    assert all(weights.grad is not None for weights in learning.parameters())


def test_cloning_trains_a_new_policy():
    bc = build("algo", "algo=bc", "algo.actions=discrete", "algo.warmup_steps=0", action_dim=3)
    renew(bc, "actor_optimizer")
    before = plain(bc.policy.state_dict())
    bc.update(random_batch(bc))
    assert plain(bc.policy.state_dict()) != before


def test_a_policy_whose_logits_cannot_be_found_is_refused():
    ppo = drive(TASKS["ppo's choices"][0], 0).algorithm
    ppo.policy = nn.Sequential(ppo.best_of(ppo.make_actor()))
    ppo.joint_optimizer = ppo.optimizer(nn.ModuleList([ppo.policy, ppo.critic]))
    with pytest.raises(BadInput, match=r"as policy\.q"):
        ppo.judge(torch.zeros(1, ppo.obs_dim), torch.zeros(1, 1).long())


@pytest.mark.parametrize(("algo", "make"), [("c51", "make_q"), ("discrete_sac", "make_actor")])
def test_making_a_spare_network_changes_nothing(algo, make):
    task = [*WALK, f"algo={algo}", "algo.train_every=1", CHOICES, "device.graphs=false"]
    agent = drive(task, 23)
    getattr(agent.algorithm, make)()
    assert plain(advance(agent, 26).algorithm.state_dict()) == plain(drive(task, 26).algorithm.state_dict())


def test_gaussian_ppo_explores_around_a_variants_greedy_action():
    ppo = drive(TASKS["ppo's Gaussian"][0], 0).algorithm
    ppo.greedy = lambda obs: torch.full((ppo.action_dim,), 100.0).numpy()
    assert ppo.act(torch.zeros(ppo.obs_dim).numpy(), 0).min() > 90
