import math
import sys

import numpy as np
import pytest
import torch
from parts import WALK, build, column, compose, composer, drive, plain, walk_demonstrations
from torch import nn

from rl_runner import MLP, BadInput, RewardSource, Transitions
from rl_runner.buffers.rows import Rows
from rl_runner.parts.options import Unread
from rl_runner.rewards.adversarial import bernoulli_entropy, classification_loss
from rl_runner.training.agent import Agent


def steps_at(*observations, reward=0.0):
    obs = column(*observations)
    return Transitions(obs, torch.zeros_like(obs), torch.full_like(obs, reward), obs, torch.zeros_like(obs), len(obs))


def test_rnd_bonus_is_the_error_over_its_running_deviation_then_clipped_and_scaled():
    rnd = build("reward", "reward=rnd", "reward.scale=10", "reward.clip=2.5", obs_dim=1)
    anchor = next(rnd.predictor.parameters()).sum() * 0
    rnd.errors = lambda next_obs: next_obs + next(rnd.predictor.parameters()).sum() * anchor.detach()
    assert rnd.rewards(steps_at(1, 3, reward=-1)).flatten().tolist() == [-1 + 10, -1 + 25]
    deviation = np.std([1, 3, 2, 8])
    assert rnd.rewards(steps_at(2, 8)).flatten().tolist() == pytest.approx([20 / deviation, 25])


def test_rnd_bonus_fades_where_the_agent_has_been_and_its_target_never_moves():
    rnd = build("reward", "reward=rnd", obs_dim=1)
    for value in (1000, 1001, 1002, 1010):
        rnd.observe(np.array([value], np.float32))
    target, familiar = plain(rnd.random_net.state_dict()), steps_at(1000, 1001, 1002)
    first = rnd.rewards(familiar).mean()
    for _ in range(200):
        last = rnd.rewards(familiar).mean()
    assert 0 <= last < first / 100
    assert rnd.rewards(steps_at(1010)) > 50 * last
    assert not familiar.reward.any()
    assert plain(rnd.random_net.state_dict()) == target


@pytest.mark.parametrize("rows", [1, 7, 64])
def test_rnd_does_not_divide_by_the_rounding_among_copies_of_one_step(rows):
    rnd, steps = build("reward", "reward=rnd", obs_dim=1), steps_at(*[1] * rows)
    errors = rnd.errors(steps.next_obs).flatten().tolist()
    assert rnd.rewards(steps).flatten().tolist() == pytest.approx(errors)


def test_rnd_logs_the_bonus_of_all_of_a_long_episode():
    rnd = build("reward", "reward=rnd", obs_dim=1)
    rnd.rewards(steps_at(1, 3))
    rnd.bonus = torch.ones_like
    for _ in range(1200):  # more than wait to be scored at once
        rnd.observe(np.zeros(1, np.float32))
    assert [rnd.end_episode(5)["episode_return_with_bonus"] for _ in range(2)] == [1205, 5]


def test_rnd_trains_once_per_update_and_leaves_replay_raw():
    agent = drive(["env=toys:Counter", *WALK[1:], "reward=rnd", "buffer.n_step=3"], steps=50)
    assert agent.reward.optimizer.state_dict()["steps"] == agent.algorithm.updates == 30
    assert set(agent.buffer.sample(200).reward.flatten().tolist()) == {1}


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        ("cross_entropy", -math.log(0.8) - 0.5 * math.log(0.9)),
        ("without_typo", math.log(0.2) + 0.5 * math.log(0.1)),
        ("original", math.log(0.2) - 0.5 * math.log(0.1)),
    ],
)
def test_discriminator_losses(variant, expected):
    loss = classification_loss(column(0.2).logit(), column(0.9).logit(), column(0.5), variant)
    assert loss.item() == pytest.approx(expected)


def test_entropy():
    expected = [math.log(2), -0.2 * math.log(0.2) - 0.8 * math.log(0.8)]
    assert bernoulli_entropy(column(0.5, 0.2).logit()).flatten().tolist() == pytest.approx(expected)


def adversary(*overrides, linear=True, expert=None):
    """The usual expert is at 1, with the zero action. The linear discriminator's logit is 3 obs + 4 action."""
    expert = expert or Rows(np.array([[1, 0, 99, 1, 0, 1]], np.float32), np.array([0.5], np.float32))
    source = build(
        "reward", "reward=adversarial", "reward.batch_size=2", "reward.hidden=[16]", *overrides, obs_dim=1, demos=expert
    )
    if linear:
        source.discriminator = MLP(2, [], 1)
        source.discriminator.layers[0].weight.data[:] = torch.tensor([3.0, 4.0])
        nn.init.zeros_(source.discriminator.layers[0].bias)
        source.optimizer = source._optimizer(source.discriminator)
    return source


class Absorbing(RewardSource):
    default_options = {"absorbing": True}


@pytest.mark.parametrize("more", [["buffer=her"], ["network=gru", "env.count=2"]])
def test_absorbing_states_are_refused_where_they_would_mix_episodes(more):
    with pytest.raises(BadInput, match="Absorbing states would mix"):
        compose(*WALK, f"reward={__name__}:Absorbing", *more)


def test_a_terminal_reward_is_refused_where_absorbing_states_leave_no_termination():
    with pytest.raises(BadInput, match="terminal_reward would have no effect"):
        compose(*WALK, f"reward={__name__}:Absorbing", "algo.terminal_reward=5")


