"""State that outlasts an episode, and what steps report."""

import json

import pandas as pd
import pytest
from envs.curricula import GOALS, STAGES, Phase
from parts import TINY, fingerprint, logged, returns

import rl_runner
from rl_runner import RunFailed
from rl_runner.policies.evaluate import play, score
from rl_runner.policies.setting import config_to_play

LADDER = ["env=envs.curricula:Ladder", *TINY]


def is_exact(run):
    return json.loads((run / "run.json").read_text())["exact"]


@pytest.mark.parametrize("more", [[], ["env.kwargs.clear_on_seed=true"], ["env=envs.curricula:SavedLadder"]])
@pytest.mark.sampled
def test_a_level_rises_and_resumes_exactly(here, stop_at, more):
    stop_at(task := [*LADDER, *more], 50)
    run = rl_runner.train(task)
    assert [paid for _, paid in logged(run, "episode_return")] == [3 * (episode // 4) for episode in range(33)]
    assert is_exact(run) and fingerprint(run) == fingerprint(rl_runner.train([*task, "out=unbroken"]))


def test_evaluation_is_at_the_level_being_trained_and_other_levels_stay_fixed(here):
    run = rl_runner.train([*LADDER, "env=envs.curricula:SavedLadder", "+eval.envs.hard.kwargs.level=50"])
    assert returns(run) == {0: 0, 40: 9, 80: 18, 100: 24}
    assert set(pd.read_csv(run / "eval.csv")["hard/return_mean"]) == {150}


@pytest.mark.parametrize("more", [[], ["env.parallel=true"]])
@pytest.mark.second_tier
def test_a_callbacks_curriculum_resumes_exactly(here, stop_at, more):
    task = [*LADDER, "env.kwargs.rises=false", "env.count=2", "callbacks=[{class:envs.curricula:Teacher}]", *more]
    stop_at(task, 56)
    run = rl_runner.train(task)
    paid = dict(logged(run, "paid"))
    assert [paid[step] for step in (20, 22, 28, 30, 58, 100)] == [0, 10, 10, 11, 22, 43]
    assert [step for step, cut in logged(run, "cut") if cut == 2] == list(range(6, 100, 6))
    assert is_exact(run) and fingerprint(run) == fingerprint(rl_runner.train([*task, "out=unbroken"]))


def test_a_simulator_that_cannot_be_restored_keeps_its_level_and_says_so(here, stop_at):
    stop_at(task := [*TINY, "env=envs.curricula:OpaqueClocks", "env.count=4", "log.info=[level]"], 40)
    run = rl_runner.train(task)
    assert not is_exact(run)
    assert logged(run, "info/level") == [(20, 3), (40, 8), (60, 13), (80, 18), (100, 23)]


@pytest.mark.second_tier
def test_a_simulator_that_exists_once_is_evaluated_without_changing_training(here):
    task = [*TINY, "env=envs.curricula:OnlyClocks", "env.count=4", "eval.on=training_env"]
    run, unscored = rl_runner.train(task), rl_runner.train([*task, "eval.episodes=0", "out=unscored"])
    assert len(returns(run)) == 4 and all(3 <= score <= 15 for score in returns(run).values())
    assert (run / "train.csv").read_text() == (unscored / "train.csv").read_text() and is_exact(run)


@pytest.mark.parametrize("count", [1, 2])
def test_infos_numbers_are_averaged_over_each_period(here, count):
    run = rl_runner.train([*LADDER, f"env.count={count}", "log.every=24", "total_steps=48", "log.info=[reward/*,x]"])
    assert logged(run, "info/reward/age") == [(24, 2), (48, 2)]
    assert logged(run, "info/reward/level") == {1: [(24, 0.5), (48, 2.5)], 2: [(24, 0), (48, 1)]}[count]
    assert "named x" in json.loads((run / "run.json").read_text())["warnings"][0]


def test_a_reset_row_is_left_out_of_infos_means(here):
    run = rl_runner.train([*TINY, "env=envs.simulators:Clocks", "env.count=1", "log.every=1", "log.info=[terms]"])
    assert min(age for _, age in logged(run, "info/terms/age")) == 1
    assert {level for _, level in logged(run, "info/terms/level")} == {3}


def test_the_entry_that_was_nan_is_named(here):
    with pytest.raises(RunFailed, match=r"critic\[2\]"):
        rl_runner.train([*TINY, "env=envs.curricula:Secret", "env.kwargs.broken=true"])


@pytest.mark.parametrize("clears", [False, True])
def test_a_users_tables_are_never_written_to(here, stop_at, clears):
    stop_at(task := [*TINY, "env=envs.curricula:Tables", f"env.kwargs.clear_on_seed={clears}"], 50)
    run = rl_runner.train(task)
    assert GOALS.ravel().tolist() == [1, 2, 3, 4] and [stage.pay for stage in STAGES] == [10, 20, 30]
    assert Phase.EARLY.value == 100 and is_exact(run)
    paid = [3 * (1 + n % 4 + 10 * min(n // 5 + 1, 3) + 100 * (1 + (n > 5))) for n in range(1, 34)]
    assert [value for _, value in logged(run, "episode_return")] == paid


def test_naming_a_level_fixes_it_and_other_settings_do_not(here):
    task = [*TINY, "env=envs.curricula:SavedLadder", "env.kwargs.level=0"]
    run = rl_runner.train([*task, "eval.envs.easy.kwargs.level=0"])
    assert set(pd.read_csv(run / "eval.csv")["easy/return_mean"]) == {0}
    policy = rl_runner.load_policy(run)
    for override, paid in (("env.kwargs.level=0", 0), ("env.max_episode_steps=9", 24)):
        assert score(play(policy, config_to_play(policy, [override], None, None)))["return_mean"] == paid
    for more, paid in (([], 24), (["env.kwargs.level=1"], 3)):
        assert returns(rl_runner.train([*task, *more, f"init.from={run}", "total_steps=0", "out=on"]))[0] == paid


@pytest.mark.parametrize(
    "more",
    [
        ["env.count=1"],
        ["env.count=2"],
        ["env.count=2", "eval.on=process"],
        ["env.count=2", "env=envs.curricula:ladders"],
    ],
)
@pytest.mark.sampled
def test_a_simulators_level_reaches_evaluation_and_recordings(here, more):
    run = rl_runner.train([*TINY, "env=envs.curricula:LevelClocks", *more])
    policy, (first, *_, last) = rl_runner.load_policy(run), returns(run).values()
    assert min(last, score(play(policy, policy.config, "recording"))["return_mean"]) > 3 * first + 5


def test_a_nested_info_counts_only_in_the_lanes_that_its_mask_names(here):
    run = rl_runner.train([*TINY, "env=envs.curricula:counted", "env.count=4", "log.info=[episode/l]", "log.every=999"])
    lengths = [length for _, length in logged(run, "episode_length")]
    assert logged(run, "info/episode/l")[-1][1] == pytest.approx(sum(lengths) / len(lengths))


def test_a_wrappers_level_reaches_it_through_layers_that_training_lacked(here):
    policy = rl_runner.load_policy(rl_runner.train([*LADDER, "env.wrappers=[envs.curricula:Bonus]", "total_steps=10"]))
    assert (
        score(play(policy, config_to_play(policy, ["env.max_episode_steps=2"], None, None)))["return_mean"] == 11 + 12
    )


@pytest.mark.parametrize("more", [[], ["env=envs.curricula:ladders", "env.count=2"]])
def test_a_sources_level_survives_a_resume_before_the_first_step(here, more):
    task = [*LADDER, "env=envs.curricula:SavedLadder", *more]
    source = rl_runner.train(task)
    rl_runner.train([*task, f"init.from={source}", "total_steps=0"])
    run = rl_runner.train([*task, f"init.from={source}"])
    assert logged(run, "episode_return")[0][1] == returns(source)[100] > 0
    assert fingerprint(run) == fingerprint(rl_runner.train([*task, f"init.from={source}", "out=unbroken"]))


def test_so_does_what_a_callback_has_done(here):
    task = [*LADDER, "callbacks=[envs.curricula:Placement]"]
    rl_runner.train([*task, "total_steps=0"])
    assert logged(rl_runner.train(task), "episode_return")[0][1] == 3 * 51


def test_a_level_within_gymnasiums_vector_of_one_lane_is_resumed(here, stop_at):
    stop_at(task := [*LADDER, "env=envs.curricula:ladders"], 50)
    run = rl_runner.train(task)
    assert [paid for _, paid in logged(run, "episode_return")] == [3 * (episode // 4) for episode in range(33)]
    assert is_exact(run)


@pytest.mark.second_tier
def test_a_vectors_worker_keeps_its_level_but_hides_its_count_of_episodes(here, stop_at):
    stop_at(task := [*LADDER, "env=envs.curricula:ladders", "env.kwargs.kind=Async"], 47)  # which replays alike
    run = rl_runner.train(task)
    assert next(paid for step, paid in logged(run, "episode_return") if step > 47) == 3 * 3
    assert not is_exact(run)


@pytest.mark.parametrize("task", [["env=envs.curricula:Climb"], ["env=envs.curricula:climbs", "env.count=2"]])
def test_a_named_level_does_not_rise_while_it_is_scored(here, task):
    run = rl_runner.train([*TINY, *task, "eval.episodes=5", "eval.envs.five.kwargs.level=5", "total_steps=10"])
    assert set(pd.read_csv(run / "eval.csv")["five/return_mean"]) == {15}
    policy = rl_runner.load_policy(run)
    assert score(play(policy, config_to_play(policy, ["env.kwargs.level=5"], None, None)))["return_mean"] == 15


def test_a_state_dict_that_nothing_loads_is_no_level(here):
    run = rl_runner.train([*LADDER, "env=envs.curricula:Described", "total_steps=40"])
    assert returns(run) == {0: 0, 40: 0}
