"""Tasks that put a success into info, and say nothing of a failure."""

import pytest
from parts import compose

import rl_runner
from rl_runner.runs.code_hash import read_code
from rl_runner.runs.sources import read_sources

FAILED, SUCCEEDED = "episode_return,0 episode_length,5", "episode_return,1 episode_length,5 episode_success,1"


def log(run, step, *episodes):
    rows = " ".join(episodes).split()
    run.train_file.write_text("step,name,value\n" + "".join(f"{step},{row}\n" for row in rows))


def scores(results, column):
    runs, _ = read_sources([results.root], column=column)
    return [run.columns[column].tolist() if run.has(column) else None for run in runs]


def test_an_evaluation_without_a_success_counts_as_0(results):
    results.run("sac", [0, 1], seed=0, success=["", 0.5])
    results.run("sac", [0, 1], seed=1)
    results.run("td3", [0, 1])  # whose task may not have reported any
    results.run("sac", [0, 1], seed=2, settings={"env.kwargs.hard": True})  # nor may this one's
    assert scores(results, "success_rate") == [[0, 0.5], [0, 0], None, None]


def test_a_method_that_never_succeeds_scores_0_on_the_same_task(results):
    results.run("sac", [0, 1], success=["", 0.5], code={"environment": "a"})
    results.run("td3", [0, 1], code={"environment": "a"})
    results.run("tqc", [0, 1], code={"environment": "before it reported"})
    assert scores(results, "success_rate") == [[0, 0.5], [0, 0], None]


def test_a_shaped_method_is_on_the_same_task():
    bare, shaped = (
        read_code(compose("env=toys:Walk-v0", f"env.train_wrappers=[{one}]")) for one in ("", "SparseReward")
    )
    assert bare.parts["environment"] == shaped.parts["environment"]
    assert shaped.parts["training's environment"] != bare.parts["environment"]


def test_a_training_episode_without_a_success_counts_as_0(results):
    log(results.run("sac", [0, 1], seed=0), 100, FAILED, SUCCEEDED, FAILED, FAILED)
    log(results.run("sac", [0, 1], seed=1), 100, FAILED)
    assert [curve[-1] for curve in scores(results, "episode_success")] == [0.25, 0]


def test_a_callbacks_mean_of_that_name_makes_no_episode_a_failure(results):
    log(results.run("sac", [0, 1]), 100, FAILED, FAILED, "loss,2 episode_success,0.5")
    assert scores(results, "episode_success")[0][-1] == 0.5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "episodes",
    [[FAILED, SUCCEEDED], [FAILED, "episode_return,1 episode_length,5", "episode_success,0 episode_success,1"]],
    ids=["by the task", "by a callback"],
)
def test_each_episode_has_its_own_success(results, episodes):
    log(results.run("sac", [0, 1]), 100, *episodes)
    frame = rl_runner.load_results(results.root, training=True)
    assert frame[["episode_return", "episode_success"]].to_numpy().tolist() == [[0, 0], [1, 1]]


@pytest.mark.filterwarnings("ignore")
def test_a_notebook_sees_the_failures_of_a_method_that_never_succeeds_as_a_report_does(results):
    log(results.run("sac", [0, 1], code={"environment": "a"}), 100, SUCCEEDED)
    log(results.run("td3", [0, 1], code={"environment": "a"}), 100, FAILED)
    log(results.run("tqc", [0, 1], code={"environment": "before it reported"}), 100, FAILED)
    assert rl_runner.load_results(results.root, training=True).episode_success.fillna(-1).tolist() == [1, 0, -1]


def test_training_success_is_not_rescaled_across_tasks(results, command):
    for env in ("A-v0", "B-v0"):
        log(results.run("sac", [0, 1], env=env), 100, FAILED, SUCCEEDED)
        log(results.run("td3", [0, 1], env=env), 100, FAILED, FAILED, FAILED, SUCCEEDED)
    assert command("--metric", "episode_success").aggregate.iqm.tolist() == [0.5, 0.25]
