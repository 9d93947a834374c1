"""Norms, dropout, noise and bfloat16 in the kernels, against the ordinary modules under plain autograd."""

import copy
import inspect
import pickle
import textwrap
from functools import partial

import pytest
import torch
from parts import build
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from rl_runner import MLP
from rl_runner.algorithms import td7
from rl_runner.buffers.sum_tree import SumTree
from rl_runner.nn import heads, mlp
from rl_runner.nn.encoders import Convolutions
from rl_runner.nn.layers import BatchRenorm, Skip, Stack, UnitBatchNorm, UnitLinear, UnitRMSNorm
from rl_runner.nn.mlp import infer, infer_l1_normed, l1_normed
from rl_runner.nn.noisy import NoisyMLP
from rl_runner.nn.optimizer import Optimizer
from rl_runner.speed import native
from rl_runner.speed.gaussian import fused_sample
from rl_runner.speed.precision import at_precision
from rl_runner.speed.runtime import slow_precision

LIBRARIES = native.libraries()
pytestmark = pytest.mark.skipif(not LIBRARIES, reason="no kernels on this machine")


@pytest.fixture(params=list(LIBRARIES))
def library(request, monkeypatch):
    monkeypatch.setattr(native, "libraries", lambda: {request.param: LIBRARIES[request.param]})
    torch.manual_seed(0)


def same_noise(size):
    return torch.randn(size, generator=torch.Generator().manual_seed(1))


def renormed(width, warmup):
    layers = [MLP(5, [], width), nn.ReLU(), BatchRenorm(width, 0.3, warmup), MLP(width, [], 3)]
    return Stack(BatchRenorm(5, 0.3, warmup), *layers, fast=True)


def blocks(width):
    block = [UnitLinear(7, width), UnitBatchNorm(width), nn.ReLU(), UnitLinear(width, 7), UnitBatchNorm(7), nn.ReLU()]
    return Stack(UnitLinear(5, 7), Skip(*block, fast=True), UnitRMSNorm(7), nn.Linear(7, 3), fast=True)


NETS = {
    "layer norm": lambda width: MLP(5, [width, 20], 3, layer_norm=True),
    "layer norm and elu": lambda width: MLP(5, [width], 3, layer_norm=True, activation="elu"),
    "renorm": lambda width: renormed(width, 0),
    "renorm warming up": lambda width: renormed(width, 1),
    "blocks": blocks,
    "bare ends": lambda width: Stack(nn.ReLU(), nn.Linear(5, width), nn.LayerNorm(width), nn.ReLU(), fast=True),
    "noisy": lambda width: NoisyMLP(MLP(5, [width, 9], 3), 0.5, same_noise),
    "noisy with norms": lambda width: NoisyMLP(MLP(5, [width], 3, layer_norm=True), 0.5, same_noise),
}


def pair(name, width):
    """A network with nothing left at its first value, and its copy in double precision, which torch computes."""
    net = NETS[name](width)
    for tensor in net.state_dict().values():
        if tensor.is_floating_point():
            tensor.mul_(torch.rand_like(tensor) + 0.5).add_(0.1 * torch.rand_like(tensor))
    plain = copy.deepcopy(net).double()
    if isinstance(plain, NoisyMLP):
        plain._normal = lambda size: same_noise(size).double()
    return net, plain


def passes(net, x, loss=lambda net, x: net(x).sin().sum()):
    """The loss, every gradient, and the running statistics."""
    x = nn.Parameter(x.to(next(net.parameters()).dtype))
    value = loss(net, x)
    Optimizer([x, *net.parameters()], 0.0).minimize(value)
    return [value.detach(), x.grad, *(parameter.grad for parameter in net.parameters()), *net.buffers()]


def assert_near(ours, expected, tolerance=1e-4):
    for one, other in zip(ours, expected, strict=True):
        assert_close(one, other, check_dtype=False, rtol=tolerance, atol=tolerance * (1 + other.abs().max().item()))


