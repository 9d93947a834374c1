"""That the compiled elementwise operations give torch's bits, on other values than they were taped with."""

import itertools

import pytest
import torch
from torch.nn import functional

from rl_runner.speed import native
from rl_runner.speed.elementwise import Program
from rl_runner.speed.tape import Tape

aten = torch.ops.aten
INF, NAN = float("inf"), float("nan")
EDGES = {
    "f": torch.tensor([0.0, -0.0, 1, -1, 0.1, 0.5, 2, INF, -INF, NAN, 3e38, 1e-30]),
    "l": torch.tensor([0, 1, -1, 3, 2**40, 2**63 - 1, -(2**63)]),
    "b": torch.tensor([True, False]),
}
# The shapes of three inputs, and what is done to each before the operation.
LAYOUTS = {
    "dense": ([(37, 19)] * 3, lambda x: x),
    "single": ([()] * 3, lambda x: x),
    "broadcast": ([(70, 11), (11,), (70, 1)], lambda x: x),
    "narrow": ([(300, 3), (3,), ()], lambda x: x),
    "long rows": ([(3, 600), (3, 1), (600,)], lambda x: x),
    "transposed": ([(19, 300)] * 3, lambda x: x.T),
    "sliced": ([(9, 1, 40)] * 3, lambda x: x[1:, :, 3::2]),
}
COMPARISONS = [f"x {sign} {other}" for sign in ("==", "!=", "<", "<=", ">", ">=") for other in ("y", "1")]
OF_NUMBERS = [
    *COMPARISONS,
    *("x + y", "x - y", "x * y", "x + 3", "x * True", "x.clone().sub_(y)", "x.clone().fill_(3)", "x.clone().zero_()"),
    *("x.minimum(y)", "x.maximum(y)", "x.clamp(y, z)", "x.clamp(-1, 1)", "x.clamp(min=1)", "x.clamp(max=1)"),
    *("x.clone().clamp_(max=y)", "x.clone().copy_(y)", "torch.where(x > 0, y, z)", "torch.where(x > 0, y, 2)"),
    *("x.masked_fill(y > 0, 7)", "(x > 0).to(x.dtype)", "x**1", "torch.ones_like(x)", "torch.stack([x, x + y], -1)"),
]
OF_FLOATS = [
    *("x / y", "x / 3", "x * 0.1", "0.3 - x", "-x", "x.abs()", "x.square()", "x > 0.1", "x.clamp(NAN, 1)"),
    *("x.clamp(-1, 1).masked_fill(x != x, 0).mul(1e9).long()", "torch.cat([x[None], (x * y)[None]])"),
    *(f"functional.{loss}_loss(x, y.expand_as(x), reduction='none')" for loss in ("mse", "huber")),
    *(f"aten.mse_loss_backward(z, x, y, {reduction})" for reduction in range(3)),
    *(f"aten.huber_loss_backward(z, x, y, {reduction}, 1.0)" for reduction in range(3)),
]
OF_FLAGS = [
    *("x & y", "x | y", "~x", "x.logical_and(y)", "x.clone().logical_or_(y)"),
    *("torch.where(x, y, z)", "x.masked_fill(y, True)"),
]
COMPILED = [*itertools.product("fl", OF_NUMBERS), *(("f", one) for one in OF_FLOATS), *(("b", one) for one in OF_FLAGS)]
LEFT_TO_TORCH = [
    *(("f", one) for one in ("x.add(y, alpha=3)", "x.div(y, rounding_mode='floor')", "x**3", "2**x", "x.double() + y")),
    *(("f", one) for one in ("aten.huber_loss(x, y, 0, 0.3)", "aten.huber_loss_backward(z, x, y, 1, 0.3)")),
    *(("f", one) for one in ("x[:0] + 1", "torch.cat([x, x.new_empty(0)])", "x[None, :4, :5] + y[:3, :1, None]")),
    *(("f", one) for one in ("x * 0 + (2**60 + 2**36 + 1)", "torch._neg_view(x) * 2")),
    *(("f", f"(own := x.clone())[:, {part}].sub_(own[:, {other}])") for part, other in ((":", ":1"), ("1:", ":-1"))),
    *(("l", one) for one in ("x / y", "x * 0.5", "x > 0.5", "x.clamp(max=0.5)", "x**2", "x.clone().eq_(y)")),
    *(("b", one) for one in ("x + y", "x * 2", "x.sum()")),
]


def drawn(kind, shape, seed):
    generator = torch.Generator().manual_seed(seed)
    edges = EDGES[kind][torch.randint(len(EDGES[kind]), shape, generator=generator)]
    usual = 2 * torch.randn(shape, generator=generator)
    return edges if kind == "b" else torch.where(torch.rand(shape, generator=generator) < 0.4, edges, usual.to(edges))


def replayed(kind, expression, layout):
    """The calls on the tape, after its replays have been held to torch."""
    shapes, view = LAYOUTS[layout]
    stores = [drawn(kind, shape, seed) for seed, shape in enumerate(shapes)]
    names = globals() | {"functional": functional} | dict(zip("xyz", map(view, stores), strict=True))
    with Tape(torch.device("cpu")) as tape:
        result = eval(expression, names)
    for round_ in (1, 2):
        for index, store in enumerate(stores):
            store.copy_(drawn(kind, store.shape, 10 * round_ + index))
        tape.replay()
        expected = eval(expression, names)
        torch.testing.assert_close(result, expected, rtol=0, atol=0, equal_nan=True, msg=f"{expression}, {layout}")
        # Between two zeros, torch's own choice depends on their place in the tensor.
        if expected.is_floating_point() and not any(name in expression for name in ("mum", "clamp")):
            assert (result.signbit() == expected.signbit())[expected == 0].all(), expression
    return tape._calls


@pytest.fixture(params=native.libraries())
def library(request, monkeypatch):
    monkeypatch.setattr(native, "library", lambda: native.libraries()[request.param])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_formula_gives_torchs_bits_in_one_call(library, layout):
    for kind, expression in COMPILED:
        assert [type(call) for call in replayed(kind, expression, layout)] == [Program], expression


@pytest.mark.parametrize(("kind", "expression"), LEFT_TO_TORCH)
def test_what_only_looks_like_one_stays_right(library, kind, expression):
    assert not all(isinstance(call, Program) for call in replayed(kind, expression, "dense"))


def test_a_range_that_is_changed_in_place_starts_afresh(library):
    with Tape(torch.device("cpu")) as tape:
        result = torch.arange(3).add_(10)
    tape.replay()
    assert result.tolist() == [10, 11, 12]


def test_another_librarys_operation_of_the_same_name_is_its_own(library):
    with torch.library._scoped_library("elsewhere", "FRAGMENT") as theirs:
        theirs.define("neg(Tensor x) -> Tensor")
        theirs.impl("neg", lambda x: x + 1, "CPU")
        replayed("f", "torch.ops.elsewhere.neg(x)", "dense")


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
@pytest.mark.parametrize("grow", ["own.resize_as_(torch.empty(9999))", "torch.cat([x, x], out=own)"])
def test_memory_that_moves_is_never_replayed_into(grow):
    x = torch.ones(1000)
    with Tape(torch.device("cpu")) as tape:
        eval(grow, {"torch": torch, "x": x, "own": x * 2})
    assert "moves a tensor to other memory" in tape.refusal
