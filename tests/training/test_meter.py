import pytest
import torch

from rl_runner.training.meter import Diverged, Meter, sums_of


class OnAGpu(torch.Tensor):
    is_cpu = False


@pytest.fixture(params=[torch.Tensor, OnAGpu])
def tensor(request):
    return lambda values: torch.tensor(values).as_subclass(request.param)


def test_means_count_each_update_once_though_a_graph_overwrites_its_sums(tensor):
    meter, sums = Meter(), tensor([8.0, 1.0])
    meter.add(1, sums_of({"q": tensor([[1.0, 2.0], [3.0, 6.0]]), "loss": tensor(4.0), "plain": 7}, sums.device))
    meter.add(2, ({"q": 4, "loss": 1}, sums, {}))
    sums.copy_(torch.tensor([16.0, 10.0]))
    meter.add(3, ({"q": 4, "loss": 1}, sums, {}))
    assert meter.take_means() == {"q": (3 + 2 + 4) / 3, "loss": (4 + 1 + 10) / 3, "plain": 7}
    assert meter.take_means() == {}


def test_a_value_that_is_not_finite_names_its_own_step(tensor):
    meter = Meter()
    with pytest.raises(Diverged, match="At step 2, loss is NaN"):
        for step, loss in enumerate([1.0, 1.0, float("nan"), 1.0]):
            meter.add(step, ({"loss": 1}, tensor([loss]), {}))
        meter.settle()
