"""The network as a part, the count of critics, and the optimiser's options."""

import json

import numpy as np
import pytest
import torch
from grid import overrides_for
from parts import TINY, WALK, build, drive, fingerprint, plain, returns
from torch import nn
from torch.testing import assert_close
from user_parts import SignStep

import rl_runner
from rl_runner import MLP, Actor, GaussianActor
from rl_runner.nn.heads import infer_each
from rl_runner.nn.initial import orthogonal
from rl_runner.nn.mlp import infer, outputs
from rl_runner.nn.modes import switched_for_acting
from rl_runner.nn.noisy import with_noise
from rl_runner.nn.optimizer import Optimizer
from rl_runner.nn.target import Target
from rl_runner.policies.evaluate import play, score
from rl_runner.policies.export import to_onnx

NORMED = "network=user_parts:Normed"


@pytest.mark.parametrize("network", ["network=residual algo.layer_norm=true algo.activation=mish", NORMED])
@pytest.mark.parametrize("algo", ["td3", "sac", "td7", "dqn algo.noisy=true algo.dueling=true"])
@pytest.mark.sampled
def test_any_algorithm_takes_any_network(here, algo, network):
    algo, *options = algo.split()
    overrides = [*overrides_for(here, algo, "uniform", "env"), *network.split(), *options]
    rl_runner.train([*overrides, "total_steps=53"])
    run = rl_runner.train(overrides)
    assert fingerprint(run) == fingerprint(rl_runner.train([*overrides, "device.graphs=false", "out=unbroken"]))
    assert json.loads((run / "run.json").read_text())["recorded"]
    policy = rl_runner.load_policy(run)
    assert score(play(policy, policy.config))["return_mean"] == returns(run)[100]
    if algo in ("sac", "dqn"):
        assert to_onnx(policy)  # which checks the model against the policy


def test_batch_norm_and_dropout_learn_a_task(here):
    overrides = ["env=toys:Bandit", "algo.hidden=[32]", "algo.batch_size=32", "algo.lr=3e-3", "total_steps=300"]
    assert returns(rl_runner.train([*TINY, "algo=dqn", "env.kwargs.discrete=true", NORMED, *overrides]))[300] == 0


def test_acting_moves_no_statistics_and_drops_nothing_whereas_updates_do():
    agent = drive([*WALK, NORMED, "algo.exploration.start=0"], 30)
    algorithm, obs = agent.algorithm, np.ones(3, np.float32)
    before = plain(algorithm.policy.state_dict()), plain(torch.get_rng_state())
    assert len({algorithm.explore_in_mode(obs[None], 30, 0).item() for _ in range(10)}) == 1
    assert (plain(algorithm.policy.state_dict()), plain(torch.get_rng_state())) == before
    assert all(module.training for module in algorithm.policy.modules())
    assert algorithm.policy.net[1].num_batches_tracked == algorithm.updates // 2 == 5
    assert_close(algorithm.actor_target.module.net[1].running_mean, algorithm.policy.net[1].running_mean)


class Shifted(MLP):
    def forward(self, x):
        return super().forward(x) + 100 * self.training


def test_an_mlp_with_its_own_forward_is_switched_for_acting():
    assert switched_for_acting([MLP(3, [4], 2), own := Shifted(3, [4], 2)]) == [own]


def test_noise_keeps_an_mlps_own_forward():
    noisy, x = with_noise(Shifted(3, [4], 2), 0.5, torch.randn), torch.ones(1, 3)
    assert noisy(x).min() > 50 and not noisy(x).equal(noisy(x))


@pytest.mark.parametrize(
    "fill",
    [
        lambda layer: nn.init.normal_(layer.weight),
        lambda layer: layer.load_state_dict(nn.Linear(3, 3).state_dict()),
        lambda layer: (layer.weight.data.normal_(), layer.bias.data.zero_()),
    ],
    ids=["nn.init", "pretrained", "through data"],
)
def test_an_algorithms_first_weights_leave_a_users_own_alone(fill):
    net = MLP(3, [3], 3)
    fill(net.layers[0])
    own, last = plain(net.layers[0].state_dict()), net.layers[1].weight
    for gain in (0.5, 2.0):
        orthogonal(net, last=gain)
        assert plain(net.layers[0].state_dict()) == own
        assert_close(last @ last.T, gain**2 * torch.eye(3))


def test_a_residual_network_worked_by_hand():
    net = build("algo", "network=residual", "algo.hidden=[2]", obs_dim=1).policy.net
    for parameter in net.parameters():
        nn.init.constant_(parameter, 1.0 if parameter.dim() == 2 else 0.0)
    assert net(torch.tensor([[1.0], [-1.0]])).flatten().tolist() == [2 * (1 + 2 * 2), 2 * (-1 + 0)]


@pytest.mark.parametrize("algo", ["ddpg", "td3", "sac", "td7"])
def test_every_actor_critic_trains_as_many_critics_as_asked(tmp_path, algo):
    overrides = [*overrides_for(tmp_path, algo, "prioritized", "env"), "algo.critics=3"]
    first, trained = (drive(overrides, steps).algorithm.critics for steps in (0, 60))
    pairs = list(zip(getattr(first, "nets", first), getattr(trained, "nets", trained), strict=True))
    assert len(pairs) == 3 and all(plain(a.state_dict()) != plain(b.state_dict()) for a, b in pairs)


def test_the_target_is_the_smallest_of_all_critics():
    ours = build("algo", "algo=ddpg", "algo.critics=3")
    for net, value in zip(ours.critics_target.module.nets, (2.0, 3.0, -1.0), strict=True):
        net.layers[-1].weight.zero_(), net.layers[-1].bias.fill_(value)
    assert ours.target_value(torch.ones(1, 2), torch.ones(1, 1)) == -1


