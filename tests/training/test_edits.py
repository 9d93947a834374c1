"""Whatever a researcher changes, the default gives the numbers of `device.graphs=false`. Clean changes are recorded."""

import contextlib
import copy
import dataclasses
import enum
import functools
import inspect
import itertools
import operator
import os
import random
import sys
import time
from collections import OrderedDict, deque
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from parts import WALK, drive, plain
from torch import nn

import rl_runner
from rl_runner import MLP, TD3
from rl_runner.algorithms import td3
from rl_runner.nn.optimizer import Optimizer
from rl_runner.speed import reach, tape
from rl_runner.speed.graphs import Recorder
from rl_runner.speed.passes import branch, live, scalar
from rl_runner.speed.recording import Recorded, doubt_recordings

CPU = torch.device("cpu")
SCALE = 1.0
TABLE = {"scale": 1.0}


class Base(TD3):
    """Multiplies the next value by whatever `factor` gives."""

    shared = 1.0

    def __init__(self, setup):
        super().__init__(setup)
        self.count, self.scale, self.array, self.recent = 0, 1.0, np.ones(2), deque([1.0], maxlen=3)
        self.weight, self.drop, self._ticks = torch.ones(()), nn.Dropout(0.1), itertools.count()
        self._previous, self._steps = None, 0

    def observe_reward(self, reward, ended):
        self._steps += 1
        if self._steps == 50:
            self.change()

    def change(self):
        pass

    def factor(self, batch):
        return 1.0

    def next_value(self, batch):
        return super().next_value(batch) * self.factor(batch)


def counter(self, batch):
    self.count += 1
    return 1 / self.count


def rare_branch(self, batch):
    return 0.5 if self.updates == 47 else 1.0


def keeps_the_last_batch(self, batch):
    factor = 1.0 if self._previous is None else self._previous.mean().cos()
    self._previous = batch.obs
    return factor


def by_computed_name(self, batch):
    return 1 / getattr(self, "up" + "dates".lower())


def closure_counter():
    calls = 0

    def factor(self, batch):
        nonlocal calls
        calls += 1
        return 1 / calls

    return factor


def appends(self, batch):
    self.recent.append(self.recent[-1] * 0.99)
    return self.recent[0]


def writes_an_array(self, batch):
    self.array *= 0.99
    return float(self.array[0])


def rebinds_data(self, batch):
    self.weight.data = self.weight.data * 0.99
    return self.weight


def imports_late(self, batch):
    from random import random

    return random()


def sums_into_a_constant(self, batch):
    total = torch.tensor(0.5)
    total += batch.reward.mean().sin()
    return total


def reshapes_in_place(self, batch):
    return batch.reward[:, 0].cos().unsqueeze_(1)


def decays_a_tensor(self, batch):
    return self.weight.mul_(0.99)


def own_gradients(self, batch):
    with torch.enable_grad():
        action = batch.action.clone().requires_grad_()
        (slope,) = torch.autograd.grad(self.critics(batch.obs, action).square().sum(), action)
    return slope.cos()


def optional_attribute(self, batch):
    try:
        return self.later
    except AttributeError:
        return 1.0


def scalars_in_a_loop(self, batch):
    factor = 1.0
    for ramp in (100, 1000):
        factor = factor - self.scalar(lambda: self.updates / ramp)  # noqa: B023
    return factor


def product(self, batch):
    with torch.enable_grad():
        obs = batch.obs.clone().requires_grad_()
        return torch.autograd.grad(obs.prod(1).sum(), obs)[0][:, :1]


def in_inference_mode(self, batch):
    with rl_runner.inference(self.drop):
        return self.drop(batch.discount)


