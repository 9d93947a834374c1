"""Learning from a dataset."""

import math

import numpy as np
import pytest
import torch
from grid import ON_POLICY, OPTIONS, small
from parts import TINY, WALK, RawStep, build, column, drive, fingerprint, logged, returns, walk_demonstrations
from support import real_data
from torch import nn

import rl_runner
from rl_runner import Batch
from rl_runner.buffers.rows import Rows
from rl_runner.policies.record import write_demonstrations


def giving(module, value):
    last = [layer for layer in module.modules() if isinstance(layer, nn.Linear)][-1]
    last.weight.data.zero_(), last.bias.data.fill_(value)


def batch_of(action, reward=(0, 0), discount=(0, 0)):
    return Batch(torch.zeros(2, 2), torch.tensor(action), column(*reward), torch.zeros(2, 2), column(*discount))


def test_cloning_averages_over_dimensions_and_the_q_term_keeps_its_gradient():
    td3_bc = build("algo", "algo=td3_bc", action_dim=2)
    giving(td3_bc.policy, 0)
    td3_bc.actor_value = lambda obs, action: action[:, :1] - 4
    metrics = td3_bc.update_actor(batch_of([[0.0, 1.0], [0.0, 0.5]]))
    assert metrics["actor_loss"].item() == pytest.approx(1.25 / 4 + 2.5)
    assert [*td3_bc.policy.parameters()][-1].grad.tolist() == pytest.approx([-2.5 / 4, -2 * 1.5 / 4])
    # Values of both signs: their mean is -1, and their mean size 3.
    giving(td3_bc.policy, 0)
    td3_bc.actor_value = lambda obs, action: action[:, :1] + column(2, -4)
    assert td3_bc.update_actor(batch_of([[0.0, 0.0]] * 2))["actor_loss"].item() == pytest.approx(2.5 / 3)


def test_iql_by_hand():
    demos = Rows(np.zeros((0, 7)), np.zeros(0), np.array([100.0, 600.0]))
    iql = build("algo", "algo=iql", "algo.return_span=1000", "algo.lr=1e-12", demos=demos)
    giving(iql.policy, 0), giving(iql.value, 1)
    iql.target_value = lambda obs, action: column(3, 0.5)
    iql.begin_update(1)
    metrics = iql.update(batch_of([[1.0], [0.0]], reward=(1, 2), discount=(0.5, 0)))
    assert metrics["value_loss"].item() == pytest.approx((0.7 * 4 + 0.3 * 0.25) / 2)
    constant = math.log(math.tau) / 2
    assert metrics["actor_loss"].item() == pytest.approx((100 * (0.5 + constant) + math.exp(-1.5) * constant) / 2)
    assert metrics["target"].tolist() == [[2 + 0.5], [4]]
    iql.begin_update(500_001)
    assert (iql.actor_optimizer.lr, iql.critic_optimizer.lr) == pytest.approx((5e-13, 1e-12), abs=0)


def fork_dataset(path):
    """No episode from the start does better than 0.2. Only those that begin in the hall show what it can pay."""
    left, right = np.float32([-0.5]), np.float32([0.5])
    sure = [RawStep(0, right, 0.2, 0, True, False)]
    astray = [RawStep(0, left, 0.0, 1, False, False), RawStep(1, left, -1.0, 1, True, False)]
    write_demonstrations(path, sure * 12 + astray * 8 + [RawStep(1, right, 1.0, 1, True, False)] * 6)
    return f"demos.path={path}"


@pytest.mark.parametrize(("algo", "score"), [("bc", 0.2), ("td3_bc", 1), ("iql", 1)])
def test_only_stitching_beats_cloning(here, algo, score):
    settings = ["algo.hidden=[32,32]", "algo.batch_size=64", "algo.lr=3e-3", "total_steps=1500", "eval.every=1500"]
    settings += {"bc": [], "td3_bc": ["algo.tau=0.05"], "iql": ["algo.tau=0.05", "algo.return_span=10"]}[algo]
    run = rl_runner.train([f"algo={algo}", "env=toys:Fork", *TINY, fork_dataset(here / "fork.npz"), *settings])
    assert returns(run)[1500] == score


