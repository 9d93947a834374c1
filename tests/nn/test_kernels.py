"""The compiled kernels on every instruction set that this CPU runs, against torch in double precision."""

import copy
import io
import random

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from rl_runner import MLP
from rl_runner.nn.optimizer import Optimizer
from rl_runner.speed import native

LIBRARIES = native.libraries()
ACTIVATIONS = ("relu", "elu", "tanh")


@pytest.fixture(params=list(LIBRARIES))
def library(request, monkeypatch):
    monkeypatch.setattr(native, "libraries", lambda: {request.param: LIBRARIES[request.param]})
    torch.manual_seed(0)


def passes(net, x, slope):
    """The output without and with a tape, then every gradient."""
    x = nn.Parameter(x.clone())
    with torch.no_grad():
        untaped = net(x)
    output = net(x)
    Optimizer([x, *net.parameters()], 0.0).minimize((output * slope).sum())
    return [untaped, output.detach(), x.grad, *(parameter.grad for parameter in net.parameters())]


def test_a_machine_that_can_run_the_kernels_has_them():
    assert native.missing_kernels() is None


def test_random_shapes_match_double_precision(library):
    rng, sizes = random.Random(0), [1, 2, 5, 6, 7, 8, 15, 16, 17, 33, 63, 64, 65, 130]
    shapes = [[rng.choice(sizes) for _ in range(rng.randint(3, 6))] for _ in range(60)]
    for rows, inputs, *hidden, outputs in [*shapes, [600, 3, 20, 2], [9, 3, 2100, 130, 2]]:
        net = MLP(inputs, hidden, outputs, activation=rng.choice(ACTIVATIONS))
        x, slope = torch.randn(rows, inputs) * 3, torch.randn(rows, outputs)
        assert type(net(nn.Parameter(x)).grad_fn).__name__ == "_NodeBackward"
        expected = passes(copy.deepcopy(net).double(), x.double(), slope.double())
        assert_close(passes(net, x, slope), expected, check_dtype=False, atol=5e-5, rtol=1e-5)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_are_accurate_over_the_whole_range_and_pass_nan_on(library, activation):
    net = MLP(1, [1], 1, activation=activation).requires_grad_(False)
    for layer in net.layers:
        layer.weight.fill_(1), layer.bias.zero_()
    sizes = torch.logspace(-30, 30, 2000)
    x = torch.cat([sizes, -sizes, torch.tensor([0, torch.inf, -torch.inf, torch.nan])]).unsqueeze(1)
    expected = getattr(nn.functional, activation)(x.double()).float()
    assert_close(net(x), expected, atol=0, rtol=5e-7, equal_nan=True)


def test_wide_relu_layers_that_skip_zeros_match_double_precision(library):
    rng, sizes = random.Random(0), [64, 100, 128, 129, 136, 150, 200, 256, 300]
    for _ in range(25):
        rows, *hidden = (rng.choice(sizes) for _ in range(rng.randint(3, 4)))
        net = MLP(rng.choice([3, 70]), hidden, rng.choice([1, 5, 140]))
        for layer in net.layers:
            # Whole numbers sum exactly, so no unit is on in one precision and off in the other.
            layer.weight.data = torch.randint(-1, 2, layer.weight.shape).float()
            layer.bias.data.fill_(rng.choice([-9, 0, 9]))  # mostly zeros, half, and too few to skip
        x, slope = (torch.randint(-1, 2, (rows, n)).float() for n in (net.layers[0].in_features, len(layer.bias)))
        expected = passes(copy.deepcopy(net).double(), x.double(), slope.double())
        assert_close(passes(net, x, slope), expected, check_dtype=False, atol=0, rtol=1e-6)


@pytest.mark.parametrize("rows", [4097, 6144])
def test_a_batch_that_goes_in_blocks_matches_double_precision(library, rows):
    net = MLP(3, [20, 9], 2)
    for layer in net.layers:
        layer.weight.data, layer.bias.data = (torch.randint(-1, 2, t.shape).float() for t in layer.parameters())
    x, slope = (torch.randint(-1, 2, (rows, width)).float() for width in (3, 2))
    expected = passes(copy.deepcopy(net).double(), x.double(), slope.double())
    assert_close(passes(net, x, slope), expected, check_dtype=False, atol=0, rtol=0)


def test_skipping_zeros_does_not_skip_nan(library):
    net, x = MLP(3, [256, 256], 1), torch.randn(256, 3)
    x[7, 1] = torch.nan
    assert net(x).isnan().nonzero().tolist() == [[7, 0]]
    assert passes(net, x, torch.ones(256, 1))[5].isnan().any()  # the middle layer's weights