NOT_RECORDED = {
    "scalars in a loop": (scalars_in_a_loop, "changes afterwards"),
    "a product's gradient": (product, "prod"),
    "its own counter": (counter, "count"),
    "the loop's counter": (rare_branch, "updates"),
    "a computed name": (by_computed_name, "updates"),
    "a closure's counter": (None, "calls"),
    "an iterator": (lambda self, batch: 1 / (1 + next(self._ticks)), "_ticks"),
    "a kept batch": (keeps_the_last_batch, "_previous"),
    "a deque": (appends, "recent"),
    "an array": (writes_an_array, "array"),
    "rebound data": (rebinds_data, "weight"),
    "its NumPy generator": (lambda self, batch: self.rng.random(), "rng"),
    "NumPy's generator": (lambda self, batch: np.random.rand(), "rand"),
    "Python's generator": (lambda self, batch: random.random(), "random"),
    "a late import": (imports_late, "cannot repeat"),
    "the clock": (lambda self, batch: 1.0 + (time.time() < 0), "time"),
    "a branch on a value": (lambda self, batch: 0.5 if batch.obs.mean() > 0 else 1.0, "tensor's value"),
    "item": (lambda self, batch: batch.obs.mean().item(), "tensor's value"),
    "numpy": (lambda self, batch: float(np.cos(batch.obs.numpy()[0, 0])), "tensor's value"),
    "a list of tensors": (lambda self, batch: torch.tensor([batch.obs.mean()]), "tensor's value"),
    "a copy": (lambda self, batch: copy.copy(batch).discount, "cannot repeat"),
    "a deep copy": (lambda self, batch: copy.deepcopy(batch).discount, ""),
    "asdict": (lambda self, batch: dataclasses.asdict(batch)["discount"], ""),
    "a copied network": (lambda self, batch: copy.deepcopy(self.policy)(batch.obs), ""),
    "a mask": (lambda self, batch: batch.obs[batch.obs > 0].sum().cos(), "shape depends on values"),
}
RECORDED = {
    "a constant": lambda self, batch: np.sqrt(0.9) * getattr(self.options, "absent", 0.9),
    "noise": lambda self, batch: self.normal(1, 1) + torch.rand_like(batch.reward),
    "dropout": lambda self, batch: self.drop(batch.discount),
    "due": lambda self, batch: 0.5 if self.due(3) else 1.0,
    "a scalar": lambda self, batch: self.scalar(lambda: 1 / self.updates),
    "a random scalar": lambda self, batch: self.scalar(lambda: self.rng.random()),
    "a scalar changed in place": lambda self, batch: self.scalar(lambda: 1 / self.updates).mul_(0.5),
    "inference": in_inference_mode,
    "a sum into a constant": sums_into_a_constant,
    "a reshape in place": reshapes_in_place,
    "a tensor's decay": decays_a_tensor,
    "gradients": own_gradients,
    "a replaced batch": lambda self, batch: dataclasses.replace(batch, reward=2 * batch.reward).reward,
    "a distribution": lambda self, batch: torch.distributions.Normal(batch.reward, 1, validate_args=False).rsample(),
}


def assign(name, value):
    return lambda algorithm, patch: setattr(algorithm, name, value)


def zero(module, inputs, output):
    return output * 0


def hook(algorithm, patch):
    algorithm.critics.nets[0].register_forward_hook(lambda module, inputs, output: output * 0.5)


def new_weights(algorithm, patch):
    layer = algorithm.critics_target.module.nets[0].layers[0]
    layer.weight.data = torch.zeros_like(layer.weight)


def halved(function):
    return lambda *args: function(*args) * 0.5


