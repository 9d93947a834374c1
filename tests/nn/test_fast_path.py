import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from rl_runner import MLP
from rl_runner.nn.choices import Streams
from rl_runner.nn.distributions import Categorical, Quantiles
from rl_runner.nn.heads import Actor, GaussianActor, Greedy, QNetwork
from rl_runner.nn.mlp import infer
from rl_runner.nn.optimizer import Optimizer, torch_class
from rl_runner.nn.target import Target

LAYERS = {"relu": nn.ReLU, "elu": nn.ELU, "tanh": nn.Tanh}
SHAPES = [(5, [6, 7], 1), (5, [], 3), (200, [96, 96], 1), (200, [96, 128, 96], 3), (200, [96], 96), (1, [4], 2)]


def pair(hidden, outputs, activation="relu", inputs=4):
    """A fast MLP, and ordinary torch layers with the same weights."""
    torch.manual_seed(0)
    fast = MLP(inputs, hidden, outputs, activation=activation)
    layers = [part for layer in copy.deepcopy(fast.layers) for part in (layer, LAYERS[activation]())]
    return fast, nn.Sequential(*layers[:-1])


def gradients(net):
    return [parameter.grad for parameter in net.parameters()]


@pytest.mark.parametrize("activation", LAYERS)
@pytest.mark.parametrize(("rows", "hidden", "outputs"), SHAPES)
def test_values_and_gradients_match_plain_autograd(activation, rows, hidden, outputs):
    fast, plain = pair(hidden, outputs, activation)
    x, slope = torch.randn(rows, 4), torch.randn(rows, outputs)
    inputs = nn.Parameter(x.clone())
    with torch.no_grad():
        assert_close(fast(x), plain(x))
    (plain(x.requires_grad_()) * slope).sum().backward()
    Optimizer([*fast.parameters(), inputs], 1e-3).minimize((fast(inputs) * slope).sum())
    assert_close([*gradients(fast), inputs.grad], [*gradients(plain), x.grad], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("through_optimizer", [True, False])
@pytest.mark.parametrize("rows", [5, 200])
def test_a_module_called_many_times_before_one_backward_pass(through_optimizer, rows):
    fast, plain = pair([96, 96], 4)
    x = torch.randn(rows, 4)

    def loss(net):
        first = net(x)
        with torch.no_grad():
            between = net(x * 3)
        return (net(first) * net(x + 1) + between * first).mean() + sum(p.square().sum() for p in net.parameters())

    loss(plain).backward()
    Optimizer(fast.parameters(), 1e-3).minimize(loss(fast)) if through_optimizer else loss(fast).backward()
    assert_close(gradients(fast), gradients(plain))


@pytest.mark.parametrize("activation", LAYERS)
def test_a_module_differentiated_twice(activation):
    fast, plain = pair([6, 6], 4, activation)
    x = torch.randn(5, 4, requires_grad=True)

    def penalty(net):
        (slope,) = torch.autograd.grad(net(net(x)).square().sum(), x, create_graph=True)
        return slope.square().sum()

    penalty(plain).backward()
    Optimizer(fast.parameters(), 1e-3).minimize(penalty(fast))
    assert_close(gradients(fast), gradients(plain))


def at_computed_weights(net, x):
    return torch.func.functional_call(net, {name: 2 * weights for name, weights in net.named_parameters()}, x)


def with_a_hook_on_all_modules(net, x):
    with nn.modules.module.register_module_forward_hook(lambda m, _, y: y / 2 if type(m) is nn.Linear else y):
        return net(x)


TRANSFORMS = {
    "computed weights": at_computed_weights,
    "a hook on all modules": with_a_hook_on_all_modules,
    "a Jacobian": lambda net, x: torch.func.jacrev(net)(x),
    "autocast": lambda net, x: torch.autocast("cpu", torch.bfloat16)(net)(x).float(),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_what_torch_does_around_a_call_is_obeyed(name):
    (fast, plain), x = pair([6, 6], 4, "tanh"), torch.randn(5, 4)
    TRANSFORMS[name](plain, x).square().sum().backward()
    Optimizer(fast.parameters(), 1e-3).minimize(TRANSFORMS[name](fast, x).square().sum())
    assert_close(gradients(fast)[:-1], gradients(plain)[:-1])  # no Jacobian depends on the last bias


def test_only_the_optimisers_own_network_gets_gradients():
    (actor, plain_actor), (critic, plain_critic) = pair([8], 4), pair([8], 1)
    x = torch.randn(5, 4)
    plain_critic(plain_actor(x)).mean().backward()
    Optimizer(actor.parameters(), 1e-3).minimize(critic(actor(x)).mean())
    assert_close(gradients(actor), gradients(plain_actor))
    assert gradients(critic) == [None] * 4


def test_a_backward_pass_through_stale_weights_or_a_spent_graph_raises():
    net, _ = pair([8], 1)
    optimizer, x = Optimizer(net.parameters(), 1e-3), torch.randn(5, 4)
    stale, spent = net(x).sum(), net(x).sum()
    optimizer.minimize(spent)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        optimizer.minimize(stale)
    with pytest.raises(RuntimeError, match="second time"):
        optimizer.minimize(spent)


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize(("kind", "reference"), [("adam", torch.optim.Adam), ("rmsprop", torch.optim.RMSprop)])
def test_steps_match_torch_optim_with_clipping_and_decay(kind, reference, fast):
    net, plain = pair([8, 8], 2)
    ours = Optimizer(net.parameters(), 0.01, kind=kind, max_grad_norm=0.5, decay=0.5, decay_every=4, fast=fast)
    theirs = reference(plain.parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.StepLR(theirs, 4, 0.5)
    for step in range(10):
        x = torch.randn(5, 4) * step
        ours.decay_to(step)
        ours.minimize(net(x).square().mean())
        theirs.zero_grad()
        plain(x).square().mean().backward()
        nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
        theirs.step()
        schedule.step()
    assert_close(list(net.parameters()), list(plain.parameters()))


@pytest.mark.filterwarnings("ignore:grad and param do not obey")
@pytest.mark.parametrize("late", [False, True], ids=["from the start", "after its optimiser"])
def test_each_weight_follows_its_own_gradient_whatever_its_strides(late):
    ours, images = nn.Conv2d(3, 4, 2), torch.randn(5, 3, 4, 4)
    theirs = copy.deepcopy(ours)
    optimizer = Optimizer((ours if late else ours.to(memory_format=torch.channels_last)).parameters(), 0.01)
    ours.to(memory_format=torch.channels_last)
    reference = torch.optim.Adam(theirs.parameters(), 0.01)
    for _ in range(3):
        optimizer.minimize(ours(images).square().mean())
        reference.zero_grad()
        theirs(images).square().mean().backward()
        reference.step()
    assert_close(ours.state_dict(), theirs.state_dict())


def test_any_plain_module_trains_through_the_optimiser():
    net = nn.Linear(1, 1)
    optimizer, x = Optimizer(net.parameters(), 0.1), torch.tensor([[0.0], [1.0]])
    for _ in range(300):
        net.zero_grad()
        optimizer.minimize((net(x) - (2 * x + 1)).square().mean())
    assert (net.weight.item(), net.bias.item()) == pytest.approx((2, 1), abs=1e-3)


def test_a_target_trails_its_source():
    source = MLP(1, [], 1)
    nn.init.constant_(source.layers[0].weight, 1)
    target = Target(source)
    nn.init.constant_(source.layers[0].weight, 3)
    target.follow(0.25)
    assert target.module.layers[0].weight.item() == 1.5
    target.follow(1)
    assert target.module.layers[0].weight.item() == 3


@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("activation", LAYERS)
def test_acting_through_numpy_matches_torch_as_weights_change(activation, layer_norm):
    net = MLP(3, [8, 8], 4, activation=activation, layer_norm=layer_norm)
    obs, optimizer = np.array([3, -2, 1], np.float32), Optimizer(net.parameters(), 0.1)
    heads = [Actor(net), Actor(net, "clip"), GaussianActor(net), QNetwork(net, True), Greedy(QNetwork(net, True))]
    heads += [Quantiles(net, 2, False), Categorical(Streams([net, MLP(3, [], 2)]), torch.tensor([-1.0, 3.0]), True)]
    for _ in range(3):
        for head in [*heads, *copy.deepcopy(heads)]:
            np.testing.assert_allclose(infer(head, obs), head(torch.tensor(obs[None]))[0].detach(), atol=1e-5)
        optimizer.minimize(net(torch.ones(2, 3)).sum())


def test_a_subclass_that_changes_forward_is_not_bypassed_when_acting():
    class Silent(Actor):
        def forward(self, obs):
            return super().forward(obs) * 0

    assert infer(Silent(MLP(1, [4], 1)), np.ones(1, np.float32)) == 0


def test_nor_is_one_that_changes_a_distribution():
    class Silent(Quantiles):
        def each(self, obs):
            return super().each(obs) * 0

    assert infer(Silent(MLP(1, [4], 2), 2, False), np.ones(1, np.float32)) == 0


@pytest.mark.parametrize(("kind", "fast"), [("adamw", True), ("adamw", False), ("torch.optim:Adamax", True)])
@pytest.mark.parametrize("frozen", ["layers.0", "layers"])
def test_a_layer_frozen_from_the_start_learns_once_thawed_and_resumes(kind, fast, frozen):
    def built():
        torch.manual_seed(0)
        net = MLP(3, [8], 2, fast=fast)
        net.get_submodule(frozen).requires_grad_(False)
        return net, Optimizer(net.parameters(), 0.01, kind=kind, weight_decay=0.1, fast=fast)

    (net, optimizer), theirs, x = built(), built()[0], torch.randn(16, 3)
    reference = torch_class(kind)(theirs.parameters(), 0.01, weight_decay=0.1)
    for step in range(12):
        if step == 8:
            saved, (net, optimizer) = (net.state_dict(), optimizer.state_dict()), built()
            net.load_state_dict(saved[0])
            optimizer.load_state_dict(saved[1])
        for module in (net, theirs):
            module.get_submodule(frozen).requires_grad_(step >= 4)
        optimizer.minimize(net(x).square().mean())
        reference.zero_grad()
        theirs.plain(x.clone().requires_grad_()).square().mean().backward()
        reference.step()
    torch.testing.assert_close(net.state_dict(), theirs.state_dict(), atol=2e-5, rtol=0)
