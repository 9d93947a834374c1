"""How runs become tasks and experiments, and what those are called."""

import pytest

from rl_runner.errors import BadInput
from rl_runner.report.grouping import select

TUNED_LR = {
    f"algo.{key}": {"value": 1e-3, "replaced": 3e-4, "file": "tuned/p.yaml"} for key in ("lr", "actor_lr", "critic_lr")
}
HER = {"buffer.name": "her", "buffer.goals": 4}


def pairs(results):
    return [(series.env, series.experiment) for series in results.series()]


@pytest.mark.parametrize(
    ("experiments", "labels"),
    [
        ({"td3": {}}, ["td3"]),
        ({"td3": {}, "sac": {}}, ["sac", "td3"]),
        ({"td3": {}, "td3-a": {"algo.lr": 1e-3}}, ["lr=0.0003", "lr=0.001"]),
        ({"td3": {}, "td3-a": {"algo.hidden": [64]}}, ["hidden=[64]", "hidden=[256,256]"]),
        ({"td3": {}, "td3-a": {"algo.warmup_steps": 5}}, ["warmup_steps=5", "warmup_steps=25000"]),
        ({"td3": {}, "td3-a": {"algo.actor_lr": 0.1}}, ["actor_lr=0.0003", "actor_lr=0.1"]),
        ({"td3": {}, "td3-a": {"algo.lr": 0.1}, "sac": {}}, ["sac", "td3 lr=0.0003", "td3 lr=0.1"]),
        (
            {"td3": {"env.count": 16}, "td3-a": {"env.count": 128, "algo.lr": 1e-3}},
            ["env.count=16 lr=0.0003", "env.count=128 lr=0.001"],
        ),
        ({"td3": {}, "td3-her": HER}, ["buffer=her", "buffer=uniform"]),
        ({"td3": {}, "td3-her": HER, "sac": {}}, ["sac", "td3", "td3 buffer=her"]),
        ({"td3": {}, "sac-her": HER}, ["sac buffer=her", "td3"]),
        ({"td3-her": HER, "td3-her-a": HER | {"buffer.goals": 8}}, ["buffer.goals=4", "buffer.goals=8"]),
        ({"td3": {}, "td3-a": {"name": "mine", "algo.lr": 0.1}}, ["mine", "td3"]),
        ({"td3": {}, "td3-a": {"name": "td3", "algo.lr": 0.1}}, ["td3", "td3 #2"]),
        (
            {"td3": {}, "td3-a": {"env.normalize_obs": True}},
            ["td3 env.normalize_obs=false", "td3 env.normalize_obs=true"],
        ),
        (
            {f"td3-{n}": {"demos.path": f"data/{n}.h5", "demos.sha256": n * 9} for n in "ab"},
            ["td3 demos=a.h5", "td3 demos=b.h5"],
        ),
    ],
)
def test_labels(results, experiments, labels):
    for folder, settings in experiments.items():
        results.run(folder, [1], settings=settings)
    assert results.labels() == labels


def test_incidental_settings_do_not_split_an_experiment(results):
    results.run("td3", [1], seed=0)
    results.run("td3", [1], seed=1, settings={"device.name": "cuda", "total_steps": 5})
    assert [len(series.runs) for series in results.series()] == [2]


def test_kwargs_make_tasks_and_the_id_comes_from_the_config(results):
    for gravity in (5, 10):
        results.run(f"td3-{gravity}", [1], env="ns/P-v1", settings={"env.kwargs": {"g": gravity, "m": 1}})
    assert sorted(pairs(results)) == [("ns/P-v1 g=10", "td3"), ("ns/P-v1 g=5", "td3")]


def test_experiments_match_across_tasks_despite_tuning_and_demonstrations(results):
    results.run("td3", [1], env="A-v0", settings={"demos.sha256": "a"})
    tuned = {"algo.lr": 1e-3, "eval.every": 7, "demos.sha256": "b"}
    results.run("td3", None, seed=0, env="B-v0", settings=tuned)
    results.run("td3", [1], seed=1, env="B-v0", settings=tuned, tuned=TUNED_LR)
    assert pairs(results) == [("A-v0", "td3"), ("B-v0", "td3")]


def test_tuned_and_untuned_runs_on_one_task_stay_apart(results):
    results.run("td3", [1], env="A-v0")
    results.run("td3", [1], env="B-v0", settings={"algo.lr": 1e-3}, tuned=TUNED_LR)
    results.run("td3-a", [1], env="B-v0", settings={"tuned": "none"})
    assert pairs(results) == [("A-v0", "td3"), ("B-v0", "td3"), ("B-v0", "td3 tuned=none")]


def test_sac_before_and_after_its_rates_changed_is_never_pooled(results):
    faster = {"algo.critic_lr": {"value": 1e-3, "replaced": 3e-4, "file": "conf/tuned/any-task-sac.yaml"}}
    results.run("sac", [1], env="A-v0")
    results.run("sac", [1], env="B-v0")
    results.run("sac-a", [1], env="B-v0", settings={"algo.critic_lr": 1e-3}, tuned=faster)
    assert pairs(results) == [("A-v0", "critic_lr=0.0003"), ("B-v0", "critic_lr=0.0003"), ("B-v0", "critic_lr=0.001")]


def test_a_value_that_all_runs_used_is_in_no_label_however_they_came_by_it(results):
    results.run("td3", [1], settings={"algo.lr": 1e-3})
    results.run("td3-a", [1], settings={"algo.lr": 1e-3, "algo.hidden": [64]}, tuned=TUNED_LR)
    assert results.labels() == ["hidden=[64]", "hidden=[256,256]"]


def test_names_match_across_tasks_whatever_the_settings(results):
    for env, lr in (("A-v0", 0.1), ("B-v0", 0.2)):
        results.run("td3", [1], env=env, settings={"name": "ours", "algo.lr": lr})
    assert results.labels() == ["ours", "ours"]


def test_a_baseline_is_never_pooled_with_a_namesake(results, tmp_path):
    results.run("td3", [1])
    baseline = tmp_path / "b.csv"
    baseline.write_text("experiment,env,seed,step,return_mean\ntd3,Hopper-v4,1,0,5\n")
    assert [series.experiment for series in results.series([baseline])] == ["td3", f"td3 ({baseline})"]


def test_filters(results):
    for env in ("A-v0", "B-v0"):
        results.run("td3", [1], env=env)
        results.run("td3-small", [1], env=env, settings={"algo.hidden": [64]})
    series = results.series()
    assert [s.title for s in select(series, ["A*"], ["hidden=[64]"])] == ["A-v0, hidden=[64]"]
    assert [s.title for s in select(series, ["B-v0"], ["td3"])] == ["B-v0, hidden=[256,256]"]
    with pytest.raises(BadInput, match="Did you mean A-v0"):
        select(series, ["B-v0", "A-v1"], [])


def test_a_suites_package_makes_no_other_task(results, command):
    results.run("td3", [1], seed=0, env="dm_control/x-v0")
    results.run("td3", [3], seed=1, env="shimmy:dm_control/x-v0")
    results.run("td3", [5], env="mine:dm_control/x-v0")
    assert [(s.env, len(s.runs)) for s in results.series()] == [("dm_control/x-v0", 2), ("mine:dm_control/x-v0", 1)]
    assert command("--env", "shimmy:dm_control/x-v0").summary["mean"].tolist() == [2]