def test_inputs_may_be_strided_repeated_or_empty(library):
    net, table = MLP(4, [9], 3), torch.randn(20, 20)
    for x in (table[::2, 3:7], table[:, ::5], table[:4].t(), table[:1, :4].expand(6, 4), table[:0, :4]):
        assert_close(net(x), net.plain(x))
        expected = torch.autograd.grad(net.plain(x).sum(), list(net.parameters()))
        Optimizer(net.parameters(), 0.0).minimize(net(x).sum())
        assert_close([parameter.grad for parameter in net.parameters()], list(expected))


@pytest.mark.parametrize("rows", [300, 4100])
def test_sums_do_not_depend_on_the_number_of_threads(library, rows):
    net, x, slope = MLP(70, [200, 130], 3), torch.randn(rows, 70), torch.randn(rows, 3)
    alone = passes(copy.deepcopy(net), x, slope)
    torch.set_num_threads(3)
    try:
        assert_close(passes(net, x, slope), alone, atol=0, rtol=0)
    finally:
        torch.set_num_threads(1)


@pytest.mark.parametrize("max_norm", [None, 0.1, 1e6])
def test_adam_matches_torch_on_tensors_of_odd_sizes(library, max_norm):
    ours = [nn.Parameter(torch.randn(shape)) for shape in [(), (3,), (7, 5), (16,), (33, 2)]]
    theirs = copy.deepcopy(ours)
    optimizer, reference = Optimizer(ours, 0.01, max_grad_norm=max_norm), torch.optim.Adam(theirs, 0.01)
    for _ in range(30):
        optimizer.minimize(sum(p.sin().sum() for p in ours))
        reference.zero_grad()
        sum(p.sin().sum() for p in theirs).backward()
        nn.utils.clip_grad_norm_(theirs, max_norm or torch.inf)
        reference.step()
    assert_close(ours, theirs)


@pytest.mark.parametrize("way", ["kernel", "foreach", "plain"])
@pytest.mark.parametrize("centered", [False, True])
def test_rmsprop_matches_torch(library, monkeypatch, centered, way):
    if way == "foreach":  # as on a GPU
        monkeypatch.setattr(native, "libraries", dict)
    ours = [nn.Parameter(torch.randn(shape)) for shape in [(), (3,), (7, 5), (33, 2)]]
    theirs, settings = copy.deepcopy(ours), {"eps": 0.01, "weight_decay": 0.1}
    kind = "centered_" * centered + "rmsprop"
    optimizer = Optimizer(ours, 0.01, kind=kind, betas=(0, 0.95), max_grad_norm=5, fast=way != "plain", **settings)
    reference = torch.optim.RMSprop(theirs, 0.01, 0.95 if centered else 0.99, centered=centered, **settings)
    for _ in range(20):
        optimizer.minimize(sum(p.sin().sum() for p in ours))
        reference.zero_grad()
        sum(p.sin().sum() for p in theirs).backward()
        nn.utils.clip_grad_norm_(theirs, 5)
        reference.step()
    assert_close(ours, theirs)


@pytest.mark.filterwarnings("ignore:grad and param do not obey")
def test_weights_that_are_replaced_are_followed():
    net, x = MLP(4, [4], 2), torch.randn(5, 4)
    optimizer = Optimizer(net.parameters(), 0.1)
    for new in (torch.randn(4, 4), torch.randn(4, 4).t()):
        net(x)
        net.layers[0].weight.data = new
        assert_close(net(x), net.plain(x))
        before = new.clone()
        optimizer.minimize(net(x).sum())
        assert not torch.equal(net.layers[0].weight, before)


def test_shapes_that_do_not_fit_raise_torchs_own_error():
    net = MLP(4, [8], 2)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        net(torch.randn(5, 3))
    net.layers[1] = nn.Linear(9, 2)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        net(torch.randn(5, 4))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_used_module_can_be_pickled_traced_and_exported():
    net, x, other = MLP(4, [8], 2), torch.randn(5, 4), torch.randn(5, 4)
    expected, file = net(other), io.BytesIO()
    torch.save(net, file)
    file.seek(0)
    with torch.no_grad():
        copies = torch.load(file, weights_only=False), torch.jit.trace(net, x), torch.export.export(net, (x,)).module()
        for made in copies:
            assert_close(made(other), expected)


def test_without_the_kernels_torch_does_the_same_work(monkeypatch):
    net, x, slope = MLP(4, [8], 2), torch.randn(5, 4), torch.randn(5, 2)
    expected = passes(copy.deepcopy(net), x, slope)
    monkeypatch.setattr(native, "libraries", dict)
    assert_close(passes(net, x, slope), expected)
