import json

import numpy as np
import pytest
import torch
from parts import TINY, WALK, advance, drive, evaluations, fingerprint, logged, returns

import rl_runner
from rl_runner import RunFailed

COUNTER = ["env=toys:Counter", *TINY, "algo.gamma=0.5"]


def stored(agent):
    """By observation: the next observation, reward and discount that the algorithm would get."""
    agent.algorithm.options.batch_size = 500
    batch = agent.learner.next_batch()
    rows = torch.cat([batch.obs, batch.next_obs, batch.reward, batch.discount], 1).unique(dim=0).tolist()
    return {row[0]: row[1:] for row in rows}


def test_a_time_limit_bootstraps_from_the_true_last_observation_of_a_reused_array():
    assert stored(drive([*COUNTER, "env.max_episode_steps=2"], 9)) == {0: [1, 1, 0.5], 1: [2, 1, 0.5]}


def test_termination_wins_over_a_time_limit_on_the_same_step():
    agent = drive([*COUNTER, "env.max_episode_steps=2", "env.kwargs.terminate_at=2"], 9)
    assert stored(agent) == {0: [1, 1, 0.5], 1: [2, 1, 0]}


def test_the_terminal_reward_replaces_and_the_scale_multiplies():
    overrides = ["env.kwargs.terminate_at=2", "algo.terminal_reward=-5", "algo.reward_scale=2", "buffer.n_step=2"]
    assert stored(drive([*COUNTER, *overrides], 8)) == {0: [2, 2 - 0.5 * 10, 0], 1: [2, -10, 0]}


def test_each_reward_is_clipped_shifted_replaced_if_terminal_and_scaled_before_the_sum():
    edits = ["algo.reward_clip=0.5", "algo.reward_shift=-2", "algo.terminal_reward=-5", "algo.reward_scale=2"]
    agent = drive([*COUNTER, *edits, "env.kwargs.terminate_at=3", "buffer.n_step=2"], 9)
    usual = (0.5 - 2) * 2
    assert stored(agent) == {0: [2, usual + 0.5 * usual, 0.25], 1: [3, usual - 0.5 * 10, 0], 2: [3, -10, 0]}


def test_the_one_step_rows_beside_a_window_are_normalised_and_paid_like_it():
    task = ["algo=td7", "algo.embedding=4", "env.kwargs.terminate_at=2", "buffer.n_step=2", "algo.reward_scale=3"]
    agent = drive([*COUNTER, *task, "env.normalize_obs=true"], 10)
    agent.algorithm.options.batch_size = 100
    one = agent.learner.next_batch().one_step
    rows = torch.cat([one.obs, one.next_obs, one.reward, one.discount], 1).unique(dim=0)
    at = (np.arange(3) - 1) / (2 / 3) ** 0.5  # 0, 1 and 2 were seen equally often
    np.testing.assert_allclose(rows, [[at[0], at[1], 3, 0.5], [at[1], at[2], 3, 0]], atol=1e-6)


def test_replay_stays_raw_and_is_normalised_when_sampled():
    agent = drive([*COUNTER, "env.max_episode_steps=1", "env.normalize_obs=true"], 10)
    assert agent.buffer._table[0, [0, 3]].tolist() == [0, 1]
    assert stored(agent) == {-1: [1, 1, 0.5]}


def test_the_stored_action_is_the_clipped_one_that_was_executed():
    agent, executed = drive(["env=toys:Bandit", *TINY, "algo.exploration.start=2"], 20), []
    step = agent._task.env.step
    agent._task.env.step = lambda action: executed.append(action) or step(action)
    for _ in range(50):
        agent.step()
    actions = agent.buffer._table[20:70, 2:4]
    assert (actions.min(), actions.max()) == (-1, 1)
    np.testing.assert_allclose(actions * [1, 10] + [1, -20], executed, rtol=1e-6)


def test_warm_up_acts_at_random_and_then_the_policy_does():
    actions = drive([*COUNTER, "algo.exploration.start=0", "env.max_episode_steps=1", "algo.learning_starts=99"], 30)
    actions = actions.buffer._table[:30, 1]
    assert (len(set(actions[:20])), len(set(actions[19:])), len(set(actions[20:]))) == (20, 2, 1)


@pytest.mark.parametrize(
    "overrides",
    [
        "env=toys:Walk-v0 algo=sac env.normalize_obs=true",
        "env=toys:Walk-v0 algo=dqn algo.noisy=true env.kwargs.discrete=true reward=rnd",
        "env=toys:Counter env.kwargs.global_noise=true env.max_episode_steps=13",
    ],
)
@pytest.mark.sampled
def test_the_seed_alone_decides_the_numbers_whatever_the_evaluations(here, overrides):
    runs = [
        rl_runner.train([*TINY, *overrides.split(), extra]) for extra in ("eval.every=50", "eval.every=10", "seed=1")
    ]
    rare, frequent, other_seed = map(fingerprint, runs)
    assert rare["evaluations"] == frequent["evaluations"][::5]
    assert (rare["algorithm"], rare["log"]) == (frequent["algorithm"], frequent["log"])
    assert rare["algorithm"] != other_seed["algorithm"]