@pytest.mark.parametrize("path", ["kernels", "torch alone", "plain"])
@pytest.mark.parametrize(
    ("kind", "reference"), [("adam", torch.optim.Adam), ("adamw", torch.optim.AdamW), ("rmsprop", torch.optim.RMSprop)]
)
def test_the_optimisers_constants_match_torch_optim(monkeypatch, kind, reference, path):
    if path == "torch alone":
        monkeypatch.setattr("rl_runner.speed.native.libraries", dict)
    settings = {"eps": 0.01, "weight_decay": 0.3} | ({} if kind == "rmsprop" else {"betas": (0.5, 0.8)})
    ours, theirs = (nn.Parameter(torch.linspace(-1, 1, 37)) for _ in range(2))
    optimizer = Optimizer([ours], 0.05, kind=kind, max_grad_norm=2.0, fast=path != "plain", **settings)
    torch_optimizer = reference([theirs], 0.05, **settings)
    for step in range(10):
        optimizer.minimize((ours * step).sin().sum())
        torch_optimizer.zero_grad()
        (theirs * step).sin().sum().backward()
        nn.utils.clip_grad_norm_([theirs], 2.0)
        torch_optimizer.step()
    assert_close(ours, theirs)


def test_the_options_reach_the_optimisers_and_the_temperature_does_not_decay():
    ours = build("algo", "algo=sac", "algo.optimizer=adamw", "algo.weight_decay=0.5", "algo.betas=[0.5,0.6]")
    assert ours.critic_optimizer._constants == ("adamw", (0.5, 0.6), 1e-8, 0.5)
    assert ours.temperature_optimizer._constants.weight_decay == 0


@pytest.mark.parametrize("kind", ["user_parts:SignStep", "torch.optim:RAdam"])
@pytest.mark.second_tier
def test_a_users_optimiser_resumes_exactly(here, kind):
    overrides = [*WALK, f"algo.optimizer={kind}", "algo.lr_decay=0.5", "algo.lr_decay_every=45"]
    rl_runner.train([*overrides, "total_steps=50"])
    unbroken = rl_runner.train([*overrides, "device.graphs=false", "out=unbroken"])
    assert fingerprint(rl_runner.train(overrides)) == fingerprint(unbroken)


def test_a_users_optimiser_takes_its_own_steps():
    weight = nn.Parameter(torch.ones(1))
    optimizer = Optimizer([weight], 0.25, kind=f"user_parts:{SignStep.__name__}")
    optimizer.minimize(100 * weight.sum())
    assert weight == 0.75


@pytest.mark.parametrize(("name", "layer"), [("silu", nn.SiLU), ("gelu", nn.GELU), ("mish", nn.Mish)])
def test_smooth_activations(name, layer):
    net, x = MLP(3, [8], 2, activation=name), torch.randn(4, 3)
    expected = net.layers[1](layer()(net.layers[0](x)))
    assert_close(net(x), expected)
    assert_close(torch.from_numpy(infer(net, x[0].numpy())), expected[0])


def test_acting_follows_a_patched_head_and_an_empty_one_acts_like_its_parent(monkeypatch):
    net, obs = MLP(3, [64], 2), np.ones(3, np.float32)
    assert np.array_equal(infer(type("Empty", (Actor,), {})(net), obs), infer(Actor(net), obs))
    monkeypatch.setattr(Actor, "finish", lambda self, output: torch.zeros_like(output))
    monkeypatch.setattr(GaussianActor, "sample", lambda self, obs, noise: (noise * 2, None))
    assert not infer(Actor(net), obs).any()
    assert GaussianActor(net).explore(obs, np.ones(1)) == 2
    monkeypatch.setattr(MLP, "forward", lambda self, x: x * 3)
    assert infer(net, obs).tolist() == [3, 3, 3]


def test_acting_and_evaluation_follow_a_replaced_forward(monkeypatch):
    actor, rows = Actor(MLP(3, [8], 3)), np.ones((2, 3), np.float32)
    for owner, forward in [(actor, torch.neg), (actor.net, torch.neg), (MLP, lambda self, x: -x)]:
        with monkeypatch.context() as patch:
            patch.setattr(owner, "forward", forward)
            expected = actor(torch.tensor(rows)).numpy()
            for actions in (infer(actor, rows[0]), outputs(actor, rows)[0], infer_each(actor, rows)[0]):
                assert actions == pytest.approx(expected[0])


def test_a_parametrised_layer_and_a_hook_on_a_weight_take_effect():
    net, x = MLP(3, [8], 2), torch.randn(4, 3)
    net.layers[1].bias.register_hook(torch.zeros_like)
    Optimizer(net.parameters(), 0.1).minimize(net(x).sum())
    assert not net.layers[1].bias.grad.any()
    net = MLP(3, [8], 2)
    nn.utils.parametrizations.weight_norm(net.layers[0])
    assert_close(net(x), net.layers[1](net.layers[0](x).relu()))


def test_a_gaussian_actor_explores_as_it_samples():
    actor, obs, noise = GaussianActor(MLP(3, [8], 2)), np.ones(3, np.float32), np.ones(1, np.float32)
    expected = actor.sample(torch.ones(1, 3), torch.ones(1, 1))[0].item()
    assert actor.explore(obs, noise)[0] == pytest.approx(expected, abs=1e-6)


def test_a_target_follows_a_replaced_layer_and_refuses_a_lost_weight():
    target = Target(net := nn.Sequential(nn.Linear(2, 1)))
    net[0] = nn.Linear(2, 1)
    target.follow()
    assert torch.equal(target.module[0].weight, net[0].weight)
    nn.utils.parametrizations.weight_norm(net[0])
    with pytest.raises(rl_runner.BadInput, match=r"target's 0\.weight"):
        target.follow()