@pytest.mark.parametrize("algo", [name for name in OPTIONS[0] if name not in (*ON_POLICY, "dac")])
def test_any_off_policy_algorithm_takes_offline_steps_without_touching_the_environment(tmp_path, algo):
    discrete, overrides = small(algo)
    overrides += [f"env.kwargs.discrete={discrete}", f"demos.path={walk_demonstrations(tmp_path, discrete)}"]
    agent = drive([*WALK, *overrides, "algo.offline_steps=all", "device.graphs=false"], 0)
    before, first = agent.algorithm.updates, agent.policy().to_bytes()
    for step in range(1, 10):
        agent.step(), agent.learner.work(step)
    assert (agent.algorithm.updates - before, agent.envs.episodes, agent.buffer.written) == (9, 0, 0)
    assert agent.policy().snapshot(0).to_bytes() != first
    if hasattr(agent.algorithm, "returns"):
        assert agent.algorithm.returns.count == len(agent.buffer)


@pytest.mark.parametrize(
    "more",
    [["algo=bc", "env.kwargs.discrete=true"], ["algo=iql", "algo.offline_steps=41", "env.count=2"]],
    ids=["bc", "iql"],
)
def test_offline_runs_log_evaluate_and_resume(here, stop_at, more):
    overrides = [*WALK, *more, f"demos.path={walk_demonstrations(here, 'algo=bc' in more)}"]
    for step in (30, 60):
        stop_at(overrides, lambda loop, step=step: loop.step >= step)
    run = rl_runner.train(overrides)
    assert fingerprint(run) == fingerprint(rl_runner.train([*overrides, "out=unbroken"]))
    odd = "env.count=2" in more  # from step 41 on, two at a time
    assert list(returns(run)) == [0, 40, 80 + odd, 100 + odd]
    assert [step for step, _ in logged(run, "actor_loss")] == [20, 40, 60 + odd, 80 + odd, 100 + odd]
    assert all(step > 41 for step, _ in logged(run, "episode_return"))


def test_each_batch_of_rlpd_is_half_prior_data(tmp_path):
    overrides = [*WALK, *small("rlpd")[1], f"demos.path={walk_demonstrations(tmp_path, False)}", "buffer.capacity=5"]
    for steps, share in ((0, 1), (1, 0.5), (19, 0.5)):
        buffer = drive(overrides, steps).buffer
        assert buffer.sample(8).is_demo.float().mean() == share
        assert {*buffer.choose(2000).tolist()} == {*range(len(buffer))}


def test_the_datasets_statistics_stay_fixed():
    path = real_data("offline/hopper-medium-v2-10k.hdf5")
    agent = drive(["algo=td3_bc", "env=Hopper-v4", *TINY, f"demos.path={path}", "algo.offline_steps=2"], 10)
    obs = agent.buffer._table[: agent.buffer._demo_rows, :11].astype(np.float64)
    np.testing.assert_allclose(
        agent.policy().normalizer.array(obs), (obs - obs.mean(0)) / (obs.std(0) + 1e-3), atol=1e-4
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["algo=sac", "algo.offline_steps=5", "demos.path=null"], "set demos.path"),
        (["algo=sac", "algo.offline_steps=5", "reward=rnd"], "offline there are none"),
        (["algo=bc", "algo.offline_steps=5"], "must be all"),
        (["algo=iql", "algo.lr_horizon=50"], "falls to 0"),
        (["algo=iql", "algo.return_span=1000", "demos.episodes=1"], "no two whole episodes"),
        (["algo=rlpd", "demos.path=null"], "prior data"),
    ],
)
def test_refusals(here, overrides, message):
    with pytest.raises(rl_runner.BadInput, match=message):
        rl_runner.train([*WALK, f"demos.path={walk_demonstrations(here, False)}", *overrides])
    assert not (here / "outputs").exists()