def penalty(net, x):
    output = net(x)
    (slope,) = torch.autograd.grad(output.sin().sum(), x, create_graph=True)
    return slope.square().sum() + output.sum()


@pytest.mark.filterwarnings("ignore:grad and param do not obey")
@pytest.mark.parametrize("name", NETS)
def test_values_gradients_and_statistics_in_both_modes(library, name):
    for rows, width in [(3, 4), (17, 32), (40, 300)]:
        net, plain = pair(name, width)
        for training in (True, True, False):
            x = torch.randn(5, rows).t() * 2 + 1
            assert_near(passes(net.train(training), x), passes(plain.train(training), x))
        assert type(net.train()(x).grad_fn).__name__ == "_NodeBackward"


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", NETS)
def test_second_derivatives(name, training):
    torch.manual_seed(0)
    net, plain = pair(name, 18)
    x = torch.randn(9, 5)
    assert_near(passes(net.train(training), x, penalty), passes(plain.train(training), x, penalty))


def test_renormalisation_at_its_bounds_and_with_a_dead_unit(library):
    net = Stack(BatchRenorm(5, warmup=0), fast=True)
    x = torch.randn(8, 5) * torch.tensor([0, 0.1, 1, 20, 1]) + torch.tensor([0, 0, 9, 0, -9])
    plain = copy.deepcopy(net).double()
    assert_near(passes(net, x), passes(plain, x))


@pytest.mark.parametrize("loss", [lambda net, x: net(x).sin().sum(), penalty])
@pytest.mark.parametrize("layer_norm", [False, True])
def test_dropout_has_one_mask_for_a_pass_and_its_gradients(library, layer_norm, loss):
    net, x = MLP(5, [21], 3, layer_norm=layer_norm, activation="tanh"), torch.randn(30, 5)
    plain, probe = copy.deepcopy(net).double(), mask_showing(21, 0.25, layer_norm)
    net.dropout = 0.25
    torch.manual_seed(5)
    kept = probe(torch.ones(30, 1)) > 0
    plain.layers[0].register_forward_hook(lambda _, __, y: y * kept / 0.75)
    torch.manual_seed(5)
    assert_near(passes(net, x, loss), passes(plain, x, loss))


def mask_showing(width, rate, layer_norm=False):
    """Its output is positive where a unit was kept."""
    net = MLP(1, [width], width, layer_norm=layer_norm).requires_grad_(False)
    net.layers[0].weight.fill_(1), net.layers[1].weight.copy_(torch.eye(width))
    net.layers[0].bias.zero_(), net.layers[1].bias.zero_()
    net.dropout = rate
    return net


@pytest.mark.parametrize("rate", [0.01, 0.5])
def test_dropout_is_at_its_rate_independent_and_off_in_evaluation(library, rate):
    net, x = mask_showing(200, rate), torch.ones(2000, 1)
    first, second = net(x), net(x)
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    scores = [((output == 0).float() - rate) / (rate * (1 - rate)) ** 0.5 for output in (first, second)]
    neighbours = [scores[1], scores[0].roll(1, 0), scores[0].roll(1, 1), scores[0].roll(16, 1)]
    for products in (scores[0], *(scores[0] * other for other in neighbours)):
        assert abs(products.mean()) < 4 / products.numel() ** 0.5
    assert scores[0].mean(0).std() == pytest.approx(2000**-0.5, rel=0.2)
    assert net.eval()(x).unique() == 1


def test_sums_do_not_depend_on_the_number_of_threads(library):
    net, x = blocks(600), torch.randn(70, 5)
    alone = passes(copy.deepcopy(net), x)
    torch.set_num_threads(3)
    try:
        assert_close(passes(net, x), alone, atol=0, rtol=0)
    finally:
        torch.set_num_threads(1)