CHANGED_ONCE = {
    "an option": (Base.factor, lambda algorithm, patch: setattr(algorithm.options, "tau", 0.5)),
    "a period": (Base.factor, lambda algorithm, patch: setattr(algorithm.options, "actor_every", 3)),
    "the batch's size": (Base.factor, lambda algorithm, patch: setattr(algorithm.options, "batch_size", 5)),
    "the discount": (Base.factor, lambda algorithm, patch: setattr(algorithm.options, "gamma", 0.5)),
    "clipping": (Base.factor, lambda algorithm, patch: setattr(algorithm.critic_optimizer, "max_grad_norm", 0.01)),
    "a function": (Base.factor, lambda _, patch: patch.setattr(td3, "smooth_action", halved(td3.smooth_action))),
    "a parent's method": (Base.factor, lambda _, patch: patch.setattr(TD3, "next_value", halved(TD3.next_value))),
    "an inherited method": (Base.factor, lambda _, patch: patch.setattr(TD3, "actor_value", halved(TD3.actor_value))),
    "a forward pass": (Base.factor, lambda _, patch: patch.setattr(MLP, "forward", halved(MLP.forward))),
    "an instance's method": (Base.factor, assign("factor", lambda batch: 0.5)),
    "a hook": (Base.factor, hook),
    "a frozen layer": (Base.factor, lambda algorithm, patch: algorithm.policy.net.layers[0].requires_grad_(False)),
    "a frozen network": (Base.factor, lambda algorithm, patch: algorithm.policy.requires_grad_(False)),
    "a new layer": (
        Base.factor,
        lambda a, patch: [
            one.nets[0].layers.insert(1, nn.Linear(8, 8)) for one in (a.critics, a.critics_target.module)
        ],
    ),
    "a layer's forward": (Base.factor, lambda a, patch: setattr(a.policy.net.layers[1], "forward", torch.sin)),
    "torch's layer": (Base.factor, lambda _, patch: patch.setattr(nn.Linear, "forward", halved(nn.Linear.forward))),
    "torch's function": (Base.factor, lambda _, patch: patch.setattr(torch, "addcmul", halved(torch.addcmul))),
    "a weight's memory": (Base.factor, new_weights),
    "an attribute": (lambda self, batch: self.scale, assign("scale", 0.5)),
    "a new attribute": (optional_attribute, assign("later", 0.5)),
    "a new class attribute": (optional_attribute, lambda _, patch: patch.setattr(Base, "later", 0.5, raising=False)),
    "a rate": (lambda self, batch: 1 - self.actor_optimizer.lr, lambda a, patch: setattr(a.actor_optimizer, "lr", 0.1)),
    "a hook on a layer": (
        Base.factor,
        lambda algorithm, patch: algorithm.policy.net.layers[0].register_forward_hook(zero),
    ),
    "a tensor": (lambda self, batch: self.weight, assign("weight", torch.tensor(0.5))),
    "a class attribute": (lambda self, batch: self.shared, lambda _, patch: patch.setattr(Base, "shared", 0.5)),
    "a global": (lambda self, batch: SCALE, lambda _, patch: patch.setitem(globals(), "SCALE", 0.5)),
    "a global's item": (lambda self, batch: TABLE["scale"], lambda _, patch: patch.setitem(TABLE, "scale", 0.5)),
    "an array's item": (lambda self, batch: float(self.array[1]), lambda algorithm, patch: algorithm.array.fill(0.5)),
    "a layer's setting": (RECORDED["dropout"], lambda algorithm, patch: setattr(algorithm.drop, "p", 0.6)),
    "a layer's mode": (RECORDED["dropout"], lambda algorithm, patch: algorithm.drop.eval()),
    "a variable": (lambda self, batch: float(os.getenv("SCALE", "1")), lambda _, patch: patch.setenv("SCALE", "0.5")),
}


@pytest.fixture
def trained(monkeypatch):
    monkeypatch.setitem(sys.modules, "edits", sys.modules[__name__])

    def train(factor, graphs, change=None, overrides=()):
        with monkeypatch.context() as patch:
            patch.setattr(Base, "factor", factor or closure_counter())
            patch.setattr(Base, "change", lambda algorithm: change and change(algorithm, patch))
            agent = drive([*WALK, "algo.class=edits:Base", f"device.graphs={graphs}", *overrides], 80)
        return agent.learner, plain(agent.state_dict()["parts"])

    return train


@pytest.mark.parametrize("name", NOT_RECORDED)
@pytest.mark.sampled
def test_an_update_that_a_recording_would_freeze_runs_as_written_and_its_line_is_named(trained, name):
    factor, cause = NOT_RECORDED[name]
    learner, state = trained(factor, "auto")
    assert state == trained(factor, "false")[1]
    lines, first = inspect.getsourcelines(factor or closure_counter)
    assert any(f"test_edits.py, line {first + offset} " in learner.update.refusal for offset in range(len(lines)))
    assert cause in learner.update.refusal.partition(", line")[2]


@pytest.mark.parametrize(
    ("name", "buffer"), [*((name, "uniform") for name in RECORDED), ("due", "her"), ("a random scalar", "her")]
)
@pytest.mark.sampled
def test_tensor_operations_are_recorded_whoever_wrote_them(trained, name, buffer):
    learner, state = trained(RECORDED[name], "auto", overrides=[f"buffer={buffer}"])
    assert state == trained(RECORDED[name], "false", overrides=[f"buffer={buffer}"])[1]
    recorded = learner.whole if buffer == "uniform" else learner.update
    assert recorded.refusal is None and recorded.replays > 30


@pytest.mark.parametrize("name", CHANGED_ONCE)
@pytest.mark.sampled
def test_a_change_in_mid_run_is_followed_and_recorded_anew(trained, name):
    factor, change = CHANGED_ONCE[name]
    learner, state = trained(factor, "auto", change)
    assert state == trained(factor, "false", change)[1]
    assert state["learner"] != trained(factor, "false")[1]["learner"]
    assert learner.whole.refusal is None and learner.whole.replays > 35


