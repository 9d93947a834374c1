import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from parts import TINY, build, column, drive

from rl_runner import Batch
from rl_runner.algorithms.exploration import scheduled
from rl_runner.algorithms.losses import margin_loss, smooth_action, value_loss


@pytest.mark.parametrize(
    ("q", "weights", "kind", "expected"),
    [
        ([[1.0], [4.0]], None, "mse", (0.25 + 9) / 2),
        ([[1.0], [4.0]], None, "huber", (0.125 + 2.5) / 2),
        ([[1.0], [4.0]], column(1, 0.5), "mse", (0.25 + 4.5) / 2),
        ([[1.0, 0.5], [4.0, -1.0]], None, "mse", (0.25 + 9) / 2 + (0 + 4) / 2),
        ([[1.0, 0.5], [4.0, -1.0]], column(0, 1), "huber", 2.5 / 2 + 1.5 / 2),
    ],
)
def test_value_loss(q, weights, kind, expected):
    assert value_loss(torch.tensor(q), column(0.5, 1), weights, kind).item() == expected


def test_margin_loss_acts_on_demonstrations_only_and_carries_gradient():
    values = torch.tensor([[1.0, 2.0, 0.0], [3.0, 1.0, 0.0], [1.0, 2.0, 0.0]], requires_grad=True)
    loss = margin_loss(values, torch.zeros(3, 1, dtype=torch.long), column(1, 1, 0).bool(), 0.8)
    assert loss.flatten().tolist() == pytest.approx([1.8, 0, 0])
    loss.sum().backward()
    assert values.grad.tolist() == [[-1, 1, 0], [0, 0, 0], [0, 0, 0]]


def test_target_noise_is_clipped_and_then_the_sum():
    smoothed = smooth_action(torch.tensor([0.0, 0.0, 0.9]), torch.tensor([1.0, -9.0, 1.0]), 0.2, 0.5)
    assert smoothed.tolist() == pytest.approx([0.2, -0.5, 1])


def test_batch_helpers():
    batch = Batch(None, None, column(1, -1), None, column(0.5, 0), weights=column(1, 0.5))
    assert batch.target(column(4, 4)).flatten().tolist() == [3, -1]
    assert batch.mean(column(2, 4)).item() == 2
    assert batch.actor_mean(column(2, 4)).item() == 3
    batch.target_range, batch.absorbing, batch.next_absorbing = (0, 2), column(1, 0), column(0, 1)
    assert batch.target(column(4, 4)).flatten().tolist() == [2, 0]
    assert batch.actor_mean(column(2, 4)).item() == 4
    assert batch.unless_absorbed(torch.ones(2, 2)).tolist() == [[1, 1], [0, 0]]


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("constant", [1, 1, 1]),
        ("linear", [1, 0.6, 0.2]),
        ("exponential", [1, 0.2 + 0.8 / math.e**0.5, 0.2 + 0.8 / math.e**2]),
    ],
)
def test_exploration_schedules(schedule, expected):
    options = SimpleNamespace(schedule=schedule, start=1.0, end=0.2, decay_steps=100)
    assert [scheduled(options, step) for step in (0, 50, 200)] == pytest.approx(expected)


@pytest.mark.parametrize(("noise", "memory"), [("gaussian", 0), ("ou", 0.85)])
def test_action_noise_is_drawn_per_dimension(noise, memory):
    algorithm = build("algo", f"algo.exploration.noise={noise}", action_dim=2)
    draws = np.array([algorithm.noise.perturb(np.zeros(2), 0) for _ in range(5000)])
    fresh = draws[1:] - memory * draws[:-1]
    assert fresh.std(0) == pytest.approx([0.1, 0.1], rel=0.05)
    assert abs(np.corrcoef(fresh.T)[0, 1]) < 0.05
    assert np.corrcoef(draws[1:, 0], draws[:-1, 0])[0, 1] == pytest.approx(memory, abs=0.05)
    algorithm.end_episode()
    assert not algorithm.noise.carried.any()


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("", [0, 0, 1, 1, 1, 1, 1, 1]),
        ("algo.updates_per_step=2.5", [0, 0, 2, 3, 2, 3, 2, 3]),
        ("algo.updates_per_step=0.3333333333", [0, 0, 0, 0, 1, 0, 0, 1]),
        ("algo.train_every=3", [0, 0, 0, 0, 3, 0, 0, 3]),
        ("algo.train_every=3 algo.updates_per_step=0.5", [0, 0, 0, 0, 1, 0, 0, 2]),
        ("algo.learning_starts=5", [0, 0, 0, 0, 0, 1, 1, 1]),
        ("algo.min_episodes=2", [0, 0, 0, 0, 0, 1, 1, 1]),
    ],
)
def test_updates_due(overrides, expected):
    schedule = build("algo", "algo.warmup_steps=2", *overrides.split()).schedule
    assert [schedule.after_steps(step - 1, step, {} if step % 3 else {0: 0.0}) for step in range(1, 9)] == expected