def test_a_stack_calls_what_is_hooked_overridden_or_unknown(monkeypatch):
    class Silent(BatchRenorm):
        def forward(self, x):
            return super().forward(x) * 0

    x, hooked = torch.randn(4, 3), nn.LayerNorm(3)
    hooked.register_forward_hook(lambda _, __, y: y * 0)
    for layer in (Silent(3), hooked, nn.Threshold(99, 0)):
        assert not Stack(nn.Linear(3, 3), layer, nn.ReLU(), fast=True)(x).any()
        assert torch.equal(Skip(nn.Linear(3, 3), layer, fast=True)(x), x)
    monkeypatch.setattr(nn.ReLU, "forward", lambda self, x: x * 0)
    assert not Stack(nn.Linear(3, 3), nn.ReLU(), fast=True)(x).any()


def test_what_torch_refuses_is_still_refused():
    with pytest.raises(ValueError, match="more than 1 value"):
        Stack(UnitBatchNorm(3), fast=True)(torch.ones(1, 3))
    with pytest.raises(RuntimeError, match="normalized_shape"):
        Stack(nn.Linear(3, 4), nn.LayerNorm(5), fast=True)(torch.ones(2, 3))


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 64, 64), (7, 65, 101), (300, 531, 70)])
def test_bfloat16_rounds_each_products_operands_and_nothing_else(rows, inputs, outputs):
    if not native.library().has_quick_bfloat16():
        pytest.skip("the kernels leave bfloat16 to torch on this CPU")
    torch.manual_seed(0)
    net, x, slope = MLP(inputs, [], outputs), torch.randn(rows, inputs), torch.randn(rows, outputs)
    weight, bias = (parameter.detach() for parameter in net.parameters())
    rough_x, rough_weight, rough_slope = (t.bfloat16().double() for t in (x, weight, slope))
    expected = [rough_x @ rough_weight.T + bias, rough_slope @ rough_weight, rough_slope.T @ rough_x, slope.sum(0)]
    gradients = at_precision("bfloat16", passes, net, x, lambda net, x: (net(x) * slope).sum())[1:]
    assert_near([at_precision("bfloat16", net, x), *gradients], expected, 2e-6)
    assert_near([net(x)], [x.double() @ weight.double().T + bias], 2e-6)
    x[0, 0] = torch.nan
    assert at_precision("bfloat16", net, x).isnan().any(1).tolist() == [True] + [False] * (rows - 1)


@pytest.mark.parametrize(
    ("layer", "shape", "rounds"),
    [
        (lambda: nn.Linear(64, 64), (5, 64), True),
        (lambda: nn.Conv2d(3, 4, 3, stride=2), (2, 3, 9, 9), True),
        (lambda: nn.Linear(63, 64), (5, 63), False),
        (lambda: MLP(17, [256], 1), (5, 17), False),
    ],
)
def test_anyones_wide_layers_are_rounded_and_give_float32(layer, shape, rounds):
    torch.manual_seed(0)
    net, x = layer(), torch.randn(shape)
    rough = at_precision("bfloat16", net, x)
    assert rough.dtype is torch.float32 and torch.equal(rough, net(x)) != rounds
    assert functional.mse_loss(rough, net(x)) < 1e-4


@pytest.mark.parametrize("name", NETS)
def test_acting_gives_the_row_that_torch_gives(library, name):
    net, plain = pair(name, 33)
    x, noisy = torch.randn(1, 5), name.startswith("noisy")
    assert_near([torch.tensor(infer(net.train(noisy), x[0].numpy()))], plain.train(noisy)(x.double()))


def test_a_noisy_layer_too_large_for_the_cache_is_taken_in_bands(library):
    net = NoisyMLP(MLP(1030, [1100], 130), 0.5, same_noise)
    plain, x = copy.deepcopy(net).double(), torch.randn(7, 1030)
    plain._normal = lambda size: same_noise(size).double()
    assert_near(passes(net, x), passes(plain, x))
    with torch.no_grad():
        assert_near([net(x), torch.tensor(infer(net, x[0].numpy()))], [plain(x.double()), plain(x.double())[0]])


