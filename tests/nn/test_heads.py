import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.distributions import Normal, TanhTransform, TransformedDistribution
from torch.testing import assert_close

from rl_runner import MLP
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput
from rl_runner.nn.heads import Actor, GaussianActor, QNetwork
from rl_runner.nn.noisy import NoisyMLP
from rl_runner.nn.normalizer import Normalizer, make_normalizer


def test_squashed_log_probability_matches_torch_distributions():
    output, noise = torch.randn(6, 4, dtype=torch.float64) / 2, torch.randn(6, 2, dtype=torch.float64)
    action, log_prob = GaussianActor(nn.Identity()).sample(output, noise)
    reference = TransformedDistribution(Normal(output[:, :2], output[:, 2:].exp()), TanhTransform())
    assert_close(log_prob, reference.log_prob(action).sum(1, keepdim=True))
    assert_close(action, (output[:, :2] + output[:, 2:].exp() * noise).tanh())


@pytest.mark.parametrize("mean", [50.0, -50.0])
def test_log_probability_stays_finite_where_tanh_saturates(mean):
    _, log_prob = GaussianActor(nn.Identity()).sample(torch.tensor([[mean, 0.0]]), torch.zeros(1, 1))
    assert log_prob.item() == pytest.approx(100 - 2 * math.log(2) - 0.5 * math.log(2 * math.pi))


def test_the_log_deviation_is_bounded_in_acting_as_in_learning():
    actor, output, noise = GaussianActor(nn.Identity()), np.float32([[0, 0, 5, -30]]), np.float32([[0.1, 1e8]])
    expected = np.tanh([0.1 * math.exp(2), 1e8 * math.exp(-20)])
    assert actor.explore(output, noise)[0] == pytest.approx(expected, rel=1e-5)
    assert actor.sample(torch.tensor(output), torch.tensor(noise))[0][0].tolist() == pytest.approx(expected, rel=1e-5)


def test_clipped_and_dueling_outputs():
    assert Actor(nn.Identity(), "clip")(torch.tensor([[-3, 0.5, 2]])).tolist() == [[-1, 0.5, 1]]
    assert QNetwork(nn.Identity(), dueling=True)(torch.tensor([[10.0, 1, 2, 6]])).tolist() == [[8, 9, 13]]


def test_an_actor_refuses_an_output_that_it_lacks():
    with pytest.raises(BadInput, match="tanh, or clip"):
        Actor(nn.Identity(), "linear")


def test_a_noisy_layer_is_the_factorised_one_of_the_paper():
    net = NoisyMLP(MLP(2, [], 1), 0.5, lambda size: torch.tensor([4.0, -9.0, 16.0]))
    x = torch.tensor([[1.0, 2.0]])
    # f(noise) is (2, -3) in and 4 out: the weights gain sigma (8, -12) and the bias 4 sigma.
    assert (net(x) - net.mean(x)).item() == pytest.approx(0.5 / math.sqrt(2) * (8 - 24 + 4))
    assert_close(net.eval()(x), net.mean(x))


def test_running_statistics_match_numpy():
    rows = np.random.default_rng(0).normal([5, -100], [2, 30], (50, 2)).astype(np.float32)
    normalizer = Normalizer(2)
    normalizer.observe(rows[:20])
    for row in rows[20:]:
        normalizer.observe(row)
    expected = (rows - rows.mean(0)) / rows.std(0)
    np.testing.assert_allclose(normalizer.array(rows), expected, atol=1e-5)
    np.testing.assert_allclose(normalizer.tensor(torch.tensor(rows)), expected, atol=1e-5)
    assert normalizer.array(np.array([1e6, -1e6])).tolist() == [10, -10]


@pytest.mark.parametrize(("mode", "expected"), [("bounds", [-1, 1]), (True, [-2, 1])])
def test_scaling_leaves_the_absorbing_indicator_alone(mode, expected):
    normalizer = make_normalizer(
        {"normalize_obs": mode, "standardize": []},
        Adapter.from_spaces(spaces.Box(0, 4, (1,)), spaces.Discrete(2), absorbing=True),
    )
    normalizer.observe(np.array([[1, 0], [3, 0]], np.float32))
    np.testing.assert_allclose(normalizer.array(np.array([0, 1], np.float32)), expected)


def test_an_image_is_standardised_by_the_deviation_of_all_its_pixels_together():
    adapter = Adapter.from_spaces(spaces.Box(0, 255, (5, 5), np.uint8), spaces.Discrete(2))
    normalizer = make_normalizer({"normalize_obs": False, "standardize": [adapter.leaves[0].name]}, adapter)
    # A still background, and little that moves.
    rows = (np.linspace(0, 0.9, 25) + np.random.default_rng(0).uniform(0, 0.1, (6, 25))).astype(np.float32)
    normalizer.observe(rows)
    np.testing.assert_allclose(normalizer.array(rows), (rows - rows.mean()) / rows.std(), atol=1e-5)