def test_assessments_hold_updates_back_and_promote_only_a_policy_that_lasts():
    overrides = ["algo.assessment.late_after=5", "algo.assessment.late_episodes=3", "algo.warmup_steps=0"]
    schedule = build("algo", "algo=td7", *overrides).schedule
    promoted, due = [], []
    schedule._promote = lambda: promoted.append(len(due))
    # Two-step episodes. After the third, six updates are done: the bar of 10 drops to 9, and assessments lengthen.
    for episode, score in enumerate([10, 5, 9.5, 9.5, 8, 12, 9.2, 11, 9.1]):
        assert schedule.after_steps(2 * episode, 2 * episode + 1, {}) == 0
        due.append(schedule.after_steps(2 * episode + 1, 2 * episode + 2, {0: score}))
    assert due == [2, 2, 2, 0, 4, 0, 0, 6, 2]
    assert promoted == [0, 7]
    assert schedule.score_to_beat == 9.2


@pytest.mark.parametrize(("best", "bar"), [(200.0, 180.0), (-200.0, -220.0)])
def test_longer_assessments_begin_with_a_lower_bar(best, bar):
    schedule = build("algo", "algo=td7", "algo.assessment.late_after=0", "algo.warmup_steps=0").schedule
    schedule.after_steps(0, 1, {0: best})
    assert schedule.score_to_beat == pytest.approx(bar)


@pytest.mark.parametrize(("first_ends", "bursts"), [(False, [1001, 2002]), (True, [1, 10_002])])
def test_updates_do_not_wait_for_ever_for_an_episodes_end(first_ends, bursts):
    schedule, promoted = build("algo", "algo=td7", "algo.warmup_steps=0").schedule, []
    schedule._promote = lambda: promoted.append(True)
    due = [schedule.after_steps(at, at + 1, {0: 0.0} if first_ends and not at else {}) for at in range(bursts[-1])]
    assert [at + 1 for at, updates in enumerate(due) if updates] == bursts
    assert (sum(due), len(promoted)) == (bursts[-1], first_ends)
    schedule.after_updates()  # only now has the last burst's policy been trained
    assert len(promoted) == first_ends + 1


@pytest.mark.parametrize(("lanes", "follows"), [(1, False), (3, True)])
def test_several_lanes_are_scored_by_the_trained_policy_until_one_is_assessed(lanes, follows):
    task = ["algo=td7", "algo.embedding=4", "env=Pendulum-v1", "env.max_episode_steps=10", f"env.count={lanes}"]
    td7 = drive([*TINY, *task, "algo.warmup_steps=5"], 10 * lanes).algorithm
    assert td7.updates == 10 * lanes - 5
    assert torch.equal(*(next(net.parameters()) for net in (td7.actor, td7.policy))) == follows


def test_an_assessment_takes_the_worst_of_the_episodes_that_end_together():
    schedule = build("algo", "algo=td7", "env.count=2", "algo.warmup_steps=0").schedule
    promoted, due = [], []
    schedule._promote = lambda: promoted.append(len(due))
    # The first policy has one lucky episode, the second is better in the worst case, and the third is not.
    for turn, returns in enumerate([{0: 100, 1: 1}, {0: 6, 1: 5}, {0: 200, 1: 4}]):
        due.append(schedule.after_steps(4 * turn, 4 * turn + 4, returns))
    assert (promoted, due, schedule.score_to_beat) == ([0, 1], [4, 4, 4], 5)