def test_td7s_norm_is_fused_until_it_is_changed(library, monkeypatch):
    net = MLP(5, [9], 21)
    rows = torch.randn(6, 5) * torch.tensor([0, 1e-10, 1, 1, 1, 100])[:, None]
    for layer in net.layers:
        nn.init.zeros_(layer.bias)  # so two rows are below the clamp

    def normed(net, x):
        return l1_normed(td7.average_l1_norm, net, x)

    assert type(normed(net, rows).grad_fn).__name__ == "_NodeBackward"
    for x in rows.split(2):
        for loss in (lambda net, x: normed(net, x).sin().sum(), lambda net, x: penalty(partial(normed, net), x)):
            assert_near(passes(copy.deepcopy(net), x, loss), passes(copy.deepcopy(net).double(), x, loss))
    monkeypatch.setattr(td7.average_l1_norm, "__code__", (lambda x: x * 0).__code__)  # as an edit of its file
    assert not normed(net, rows).any() and not infer_l1_normed(td7.average_l1_norm, net, rows[3].numpy()).any()


@pytest.mark.parametrize("options", ["", "algo.layer_norm=true", "algo.activation=silu", "device.fast=false"])
@pytest.mark.parametrize("algo", ["td7", "td3", "sac"])
def test_acting_outside_torch_gives_the_policys_actions(algo, options):
    policy, obs = build("algo", f"algo={algo}", *options.split(), action_dim=2).policy, torch.randn(3, 2)
    assert_near([torch.tensor(infer(policy, obs[0].numpy()))], policy(obs[:1]))
    assert_near([torch.tensor(mlp.outputs(policy, obs.numpy()))], [policy(obs)])


@pytest.mark.parametrize("twice", [False, True])
@pytest.mark.parametrize(("rows", "width"), [(1, 1), (50, 3), (7, 17)])
def test_the_squashed_gaussian_far_into_its_tails_and_past_its_clamp(library, rows, width, twice):
    output, noise = torch.randn(rows, 2 * width) * torch.logspace(-1, 1.5, rows)[:, None], torch.randn(rows, width)

    def results(sample, output, noise):
        action, log_prob = sample(output.requires_grad_(), noise, (-20.0, 2.0))
        (slope,) = torch.autograd.grad((action * noise).sum() + log_prob.sum(), output, create_graph=twice)
        return action, log_prob, slope, *(torch.autograd.grad(slope.square().sum(), output) if twice else ())

    ours = results(partial(fused_sample, heads.squashed), output.clone(), noise)
    assert type(ours[0].grad_fn).__name__ == "_NodeBackward"
    assert_close(
        ours, results(heads.squashed, output.double(), noise.double()), check_dtype=False, rtol=1e-4, atol=1e-4
    )


def test_an_edit_of_the_gaussians_formula_is_followed_and_nan_comes_through(monkeypatch):
    actor, obs, noise = (
        heads.GaussianActor(MLP(3, [], 4)),
        torch.tensor([[0, 1, 2], [0, torch.nan, 0]]),
        torch.ones(2, 2),
    )
    assert torch.cat(actor.sample(obs, noise), 1).isnan().tolist() == [[False] * 3, [True] * 3]
    monkeypatch.setattr(heads.squashed, "__code__", (lambda output, noise, limits: (noise, noise[:, :1])).__code__)
    assert actor.sample(obs, noise)[0] is noise


