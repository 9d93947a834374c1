"""PPO against values worked by hand, and the traps of its public implementations."""

import numpy as np
import pytest
import torch
from grid import PPO
from parts import TINY, column, drive, logged, returns

import rl_runner
from rl_runner import Batch
from rl_runner.algorithms.rollouts import RewardScale, advantages

COUNTER = ["algo=ppo", "env=toys:Counter", *TINY, *PPO]


def test_advantages_stop_at_an_episodes_end_and_keep_to_their_environment():
    errors, ended = np.array([[1.0, 10], [2, 20], [4, 40]]), np.array([[0, 1], [0, 0], [0, 0]], bool)
    assert advantages(errors, ended, 0.5).tolist() == [[3, 10], [4, 40], [4, 40]]


def test_rewards_are_divided_by_the_deviation_of_all_returns_so_far():
    scale = RewardScale(0.5, 1)
    scale(np.array([[4.0], [2]]), np.array([[False], [False]]))
    scaled = scale(np.array([[1.0], [1000], [8]]), np.array([[True], [False], [False]]))
    assert scaled[:, 0] == pytest.approx(np.array([1, 1000, 8]) / np.std([4, 4, 3, 1000, 508]))


@pytest.mark.parametrize(("ending", "last"), [("env.max_episode_steps=2", 0.5 * 7), ("env.kwargs.terminate_at=2", 0)])
def test_only_a_termination_stops_bootstrapping(ending, last):
    agent = drive([*COUNTER, ending, "algo.gamma=0.5", "algo.gae_lambda=0.5", "algo.normalize_reward=false"], 0)
    agent.algorithm.critic.layers[-1].weight.data.zero_(), agent.algorithm.critic.layers[-1].bias.data.fill_(7)
    for _ in range(24):
        agent.step()
    agent.learner.work(24)
    second = 1 + last - 7
    first = 1 + 0.5 * 7 - 7 + 0.25 * second
    assert agent.buffer.notes[:, 1:].tolist() == [[7, first, first + 7], [7, second, second + 7]] * 12


def test_the_first_ratios_are_1_and_the_stored_actions_those_drawn():
    overrides = ["algo=ppo", "env=pixel_toys:Tagged", *TINY, *PPO, "env.count=2", "algo.log_std=1", "algo.lr=0.01"]
    agent = drive(overrides, 48)
    seen, act = [], agent.algorithm.act
    agent.algorithm.act = lambda obs, step: seen.append((obs, action := act(obs, step))) or action
    for _ in range(12):
        agent.step()
    obs, action = (torch.tensor(np.array(values), dtype=torch.float32) for values in zip(*seen, strict=True))
    assert action.abs().max() > 1
    acted = torch.distributions.Normal(agent.algorithm.policy(obs), agent.algorithm.log_std.exp()).log_prob(action)
    agent.learner.meter.take_means()
    agent.learner.work(72)
    torch.testing.assert_close(agent.buffer.notes[:, :1], acted)
    means = agent.learner.meter.take_means()
    assert (means["approx_kl"], means["clipped_share"]) == (pytest.approx(0, abs=1e-7), 0)


def test_each_epoch_deals_every_row_once():
    agent, dealt = drive([*COUNTER, "env.normalize_obs=false", "device.graphs=false"], 0), []
    agent.algorithm.update = lambda batch: dealt.extend(batch.obs[:, 0].tolist())
    for _ in range(24):
        agent.step()
    while agent.learner.owed:
        agent.learner.work(24)
    epochs = np.reshape(dealt, (3, 24))
    assert (np.sort(epochs) == np.arange(24)).all()
    assert (epochs[0] != epochs[1]).any()


def test_the_losses_by_hand():
    algorithm = drive([*COUNTER, "algo.normalize_advantage=false"], 0).algorithm
    obs, action = torch.zeros(4, 1), torch.zeros(4, 1)  # at which both networks start at 0
    old_log_prob = -0.5 * np.log(2 * np.pi) - column(1.5, 1.5, 0.5, 0.5).log()
    notes = torch.cat([old_log_prob, column(1, 0, -1, 0.1), column(1, -1, 1, -1), column(2, 2, 2, 2)], 1)
    metrics = algorithm.update(Batch(obs, action, column(0, 0, 0, 0), obs, column(0, 0, 0, 0), notes=notes))
    assert metrics["actor_loss"].item() == pytest.approx(-(1.2 - 1.5 + 0.5 - 0.8) / 4)
    assert metrics["critic_loss"].item() == pytest.approx((4 + 4 + 2.8**2 + 4) / 4)
    assert metrics["entropy"].item() == pytest.approx(0.5 * np.log(2 * np.pi * np.e))


def test_the_rate_falls_by_absolute_steps():
    overrides = [*COUNTER, "algo.lr=1e-3", "algo.lr_horizon=120"]
    assert [drive(overrides, steps).algorithm.joint_optimizer.lr for steps in (24, 72)] == pytest.approx([1e-3, 6e-4])


@pytest.mark.parametrize("discrete", [True, False])
def test_it_learns(here, discrete):
    settings = ["algo.lr=1e-2", "total_steps=1200", "eval.every=1200", "eval.episodes=8", "algo.log_std=-1"]
    run = rl_runner.train([*COUNTER, "env=toys:Bandit", f"env.kwargs.discrete={discrete}", *settings[: 5 - discrete]])
    assert returns(run)[1200] > -0.3 > returns(run)[0]
    assert all(logged(run, name) for name in ("approx_kl", "clipped_share", "explained_variance"))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("algo.lr_horizon=99", "falls to 0"),
        ("algo.batch_size=25", "cannot exceed algo.rollout_steps"),
        ("algo.batch_size=1", "at least 2"),
        ("algo.warmup_steps=5", "means nothing"),
        ("buffer.n_step=3", "evenly"),
        ("buffer.capacity=48", "exactly one rollout"),
        ("demos.path=x.npz", "current policy's steps"),
    ],
)
def test_what_makes_no_sense_is_refused(here, override, message):
    with pytest.raises(rl_runner.BadInput, match=message):
        rl_runner.train([*COUNTER, override])


def test_an_off_policy_algorithm_refuses_a_rollout(here):
    with pytest.raises(rl_runner.BadInput, match="learns from replay"):
        rl_runner.train(["algo=sac", "buffer=rollout"])