def test_an_option_that_changes_at_every_step_falls_back(trained):
    def anneal(algorithm, patch):
        act = algorithm.act
        algorithm.act = lambda obs, step: setattr(algorithm.options, "tau", 1 / step) or act(obs, step)

    learner, state = trained(Base.factor, "auto", anneal, ["algo.actor_every=1"])
    assert state == trained(Base.factor, "false", anneal, ["algo.actor_every=1"])[1]
    assert "depends on tau, which keeps changing" in learner.update.refusal


class Printing(TD3):
    def update(self, batch):
        return super().update(batch) | {"first": batch.reward[0].item()}


def test_a_run_says_once_why_it_is_not_recorded(here, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "edits", sys.modules[__name__])
    run = rl_runner.train([*WALK, "algo.class=edits:Printing"])
    place = f"{__file__}, line {Printing.update.__code__.co_firstlineno + 1} reads a tensor's value"
    assert capsys.readouterr().out.count(place) == 1
    assert place in (run / "run.json").read_text()


def recorded(work):
    return Recorded(work, Recorder(CPU))


class Mode(enum.Enum):
    ONE, TWO = 1.0, 2.0


@dataclasses.dataclass(slots=True)
class Slotted:
    scale: float = 1.0


class Delegating:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)


def first_of(items):
    return next(items).scale


def imported():
    from edits import SCALE

    return SCALE


def matched(value):
    match value:
        case Slotted(scale=1.0):
            return 1.0
    return 2.0


def things():
    """What an update may read, made afresh for each run."""

    class Parent:
        def value(self):
            return 1.0

        def __call__(self):
            return 1.0

    class Other(Parent):
        def value(self):
            return 2.0

    class Thing(Parent):
        @property
        def doubled(self):
            return 2 * self.slotted.scale

        switching = property(switch)

    class Reversed(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: -grad)

    def closure():
        return held

    def hold(value):
        nonlocal held
        held = value

    it, held = Thing(), 1.0
    it.Parent, it.Other, it.Reversed, it.closure, it.hold = Parent, Other, Reversed, closure, hold
    it.count, it.limit, it.number, it.name, it.mode = 0, 99.0, 0.0, "number", Mode.ONE
    it.slotted, it.space, it.wrapper = Slotted(), SimpleNamespace(scale=1.0), Delegating(Slotted())
    it.objects = np.array([{"scale": 1.0}])
    it.table, it.order, it.tags, it.parts = {"a": 1.0}, OrderedDict(a=1.0, b=2.0), {"a"}, [Slotted(), Slotted()]
    it.partial, it.default = functools.partial(lambda scale: scale, scale=1.0), lambda scale=1.0: scale
    it.cached = functools.cache(lambda: it.slotted.scale)
    it.matrix, it.weight = torch.tensor([[1.0, 2.0], [3.0, 4.0]]), nn.Parameter(torch.ones(()))
    it.listed = nn.ParameterList([it.weight])
    it.hook = it.weight.register_hook(lambda grad: -grad)
    it.net = nn.Sequential(nn.Linear(1, 2), nn.LeakyReLU(0.1), nn.Linear(2, 1))
    it.generator, it.lengths = torch.Generator().manual_seed(0), torch.tensor([2, 1])
    with torch.inference_mode():
        it.visits = torch.ones(2, dtype=torch.long)
    return it


def slope(it, x, through=lambda y: y):
    return torch.autograd.grad(through(it.weight * x), it.weight)[0]


def packed(it, x):
    return nn.utils.rnn.pack_padded_sequence(it.matrix * x, it.lengths).data.sum()


def with_a_fallback(it, x):
    try:
        return torch.linalg.cholesky((30 - x).view(1, 1))
    except RuntimeError:
        return 1.0