def test_a_clip_on_the_reward_that_is_never_read_is_refused_unless_it_is_ataris():
    with pytest.raises(BadInput, match="reward_clip edits"):
        compose("algo=dac", "demos.path=x", "algo.reward_clip=1")
    assert compose("algo=dqn", "env=ALE/Pong-v5", "reward=adversarial", "demos.path=x")["algo"]["reward_clip"] == 1


def test_absorbing_is_not_reported_as_unread(tmp_path):
    demos = f"demos.path={walk_demonstrations(tmp_path, False)}"
    composed = composer().compose([*WALK, "algo=dac", "reward.absorbing=false", "reward.lr=0.1", demos])
    assert [key for key in composed.watched if key.startswith("reward.")] == ["reward.lr"]
    unread = Unread({key: keys for key, keys in composed.watched.items() if key.startswith("reward.")})
    Agent(composed.config, unread).close()
    assert not unread.remaining()


def test_the_discriminator_judges_the_action_that_the_environment_got():
    steps = steps_at(0, 0)
    steps.action = column(7, -0.5)
    assert adversary("reward.form=logit").rewards(steps).flatten().tolist() == pytest.approx([4, -2])


@pytest.mark.parametrize(
    ("form", "expected"), [("logit", [-3, 0]), ("positive", [math.log(1 + math.e**-3), math.log(2)])]
)
def test_reward_forms(form, expected):
    rewards = adversary(f"reward.form={form}").rewards(steps_at(-1, 0, reward=99))
    assert rewards.flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("reduction", "rows"), [("mean", 1), ("sum", 2)])
def test_the_whole_discriminator_loss_worked_by_hand(reduction, rows):
    source = adversary(f"reward.reduction={reduction}", "reward.entropy_bonus=0.1")
    source.update(steps_at(0, 0))
    entropy = (math.log(2) + bernoulli_entropy(column(3)).item()) / 2
    expected = math.log(2) + 0.5 * math.log(1 + math.e**-3) + 10 * (5 - 1) ** 2 - 0.1 * entropy
    assert source.take_metrics()["discriminator_loss"].item() == pytest.approx(rows * expected)
    # Only the penalty reaches the action's weight: 10 * 2 (5 - 1) * 4 / 5.
    assert source.discriminator.layers[0].weight.grad[0, 1].item() == pytest.approx(rows * 64)


def test_the_gradient_penalty_does_without_torchs_symbolic_shapes(monkeypatch):
    source = adversary()
    monkeypatch.setitem(sys.modules, "torch.fx.experimental.symbolic_shapes", None)  # SymPy takes half a second to load
    assert source.gradient_penalty(torch.zeros(2, 2)).tolist() == [[16], [16]]


def test_each_expert_row_has_its_own_weight():
    """The weights make both rows cost 1, so the loss is the same whichever are drawn."""
    table = np.array([[1, 0, 0, 1, 0, 1], [-1, 0, 0, 1, 0, 1]], np.float32)
    expert = Rows(table, np.float32([1 / math.log(1 + math.e**-3), 1 / math.log(1 + math.e**3)]))
    plain_mean = "reward.gradient_penalty=0", "reward.entropy_bonus=0", "reward.reduction=mean"
    source = adversary("reward.batch_size=32", *plain_mean, expert=expert)
    source.update(steps_at(*[0] * 32))
    assert source.take_metrics()["discriminator_loss"].item() == pytest.approx(math.log(2) + 1)


def test_the_expert_is_the_positive_class():
    source = adversary("reward.lr=0.01", linear=False)
    for _ in range(150):
        source.update(steps_at(-1, -1))
    policy, expert = source.rewards(steps_at(-1, 1)).flatten()
    assert policy < 0 < expert


def test_dac_is_unchanged_when_the_environments_reward_is_noise(tmp_path):
    overrides = [*WALK, "algo=dac", "algo.actor_starts=5", "buffer.n_step=2", "reward.hidden=[8]"]
    overrides.append(f"demos.path={walk_demonstrations(tmp_path, discrete=False)}")
    clean, noisy = drive(overrides, 80), drive([*overrides, "env.kwargs.reward_noise=1"], 80)
    assert clean.collector.returns != noisy.collector.returns
    assert plain(clean.algorithm.state_dict()) == plain(noisy.algorithm.state_dict())
    assert plain(clean.reward.state_dict()) == plain(noisy.reward.state_dict())


def test_in_a_burst_the_discriminator_goes_first_and_sees_raw_rows_of_the_agents_own(tmp_path):
    overrides = [*WALK, "algo=dac", "algo.train_every=3", "env.normalize_obs=true", "reward.hidden=[8]"]
    agent = drive([*overrides, f"demos.path={walk_demonstrations(tmp_path, discrete=False)}"], 22)
    order, stored = [], {tuple(row) for row in agent.buffer._table[: len(agent.buffer), :4].tolist()}
    agent.reward.update = lambda steps: order.append({tuple(row) for row in steps.obs.tolist()} <= stored)
    agent.algorithm.update = lambda batch: order.append("algorithm")
    agent.learner.owe(3)
    while agent.learner.owed:
        agent.learner.work(22)
    assert order == [True] * 3 + ["algorithm"] * 3
    assert len(agent.buffer) == agent.buffer.written
