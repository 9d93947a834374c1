"""Choices beside continuous numbers, in PPO and behaviour cloning."""

import copy
import math

import numpy as np
import pytest
import torch
from grid import small
from gymnasium import spaces
from parts import TINY, column, compose, drive, fingerprint, returns
from rigs import Rig

import rl_runner
from rl_runner import Batch
from rl_runner.envs.spaces import Adapter
from rl_runner.nn.choices import as_inputs
from rl_runner.parts.base import Setup
from rl_runner.policies.export import describe_signature, to_onnx

MIXED = ["env=rigs:Rig", *TINY, *small("ppo")[1], "env.action_mask=auto"]
CHANCES = [0.2, 0.3, 0.5]


def constant(kind, *overrides):
    """An algorithm whose actor gives the logits of CHANCES and a number of 0.5, whatever it sees."""
    adapter = Adapter.from_spaces(Rig().observation_space, Rig().action_space)
    algorithm = kind(Setup(compose(*overrides), adapter, torch.device("cpu")))
    last = algorithm.policy.net.layers[-1]
    last.weight.detach().zero_(), last.bias.detach().copy_(torch.tensor([*np.log(CHANCES), 0.5]))
    return algorithm


def test_log_probabilities_and_entropies_add_up():
    ppo = constant(rl_runner.PPO, *MIXED, f"algo.log_std={math.log(2)}")
    log_prob, entropy = ppo.judge(column(0, 0), torch.tensor([[1, 2.5], [2, 0.5]]))
    peak = 1 / (2 * math.sqrt(math.tau))
    assert log_prob.exp().ravel().tolist() == pytest.approx([0.3 * peak * math.exp(-0.5), 0.5 * peak], rel=1e-5)
    assert entropy.item() == pytest.approx(1.02965 + 2.11209, rel=1e-5)


def test_acting_and_the_saved_policy_draw_from_that_distribution():
    ppo = constant(rl_runner.PPO, *MIXED, f"algo.log_std={math.log(2)}", "eval.actions=sampled")
    obs = torch.zeros(20_000, 1)
    assert ppo.policy(obs[:1]).tolist() == [[2, 0.5]]
    for drawn in (ppo.act(obs.numpy(), 0), ppo.policy.draw(obs, ppo.normal(len(obs), 4)).detach().numpy()):
        assert np.bincount(drawn[:, 0].astype(int)) / len(obs) == pytest.approx(CHANCES, abs=0.015)
        assert [drawn[:, 1].mean(), drawn[:, 1].std()] == pytest.approx([0.5, 2], abs=0.05)


def test_cloning_adds_the_cross_entropy_and_the_squared_error():
    bc = constant(rl_runner.BC, "algo=bc", "demos.path=unused", *TINY, "algo.warmup_steps=0")
    batch = Batch(column(0), torch.tensor([[1, -0.25]]), column(0), column(0), column(0))
    assert bc.row_losses(batch).item() == pytest.approx(-math.log(0.3) + (math.tanh(0.5) + 0.25) ** 2, rel=1e-5)


def test_cloning_goes_on_training_its_network_when_a_copy_is_evaluated():
    bc = constant(rl_runner.BC, "algo=bc", "demos.path=unused", *TINY, "algo.warmup_steps=0")
    learning, bc.policy = bc.policy, copy.deepcopy(bc.policy)
    batch = Batch(column(0), torch.tensor([[1, -0.25]]), column(0), column(0), column(0))
    bc.update(batch)
    moved = learning.net.layers[-1].bias - bc.policy.net.layers[-1].bias
    assert moved.sign().tolist() == [-1, 1, -1, -1]


def test_as_an_input_only_the_choices_are_one_hot():
    space = spaces.Tuple([spaces.Box(-1, 1, (1,)), spaces.MultiDiscrete([2, 300])])
    inputs = as_inputs(torch.tensor([[1, 7, -0.5]]), Adapter.from_spaces(spaces.Discrete(2), space))
    assert (inputs.shape, inputs[0].nonzero().ravel().tolist(), inputs[0, -1]) == ((1, 303), [1, 7, 302], -0.5)


@pytest.mark.parametrize("distribution", ["gaussian", "beta"])
def test_both_parts_are_learned(here, distribution):
    settings = ["algo.lr=1e-2", "algo.gamma=0", "total_steps=1200", "eval.every=1200", "eval.episodes=20"]
    run = rl_runner.train([*MIXED, *settings, f"algo.distribution={distribution}"])
    assert returns(run)[0] < -1 and returns(run)[1200] > -0.4
    policy = rl_runner.load_policy(run)
    assert policy.sampled and [policy(np.float32([side]))["aside"] for side in (-1, 1)] == [5, 7]


@pytest.mark.parametrize(
    "more",
    [
        "env.kwargs.mask=nested env.count=2 algo.desired_kl=0.01",
        "env.kwargs.mask=flat network=gru network.previous_action=true",
        "algo.distribution=beta algo.desired_kl=0.01",
    ],
)
@pytest.mark.sampled
def test_it_resumes_as_if_it_had_been_neither_stopped_nor_recorded(here, stop_at, more):
    stop_at(overrides := [*MIXED, *more.split()], 50)
    whole = fingerprint(rl_runner.train([*overrides, "out=unbroken", "device.graphs=false"]))
    assert fingerprint(rl_runner.train(overrides)) == whole


def test_updates_are_recorded():
    whole = drive([*MIXED, "env.kwargs.mask=flat"], 72).learner.whole
    assert whole.replays > 5, whole.refusal


def test_batches_and_onnx_keep_to_the_mask():
    onnxruntime = pytest.importorskip("onnxruntime")
    policy = drive([*MIXED, "env.kwargs.mask=nested", "eval.actions=sampled"], 0).policy()
    obs, masks, model = np.zeros((200, 1), "f"), np.tile(np.float32([1, 0, 1]), (200, 1)), to_onnx(policy)
    outputs = ["output action/panel/0: float32 [batch, 1]", "output action/aside: int64 [batch]"]
    assert describe_signature(model)[2:] == outputs
    inputs = {"observation/observation": obs, "observation/action_mask": masks}
    batch = policy(obs, {"aside": masks})
    for lever, switch in (onnxruntime.InferenceSession(model).run(None, inputs), (batch["panel"][0], batch["aside"])):
        assert set(switch) == {5, 7} and (lever.shape, lever.min(), lever.max()) == ((200, 1), 2, 6)