def suppressing(it, x):
    with contextlib.suppress(IndexError, RuntimeError):
        return it.matrix.index_select(0, x.long() // 16)
    return 1.0


def switch(it):
    it.number = float(it.count > 25)
    return 1.0


def later(it, x):
    return scalar(lambda: switch(it), CPU) * it.number


def later_through_a_property(it, x):
    return scalar(lambda: it.switching, CPU) * it.number


def in_phases(it, x):
    it.number = 3.0
    early = scalar(lambda: it.number, CPU)
    it.number = 0.0
    return early


def is_rare(it):
    return it.count % 4 == 3


def in_thread(it, patch):
    with ThreadPoolExecutor() as pool:
        pool.submit(it.table.update, a=2.0)


def hook_every_module(it, patch):
    handle = nn.modules.module.register_module_forward_hook(lambda module, inputs, output: 2 * output)
    it.undo = handle.remove


def use_doubles(it, patch):
    torch.set_default_dtype(torch.float64)
    it.undo = lambda: torch.set_default_dtype(torch.float32)


def sets(path, value):
    owner, _, name = f"it.{path}".rpartition(".")
    return lambda it, patch: setattr(operator.attrgetter(owner)(SimpleNamespace(it=it)), name, value)


# What the update computes, and any change from outside. The update is recorded before it and after it.
FOLLOWED = {
    "an import": (lambda it, x: imported(), lambda it, patch: patch.setitem(globals(), "SCALE", 2.0)),
    "another class": (lambda it, x: it.value(), lambda it, patch: setattr(it, "__class__", it.Other)),
    "other bases": (lambda it, x: it.value(), lambda it, patch: setattr(type(it), "__bases__", (it.Other,))),
    "all attributes": (lambda it, x: it.limit, lambda it, patch: setattr(it, "__dict__", vars(it) | {"limit": 1})),
    "a special method": (lambda it, x: it(), sets("Parent.__call__", lambda self: 2.0)),
    "a new special method": (lambda it, x: 1.0 if it else 2.0, sets("Parent.__bool__", lambda self: False)),
    "a function's code": (
        lambda it, x: it.value(),
        lambda it, _: setattr(it.Parent.value, "__code__", it.Other.value.__code__),
    ),
    "a default": (lambda it, x: it.default(), sets("default.__defaults__", (2.0,))),
    "a closure": (lambda it, x: it.closure(), lambda it, patch: it.hold(2.0)),
    "a partial's keyword": (lambda it, x: it.partial(), lambda it, patch: it.partial.keywords.update(scale=2.0)),
    "a cleared cache": (
        lambda it, x: it.cached(),
        lambda it, _: (setattr(it.slotted, "scale", 2.0), it.cached.cache_clear()),
    ),
    "a property": (lambda it, x: it.doubled, sets("slotted.scale", 2.0)),
    "a namespace": (lambda it, x: it.space.scale, sets("space.scale", 2.0)),
    "compared namespaces": (lambda it, x: 1.0 + (it.space == SimpleNamespace(scale=1.0)), sets("space.scale", 2.0)),
    "a delegate": (lambda it, x: it.wrapper.scale, sets("wrapper.inner.scale", 2.0)),
    "a delegate overruled": (lambda it, x: [it.wrapper][0].scale, sets("wrapper.scale", 2.0)),
    "an enum": (lambda it, x: it.mode.value, sets("mode", Mode.TWO)),
    "a name in a variable": (lambda it, x: getattr(it, it.name), sets("number", 2.0)),
    "a computed name": (lambda it, x: getattr(it.space, it.name[:0] + "scale"), sets("space.scale", 2.0)),
    "a parameter in a list": (lambda it, x: it.listed[-1], lambda it, _: it.listed.append(nn.Parameter(torch.ones(3)))),
    "hasattr": (lambda it, x: 1.0 + hasattr(it.parts[0], "x") + hasattr(it, "late"), sets("late", None)),
    "a tensor's attribute": (lambda it, x: getattr(it.weight, "share", 1.0), sets("weight.share", 2.0)),
    "a deleted attribute": (lambda it, x: getattr(it, "limit", 1.0), lambda it, patch: delattr(it, "limit")),
    "a renamed key": (lambda it, x: it.table.get("a", 2.0), lambda it, patch: it.table.update(b=it.table.pop("a"))),
    "an order": (lambda it, x: next(iter(it.order.values())), lambda it, patch: it.order.move_to_end("a")),
    "a set": (lambda it, x: 1.0 + ("b" in it.tags), lambda it, patch: it.tags.symmetric_difference_update("ab")),
    "an iterator's item": (
        lambda it, x: first_of(iter(it.parts)),
        lambda it, patch: setattr(it.parts[0], "scale", 2.0),
    ),
    "a comprehension": (lambda it, x: sum(p.scale for p in it.parts), lambda it, _: setattr(it.parts[1], "scale", 2.0)),
    "another thread": (lambda it, x: it.table["a"], in_thread),
    "zero's sign": (lambda it, x: x.copysign(it.number), sets("number", -0.0)),
    "a limit that few reach": (lambda it, x: x.clamp(max=it.limit), sets("limit", 37.0)),
    "a rare way": (lambda it, x: it.limit if branch(is_rare, it) else 1.0, sets("limit", 2.0)),
    "a scalar's side effect": (later, None),
    "a scalar's property": (later_through_a_property, None),
    "a transposition": (lambda it, x: it.matrix[0, 1], lambda it, patch: it.matrix.t_()),
    "fewer rows": (lambda it, x: it.matrix.sum(), lambda it, patch: setattr(it.matrix, "data", it.matrix[:1])),
    "a new seed": (lambda it, x: torch.rand((), generator=it.generator), lambda it, _: it.generator.manual_seed(1)),
    "a removed gradient hook": (slope, lambda it, patch: it.hook.remove()),
    "another gradient hook": (slope, lambda it, patch: it.weight.register_hook(lambda grad: 2 * grad)),
    "a backward pass": (lambda it, x: slope(it, x, it.Reversed.apply), sets("Reversed.backward", lambda ctx, g: g)),
    "a layer's slope": (lambda it, x: it.net(-x[None]), lambda it, patch: setattr(it.net[1], "negative_slope", 0.5)),
    "a hook on all modules": (lambda it, x: it.net(x[None]), hook_every_module),
    "a parametrisation": (
        lambda it, x: it.net(x[None]),
        lambda it, _: nn.utils.parametrize.register_parametrization(it.net[0], "weight", nn.Tanh()),
    ),
    "inside torch": (lambda it, x: nn.functional.relu(x), lambda it, patch: patch.setattr(torch, "relu", torch.neg)),
    "a tensor's method": (
        lambda it, x: x.sin(),
        lambda it, patch: patch.setattr(torch.Tensor, "sin", torch.Tensor.cos),
    ),
    "a tensor's operator": (
        lambda it, x: x * x,
        lambda it, patch: patch.setattr(torch.Tensor, "__mul__", torch.Tensor.add),
    ),
    "the default dtype": (lambda it, x: torch.ones(()).element_size(), use_doubles),
}
# These run as written.
UNCHECKABLE = {
    "an array of objects": (lambda it, x: it.objects[0]["scale"], lambda it, patch: it.objects[0].update(scale=2.0)),
    "a scalar of a passing value": (in_phases, None),
    "a late threshold": (lambda it, x: 1.0 + (it.count > 25), None),
    "a formatted name": (lambda it, x: getattr(it, f"{it.name[:3]}ber"), sets("number", 2.0)),
    "mapped getattr": (lambda it, x: sum(map(getattr, [it], ["limit"])), sets("limit", 2.0)),
    "attrgetter": (lambda it, x: operator.attrgetter("limit")(it), sets("limit", 2.0)),
    "vars": (lambda it, x: vars(it.space)["scale"], sets("space.scale", 2.0)),
    "a copied object": (lambda it, x: copy.copy(it.space).scale, sets("space.scale", 2.0)),
    "a format's field": (lambda it, x: float("{0.limit}".format(it)), sets("limit", 2.0)),  # noqa: UP030, UP032
    "a pattern": (lambda it, x: matched(it.slotted), sets("slotted.scale", 2.0)),
    "eval": (lambda it, x: eval("it.limit"), sets("limit", 2.0)),
    "a tensor's version": (lambda it, x: 1.0 + it.matrix._version, lambda it, patch: it.matrix.add_(1)),
    "a tensor of inference mode": (
        lambda it, x: it.visits.float(),
        torch.inference_mode()(lambda it, patch: it.visits.add_(1)),
    ),
    "a rare value": (lambda it, x: 2.0 if x > 35 else 1.0, None),
    "a fallback": (with_a_fallback, None),
    "a suppressed error": (suppressing, None),
    "an old constructor": (lambda it, x: torch.FloatTensor([x]), None),
    "a slice by a tensor": (lambda it, x: it.matrix[: x.long() // 30], None),
    "a list of indices": (lambda it, x: it.matrix[[0, x.long() // 30], :], None),
    "sizes in a tensor": (lambda it, x: torch.ones(40).tensor_split(x.long()[None])[0], None),
    "packed sequences": (packed, lambda it, patch: it.lengths.fill_(2)),
    "a generator's seed": (lambda it, x: 1.0 + it.generator.initial_seed(), lambda it, _: it.generator.manual_seed(1)),
}


def totals(compute, change, recorder, after_change=lambda: None):
    """What each of 40 updates adds to a total, with the change before the 25th."""
    torch.manual_seed(0)
    it, total, seen = things(), torch.zeros(()), []
    work = Recorded(lambda x: total.add_(torch.as_tensor(compute(it, x)).detach().sum()), recorder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "edits", sys.modules[__name__])
        try:
            for count in range(40):
                it.count = count
                if count == 24 and change:
                    change(it, patch)
                    after_change()
                seen.append(work(torch.tensor(float(count))).item())
        finally:
            getattr(it, "undo", lambda: None)()
    return seen, work


@pytest.mark.parametrize("name", FOLLOWED | UNCHECKABLE)
def test_ordinary_python_is_obeyed_from_the_next_update_on(name):
    compute, change = (FOLLOWED | UNCHECKABLE)[name]
    seen, work = totals(compute, change, Recorder(CPU))
    assert seen == totals(compute, change, None)[0]
    assert (work.replays >= 24 and work.refusal is None) if name in FOLLOWED else (work.refusal and not work.replays)
    if change:
        assert seen != totals(compute, None, None)[0]


def accumulated(it, x):
    (it.weight * x).backward()
    return it.weight.grad


def test_a_hook_that_python_cannot_see_is_noticed():
    def hook_in_autograd(it, patch):
        it.node = torch.autograd.graph.get_gradient_edge(it.weight).node
        it.node.register_prehook(lambda grads: (grads[0].clamp(min=-35),))

    seen, work = totals(accumulated, hook_in_autograd, Recorder(CPU))
    assert seen == totals(accumulated, hook_in_autograd, None)[0] != totals(accumulated, None, None)[0]
    assert work.replays == 20 and "called from compiled code" in work.refusal


def batch_normed(it, x):
    columns = (it.matrix * x).repeat(2, 2)[:, :2]  # as a batch's are, among the others of its rows
    return nn.functional.batch_norm(columns, None, None, training=True).exp()


def test_a_batch_norm_of_strided_rows_takes_each_batchs_own_mean():
    seen, work = totals(batch_normed, None, Recorder(CPU))
    assert seen == totals(batch_normed, None, None)[0] and work.replays == 36


def scaled_by_a_number_in_its_backward_pass(it, x):
    (y := it.weight * 1).register_hook(lambda grad: grad * grad.tolist())
    return torch.autograd.grad(y * x, it.weight)[0]


def cut_late_in_its_backward_pass(it, x):
    (y := it.weight * 1).register_hook(lambda grad: grad * 0 if grad.tolist() > 30 else grad)
    return torch.autograd.grad(y * x, it.weight)[0]


@pytest.mark.parametrize("compute", [scaled_by_a_number_in_its_backward_pass, cut_late_in_its_backward_pass])
def test_a_value_that_a_backward_pass_reads_is_not_frozen(compute):
    seen, work = totals(compute, None, Recorder(CPU))
    assert seen == totals(compute, None, None)[0] and "reads a tensor's value" in work.refusal


def test_a_call_that_leaves_its_output_as_it_was_is_not_trusted(monkeypatch):
    monkeypatch.setattr(tape, "_quickest", lambda *call: lambda: None)
    seen, work = totals(lambda it, x: x.erf(), None, Recorder(CPU))
    assert seen == totals(lambda it, x: x.erf(), None, None)[0] and "other numbers" in work.refusal


@pytest.mark.parametrize("checked", [torch.linalg.inv, torch.linalg.cholesky, torch._assert_async])
def test_a_replay_raises_where_the_update_would(checked):
    work = recorded(lambda x: checked(x))
    for _ in range(6):
        work(torch.ones(1, 1))
    assert work.replays == 2
    with pytest.raises(RuntimeError):
        work(torch.zeros(1, 1))


def test_columns_of_a_batch_are_rounded_as_they_are_where_they_lie():
    layer = nn.Linear(6, 1)
    work = recorded(lambda x: layer(x))
    for columns in torch.randn(10, 256, 11)[:, :, 2:8]:
        assert work(columns).equal(layer(columns))
    assert work.replays == 6


def test_a_batch_whose_rows_are_one_in_memory_runs_as_written():
    work = recorded(lambda x: x.sum())
    assert [work(torch.tensor(number).expand(3)) for number in range(6)] == [0, 3, 6, 9, 12, 15]


def test_an_update_that_leads_to_too_many_objects_runs_as_written(monkeypatch):
    monkeypatch.setattr(reach, "_MOST_READS", 50)
    seen, work = totals(accumulated, None, Recorder(CPU))
    assert seen == totals(accumulated, None, None)[0] and "too many objects" in work.refusal


def test_a_scalar_that_comes_to_read_a_tensor_is_called_in_its_place():
    def compute(it, x):
        it.matrix.add_(1)
        return scalar(lambda: it.matrix.sum().item() if it.count > 25 else 0, CPU)

    seen, work = totals(compute, None, Recorder(CPU))
    assert seen == totals(compute, None, None)[0]
    assert work.replays == 22 and "reads a tensor's value" in work.refusal


def test_after_a_callback_the_update_itself_decides():
    def never_leave(it, patch):
        hooks = torch.autograd.graph.saved_tensors_hooks(torch.sin, lambda saved: saved)
        hooks.__enter__()
        it.undo = hooks.__exit__

    seen = totals(accumulated, never_leave, Recorder(CPU), doubt_recordings)[0]
    assert seen == totals(accumulated, never_leave, None)[0] != totals(accumulated, None, None)[0]
    assert totals(accumulated, lambda it, patch: None, Recorder(CPU), doubt_recordings)[1].replays == 36


@pytest.mark.parametrize("kind", [nn.GRUCell, nn.LSTMCell, nn.GRU, nn.LSTM], ids=lambda kind: kind.__name__)
def test_a_loop_over_time_is_recorded(kind):
    def weights(recorder):
        torch.manual_seed(0)
        cell = kind(3, 4)
        optimizer = Optimizer(cell.parameters(), 0.01)

        def update(batch):
            memory, loss = None, 0
            for step in batch["obs"]:
                output = cell(step if "Cell" in kind.__name__ else step[None], memory)
                memory = output if "Cell" in kind.__name__ else output[1]
                loss = loss + output[0].square().mean()
            optimizer.minimize(loss)

        work = Recorded(update, recorder)
        for _ in range(10):
            work({"obs": torch.randn(5, 2, 3)})
        return plain(cell.state_dict()), work

    state, work = weights(Recorder(CPU))
    assert (work.refusal, work.replays) == (None, 6) and state == weights(None)[0]


def test_an_lstm_without_gradients_is_replayed_without_them():
    target = nn.LSTM(4, 16)
    value = torch.no_grad()(lambda x: target(x)[0])
    work = recorded(lambda x: value(x))
    assert all(work(x).equal(value(x)) for x in torch.randn(10, 5, 8, 4)) and work.replays == 6


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("kind", ["Adam", "AdamW", "RMSprop"])
def test_freezing_and_unfreezing_trains_as_in_torch(kind, fast):
    torch.manual_seed(0)
    ours, x = MLP(3, [8], 2, fast=fast), torch.randn(16, 3)
    theirs = copy.deepcopy(ours)
    optimizer = Optimizer(ours.parameters(), 0.01, kind=kind.lower(), weight_decay=0.1, max_grad_norm=0.1, fast=fast)
    reference = getattr(torch.optim, kind)(theirs.parameters(), 0.01, weight_decay=0.1)
    work = Recorded(lambda: optimizer.minimize(ours(x).square().mean()), Recorder(CPU) if fast else None)
    for frozen in ([], ["layers.0.weight", "layers.1.bias"], []):
        before = copy.deepcopy(ours.state_dict())
        for name, parameter in (*ours.named_parameters(), *theirs.named_parameters()):
            parameter.requires_grad_(name not in frozen)
        for _ in range(7):
            work()
            reference.zero_grad()
            theirs.plain(x).square().mean().backward()
            nn.utils.clip_grad_norm_(theirs.parameters(), 0.1)
            reference.step()
        assert [name for name, value in ours.state_dict().items() if value.equal(before[name])] == frozen
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=2e-5, rtol=0)
    assert work.replays >= 6 * fast


def test_only_this_threads_live_calls_are_replayed():
    calls = []

    def from_another_thread():
        with ThreadPoolExecutor() as pool:
            pool.submit(live, calls.append, "other").result()

    def from_this_thread():
        calls.append("own")

    work = recorded(lambda: (live(from_this_thread), live(from_another_thread)))
    for _ in range(5):
        work()
    calls.clear()
    work()
    assert work.replays == 2 and calls == ["own", "other"]


def test_what_only_one_update_used_is_not_held_against_it():
    pending = [True, True]

    def compute(x):
        if pending:
            pending.pop()
            time.time()
        return x + 0

    work = recorded(compute)
    assert [work(torch.tensor(1.0)) for _ in range(10)] == [1] * 10
    assert work.refusal is None and work.replays
