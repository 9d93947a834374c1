"""Whatever a researcher changes, the default gives the numbers of `device.graphs=false`. Clean changes are recorded."""

import inspect
import itertools
import os
import random
import sys
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from parts import WALK, compose, plain
from torch import nn

import rl_runner
from rl_runner import MLP, TD3
from rl_runner.algorithms import td3
from rl_runner.speed.graphs import Recorder
from rl_runner.speed.passes import live
from rl_runner.speed.recording import Recorded
from rl_runner.training.agent import Agent

SCALE = 1.0
TABLE = {"scale": 1.0}


class Base(TD3):
    """Multiplies the next value by whatever `factor` gives."""

    shared = 1.0

    def __init__(self, setup):
        super().__init__(setup)
        self.count, self.scale, self.array, self.recent = 0, 1.0, np.ones(2), deque([1.0], maxlen=3)
        self.weight, self.drop, self._ticks = torch.ones(()), nn.Dropout(0.1), itertools.count()
        self._previous = None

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
            agent = Agent(compose(*WALK, "algo.class=edits:Base", f"device.graphs={graphs}", *overrides))
            for step in range(80):
                if step == 50 and change:
                    change(agent.algorithm, patch)
                agent.step()
                while agent.learner.owed:
                    agent.learner.work(agent.collector.step)
        return agent.learner, plain(agent.state_dict()["parts"])

    return train


@pytest.mark.parametrize("name", NOT_RECORDED)
def test_an_update_that_a_recording_would_freeze_runs_as_written_and_its_line_is_named(trained, name):
    factor, cause = NOT_RECORDED[name]
    learner, state = trained(factor, "auto")
    assert state == trained(factor, "false")[1]
    lines, first = inspect.getsourcelines(factor or closure_counter)
    assert any(f"test_edits.py, line {first + offset} " in learner.update.refusal for offset in range(len(lines)))
    assert cause in learner.update.refusal.partition(", line")[2]


@pytest.mark.parametrize("buffer", ["uniform", "her"])
@pytest.mark.parametrize("name", RECORDED)
def test_tensor_operations_are_recorded_whoever_wrote_them(trained, name, buffer):
    learner, state = trained(RECORDED[name], "auto", overrides=[f"buffer={buffer}"])
    assert state == trained(RECORDED[name], "false", overrides=[f"buffer={buffer}"])[1]
    recorded = learner.whole if buffer == "uniform" else learner.update
    assert recorded.refusal is None and recorded.replays > 30


@pytest.mark.parametrize("name", CHANGED_ONCE)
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
    return Recorded(work, Recorder(torch.device("cpu")))


def test_the_backstop_notices_what_no_guard_sees(monkeypatch):
    x, total = torch.ones(1), torch.zeros(1)
    work = recorded(lambda: total.add_(nn.functional.relu(x)))
    for _ in range(10):
        work()
    monkeypatch.setattr(torch, "relu", torch.neg)  # inside torch, whose code is not followed
    for _ in range(30):
        work()
    assert work.went_wrong and "other numbers" in work.refusal
    assert total == 10 + 8 - 22  # frozen up to the sixteenth replay, and followed from there on


def test_only_this_threads_live_calls_are_replayed():
    calls = []

    def from_another_thread():
        with ThreadPoolExecutor() as pool:
            pool.submit(live, calls.append, "other").result()

    def from_this_thread():
        calls.append("own")

    work = recorded(lambda: (live(from_this_thread), live(from_another_thread)))
    for _ in range(4):
        work()
    calls.clear()
    work()
    assert work.replays == 2 and calls == ["own", "other"]