def test_evaluation_comes_at_zero_on_schedule_and_at_the_end_with_the_tasks_own_reward(here):
    run = rl_runner.train([*COUNTER, "env.max_episode_steps=5", "env.train_wrappers=[toys:PayDouble]"])
    assert evaluations(run) == [f"{step},5.0,0.0,5.0," for step in (0, 40, 80, 100)]
    assert (run.parent / "0.txt").read_text() == "0 5.0\n40 5.0\n80 5.0\n100 5.0\n"
    assert logged(run, "episode_return") == [(step, 10) for step in range(5, 101, 5)]
    assert [step for step, _ in logged(run, "critic_loss")] == [40, 60, 80, 100]


def test_a_task_without_a_time_limit_does_not_hang_an_evaluation(here):
    assert returns(rl_runner.train([*COUNTER, "total_steps=0", "eval.episodes=1"])) == {0: 10_000}


@pytest.mark.parametrize("env", ["env=toys:Walk-v0", "env=BitFlip-v0 env.kwargs.n_bits=2 algo=dqn"])
def test_success_is_recorded_under_either_name(here, env):
    run = rl_runner.train([*TINY, *env.split(), "eval.episodes=30"])
    assert 0 < float(evaluations(run)[0].split(",")[4]) < 1
    outcomes = zip(logged(run, "episode_success"), logged(run, "episode_goal_distance"), strict=True)
    assert {(success, distance < 0.15) for (_, success), (_, distance) in outcomes} == {(0, False), (1, True)}


def test_the_distance_to_a_goal_is_that_of_the_newest_frame(here):
    task = [*TINY, "env=toys:Walk-v0", "algo.warmup_steps=100", "eval.episodes=0"]
    one, three = (logged(rl_runner.train([*task, f"env.frame_stack={n}"]), "episode_goal_distance") for n in (1, 3))
    assert len(one) > 3 and three == one


@pytest.mark.parametrize("env", ["env=toys:Spaces env.kwargs.kind=nested", "env=toys:toy/Walk-v0"])
def test_nested_spaces_matrix_actions_and_namespaced_ids_train(here, env):
    run = rl_runner.train([*TINY, *env.split(), "algo.layer_norm=true"])
    assert list(returns(run)) == [0, 40, 80, 100]
    assert len(run.parts) == 4


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("env.kwargs.bad=observation env.kwargs.bad_at=50", "At step 50, the environment's observation is NaN"),
        ("env.kwargs.bad=reward env.kwargs.bad_at=50", "At step 50, the environment's reward is infinite"),
        ("env.kwargs.bad=crash env.kwargs.bad_at=50", "At step 50, RuntimeError: the simulator broke"),
        ("env.train_wrappers=[{class:toys:PayDouble,factor:1e30}] algo.warmup_steps=49", "step 50, critic_loss is inf"),
    ],
)
def test_a_failure_names_its_step_and_quantity_and_keeps_the_results(here, overrides, message):
    with pytest.raises(RunFailed, match=message):
        rl_runner.train([*COUNTER, "env.max_episode_steps=5", "name=x", *overrides.split()])
    run = here / "outputs/toys_Counter/x/seed_0"
    record = json.loads((run / "run.json").read_text())
    assert (record["status"], record["step"]) == ("failed", 50)
    assert message in record["error"]
    assert list(returns(run)) == [0, 40]


def test_the_profile_names_where_the_time_went_and_changes_nothing(here, capsys):
    profiled, other = (rl_runner.train([*WALK, f"profile={on}", f"out={on}"]) for on in ("true", "false"))
    shares = {words[0]: words[2] for words in map(str.split, capsys.readouterr().out.splitlines()) if len(words) == 4}
    assert all(
        float(shares[name][:-1]) > 0 for name in ("environment", "acting", "sampling", "update", "evaluation", "saving")
    )
    assert fingerprint(profiled) == fingerprint(other)


def test_a_policy_checkpoint_keeps_the_scaling_that_it_was_assessed_under():
    task = ["algo=td7", "env=Pendulum-v1", "env.max_episode_steps=10", "env.normalize_obs=true", "algo.embedding=8"]
    agent = drive([*task, *TINY], 30)
    obs = np.float32([1, 0, 2])
    promoted, mean = agent.policy()(obs), agent.normalizer.mean.copy()
    agent.algorithm.schedule.score_to_beat = 1  # Pendulum never pays that
    advance(agent, 80)
    assert abs(agent.normalizer.mean - mean).max() > 0.1
    np.testing.assert_array_equal(agent.policy().normalizer.mean, mean)
    assert agent.policy()(obs) == promoted
