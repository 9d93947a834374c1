"""What the GPU path relies on, proved on the CPU."""

import pytest
import torch
from grid import ONE_STEP, covering_cells, overrides_for, varied
from parts import drive, plain
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rl_runner.buffers import replay
from rl_runner.speed import native
from rl_runner.speed.graphs import Recorder
from rl_runner.speed.tape import Tape as Undoing

CELLS = [cell for cell in covering_cells() if cell[1] not in ("her", "rollout")]  # which are planned on the host


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class OneDeviceNoReads(TorchDispatchMode):
    """The CPU plays the GPU, and `meta`, made the default device, plays the host."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        given = tensors((args, kwargs))
        reads = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags)
        if func is torch.ops.aten.index.Tensor:
            reads = any(index.dtype == torch.bool for index in given[1:])
        assert not reads, f"{func} waits for the device"
        assert len({tensor.device for tensor in given}) < 2, f"{func} mixes devices"
        return func(*args, **(kwargs or {}))


class NoConversions(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        assert func.__name__ not in ("tolist", "numpy", "cpu", "__array__"), f"{func} waits for the device"
        return func(*args, **(kwargs or {}))


def as_on_a_gpu(work):
    with torch.device("meta"), NoConversions(), OneDeviceNoReads():
        work()


@pytest.fixture
def without_kernels(monkeypatch):
    monkeypatch.setattr(native, "libraries", dict)


@pytest.mark.parametrize(
    "fault", [torch.Tensor.item, torch.Tensor.tolist, bool, lambda x: x[x > 0], lambda x: x + torch.ones(1)]
)
def test_the_guard_catches_reads_and_mixed_devices(fault):
    x = torch.ones(1)
    with pytest.raises(AssertionError, match=r"waits for the device|mixes devices"):
        as_on_a_gpu(lambda: fault(x))


@pytest.mark.parametrize(("index", "cell"), list(enumerate(CELLS)), ids=str)
@pytest.mark.sampled
def test_updates_stay_on_the_device(tmp_path, without_kernels, index, cell):
    options = ["env.normalize_obs=true", "algo.max_grad_norm=1", "algo.optimizer=rmsprop"]
    options += ["buffer.n_step=3"] * (cell[0] not in ONE_STEP)
    agent = drive([*overrides_for(tmp_path, *cell), *options * (index % 2), "device.graphs=false"], steps=45)
    reported, before = [], agent.algorithm.updates
    agent.learner.meter.add = lambda step, metrics: reported.append(metrics)
    agent.step()
    agent.learner.owe(8)
    while agent.learner.owed:
        as_on_a_gpu(lambda: agent.learner.work(46))
    assert agent.algorithm.updates >= before + 8
    assert {tensor.device.type for tensor in tensors(reported)} == {"cpu"}


class Tape(TorchDispatchMode):
    """Stands in for a CUDA graph: the same operations on the same memory, with Python's values frozen."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if not func.is_view:
            self.operations.append((func, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for func, args, kwargs, result in self.operations:
            for kept, new in zip(tensors(result), tensors(func(*args, **kwargs)), strict=True):
                kept.copy_(new)


class FreezingRecorder(Recorder):
    captures = 0

    def capture(self, work, generators):
        FreezingRecorder.captures += 1
        with Undoing(self.device) as undoing, Tape() as tape:  # a CUDA capture runs nothing
            result = work()
        undoing.undo()
        return tape.replay, result


@pytest.mark.parametrize(("index", "cell"), list(enumerate(covering_cells())), ids=str)
@pytest.mark.sampled
def test_recorded_updates_match_eager_ones(tmp_path, without_kernels, monkeypatch, index, cell):
    monkeypatch.setattr(replay, "_fits_on_gpu", lambda size, device: True)
    # Only a real GPU keeps the learning rate in a tensor, so here it must stay the same.
    overrides = varied(tmp_path, cell, index) + ["algo.lr_end_share=1"] * (cell[0] in ("flashsac", "simba_v2"))
    overrides += ["algo.lr_horizon=null"] * (cell[0] in ("iql", "ppo"))
    eager = drive([*overrides, "device.graphs=false"], 80)
    monkeypatch.setattr("rl_runner.training.learner.recorder_for", FreezingRecorder)
    monkeypatch.setattr(FreezingRecorder, "captures", 0)
    recorded = drive(overrides, 80)
    whole = cell[1] != "her" and (cell[2] != "rnd" or cell[0] == "ppo")
    assert (recorded.learner.whole if whole else recorded.learner.update).replays > 20
    assert (recorded.learner.whole.refusal is None, recorded.learner.update.refusal) == (whole, None)
    assert 1 <= FreezingRecorder.captures <= 3 + (cell[2] == "adversarial")  # the discriminator has a graph of its own
    assert recorded.learner.meter.take_means() == pytest.approx(eager.learner.meter.take_means(), rel=1e-5)
    assert plain(recorded.state_dict()["parts"]) == plain(eager.state_dict()["parts"])