def test_the_sum_trees_kernels_give_torchs_sums_and_draws(monkeypatch):
    def history():
        tree, generator, drawn = SumTree(3000, torch.device("cpu")), torch.Generator().manual_seed(0), []
        for count in (1, 700, 50):
            tree.set(torch.randint(3000, (count,), generator=generator), torch.rand(count, generator=generator) + 0.01)
            drawn.append(tree.sample(200, generator))
        return drawn, tree.state_dict()

    ours = history()
    with pytest.raises((IndexError, RuntimeError)):
        SumTree(5, torch.device("cpu")).set(torch.tensor([32]), torch.ones(1))
    monkeypatch.setattr(native, "libraries", dict)
    assert_close(ours, history(), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("shape", "layers", "padding"),
    [
        ((7, 4, 10, 10), [(16, 3, 1)], 0),
        ((2, 4, 44, 52), [(32, 8, 4), (20, 4, 2), (17, 3, 1)], 0),
        ((31, 1, 26, 29), [(3, 5, 5), (64, 5, 5)], 0),
        ((3, 3, 19, 23), [(5, 3, 1), (2, 9, 2), (3, 1, 1)], 2),
    ],
)
def test_convolutions(library, shape, layers, padding):
    net, x = Convolutions(shape[1], layers, padding), torch.randn(shape)
    plain = copy.deepcopy(net).double()
    assert type(net(x).grad_fn).__name__ == "_NodeBackward" and not len(net(x[:0]))
    assert_near([torch.tensor(infer(net, x[0].numpy()))], plain(x[:1].double()))
    assert_near(passes(net, x), passes(plain, x))
    assert_near(passes(net, x, penalty), passes(plain, x, penalty))


@pytest.mark.parametrize("form", [{"dilation": 2}, {"groups": 2}, {"padding": "same"}, {"stride": (1, 2)}])
def test_other_convolutions_are_left_to_torch(form):
    net, x = Convolutions(2, [(4, 3, 1)]), torch.randn(2, 2, 8, 8)
    net.layers[0] = nn.Conv2d(2, 4, 3, **form)
    assert torch.equal(net(x), net.layers[0](x).relu().flatten(1))
    with pytest.raises(RuntimeError, match="Kernel size"):
        Convolutions(2, [(4, 9, 1)])(x)


def edit(monkeypatch, function, old, new):
    source, made = textwrap.dedent(inspect.getsource(function)), {}
    assert old in source
    exec(source.replace(old, new), function.__globals__, made)
    monkeypatch.setattr(function, "__code__", made[function.__name__].__code__)


@pytest.mark.parametrize(
    ("function", "old", "new"),
    [
        (BatchRenorm.forward, "1 / 3, 3", "1 / 3, 4"),
        (BatchRenorm.forward, "clamp(-5, 5)", "clamp(-2, 2)"),
        (BatchRenorm.forward, "x.mean(0)", "x.mean(0).detach()"),
        (UnitRMSNorm.forward, "1e-6", "1e-5"),
        (heads.squashed, "surprise.sum", "surprise.mean"),
        (heads.squashed, "log_std.exp()", "log_std.exp().detach()"),
        (td7.average_l1_norm, "x.abs()", "x.detach().abs()"),
        (td7.average_l1_norm, "1e-8", "1e-6"),
    ],
)
def test_a_small_edit_of_a_formula_takes_it_off_the_kernels(monkeypatch, function, old, new):
    def nodes():
        x, net = torch.randn(4, 3), MLP(3, [], 4)
        outputs = [Stack(norm(3), fast=True)(x) for norm in (BatchRenorm, UnitRMSNorm)]
        outputs += heads.GaussianActor(net).sample(x, x[:, :2])[0], l1_normed(td7.average_l1_norm, net, x)
        return sum(type(output.grad_fn).__name__ == "_NodeBackward" for output in outputs)

    assert nodes() == 4
    edit(monkeypatch, function, old, new)
    assert nodes() == 3


def test_a_pickle_from_the_release_finds_its_cache():
    assert type(pickle.loads(b"crl_runner.nn.native\nKernelCache\n)R.")) is type(MLP(1, [], 1)._cache)


def test_bfloat16_is_warned_of_where_it_does_not_pay(monkeypatch):
    monkeypatch.setattr(native, "libraries", dict)
    assert "slower" in slow_precision("bfloat16", torch.device("cpu"), fast=True)
    assert slow_precision("float32", torch.device("cpu"), fast=True) is None
