"""Which seeds count at which step, and that every irregularity is named."""

import shutil

import numpy as np
import pandas as pd
import pytest
from support import real_data

import rl_runner
from rl_runner.errors import BadInput
from rl_runner.report.curves import learning_curve


def rows(report, name="summary"):
    """Experiment, seeds, step and mean."""
    (table,) = [table for table in report.tables if table.name == name]
    return [record[1:5] for record in table.records]


def notes(report):
    return "\n".join(report.notes)


def test_lengths_are_compared_at_a_common_step_and_longer_runs_shown_apart(results):
    results.run("sac", [0, 10])
    results.run("td3", [0, 20, 30])
    results.run("td7", [0, 40, 50, 60])
    report = results.report()
    assert rows(report) == [("sac", 1, 100, 10), ("td3", 1, 100, 20), ("td7", 1, 100, 40)]
    assert rows(report, "other_steps") == [("td3", 1, 200, 30), ("td7", 1, 200, 50), ("td7", 1, 300, 60)]
    assert "sac to 100; td3 to 200; td7 to 300" in notes(report)


def test_a_final_evaluation_off_the_schedule(results):
    results.run("sac", {0: 0, 100: 1, 130: 2})
    assert rows(results.report()) == [("sac", 1, 130, 2)]
    results.run("td3", [0, 10, 20])
    assert rows(results.report()) == [("sac", 1, 100, 1), ("td3", 1, 100, 10)]


def test_different_spacing_with_no_shared_step_is_named(results):
    results.run("td3", {0: 0, 70: 7, 140: 14}, seed=0)
    results.run("td3", {0: 0, 50: 5, 100: 11}, seed=1)
    report = results.report()
    assert rows(report) == [("td3", 2, 70, 9)]
    assert "seed 0 not evaluated at step 100, so scored at step 70" in notes(report)
    assert "evaluated at different steps" in notes(report)


@pytest.mark.parametrize("total", [300, 250])
def test_seeds_of_several_environments_line_up_at_the_steps_that_were_due(results, command, total):
    settings, due = {"env.count": 8, "total_steps": total, "log.every": 100}, [0, 100, 200, total]
    for seed, past in enumerate([(0, 4, 5, 0), (0, 0, 7, 1), (0, 7, 1, 7)]):
        curve = dict(zip(np.add(due, past), np.add([0, 9, 2, 4], seed), strict=True))
        run = results.run("ppo", curve, seed, settings=settings, step=total + past[-1])
        run.train_file.write_text("step,name,value\n" + "".join(f"{step},loss,{x}\n" for step, x in curve.items()))
    for scoring, step, mean in (({}, total, 5), ({"best": True}, total, 10), ({"step": 200, "last": 2}, 200, 6.5)):
        report = results.report(**scoring)
        assert (rows(report), report.notes) == ([("ppo", 3, step, mean)], [])
    assert command("--metric", "loss", "--last", 3).seeds.score.tolist() == [5, 6, 7]
    for training in (False, True):
        assert rl_runner.load_results(training=training).step.tolist() == due * 3


def test_a_batch_larger_than_the_period_still_ends_at_total_steps(results):
    for seed, (middle, end) in enumerate([(256, 512), (250, 600)]):
        results.run("ppo", {0: 0, middle: 1, end: 2}, seed, settings={"env.count": 256, "total_steps": 500})
    assert rows(results.report()) == [("ppo", 2, 500, 2)]


def test_a_stop_just_after_an_evaluation_keeps_its_own_step(results):
    results.run("ppo", {0: 0, 101: 1, 106: 2}, settings={"env.count": 8}, stopped="a callback")
    assert results.series()[0].runs[0].steps.tolist() == [0, 100, 106]


@pytest.mark.parametrize(("step", "score"), [(200, 3), (300, 5), (1000, 6)])
def test_a_stopped_seeds_last_evaluation_also_stands_in_a_mean(results, step, score):
    results.run("td3", [0, 3, 6], stopped="a callback")
    assert results.report(step=step, last=3).results[0].values.tolist() == [score]


def test_unfinished_seeds_do_not_shorten_the_rest(results):
    results.run("td3", [0, 1, 10], seed=0)
    results.run("td3", [0, 1], seed=1, status="failed", error="Traceback\nloss is NaN")
    results.run("td3", [0, 1, 20], seed=2, status="running")  # no heartbeat: it was killed
    results.run("td3", None, seed=3)
    results.run("td3", [0, 1, np.nan], seed=4)
    results.run("sac", [0, 3], status="interrupted")
    report = results.report()
    assert rows(report)[0][:3] == ("sac", 0, 200)
    assert rows(report)[1] == ("td3", 2, 200, 15)
    assert rows(report, "other_steps") == [("sac", 1, 100, 3)]
    for expected in (
        "seed 1 failed (loss is NaN), last evaluated at 100; left out",
        "seed 2 interrupted, last evaluated at 200; counted",
        "seed 3 not started",
        "seed 4 finished, with no finite return",
    ):
        assert expected in notes(report)


def test_tidy_results_have_no_notes(results):
    results.seeds("td3", [1, 2], code={"loop": "a"}, exact=True)
    results.seeds("sac", [3, 4], code={"loop": "a"}, earlier_code=[], settings={"algo.warmup_steps": 25_000})
    assert results.report().notes == []


def test_changed_code_is_named(results):
    results.run("td3", [1], seed=0, code={"algorithm": "a", "loop": "x"}, exact=False)
    results.run("td3", [1], seed=1, code={"algorithm": "b", "loop": "x"}, earlier_code=[{"loop": "w"}])
    text = notes(results.report())
    assert "different code are averaged (algorithm: seed 0 against seed 1)" in text
    assert "seed 1 resumed under changed code" in text
    assert "seed 0 resumed, but not exactly" in text


@pytest.mark.parametrize(
    ("scoring", "step", "mean"),
    [
        ({}, 300, 4),
        ({"step": 200}, 200, 2),
        ({"step": 250}, 200, 2),
        ({"last": 2}, 300, 3),
        ({"last": 2, "step": 200}, 200, 5.5),
        ({"best": True}, 300, 9),
        ({"best": True, "step": 0}, 0, 1),
        ({"metric": "success"}, 300, 0.75),
    ],
)
def test_ways_to_score(results, scoring, step, mean):
    results.run("td3", [1, 9, 2, 4], success=[0, 0.25, 0.5, 0.75])
    report = results.report(**scoring)
    assert rows(report) == [("td3", 1, step, mean)]
    assert ("optimistic" in report.tables[0].caption) == ("best" in scoring)


def test_scores_that_cannot_be_had(results):
    results.run("td3", [1, 2])
    assert "only 2 evaluations" in notes(results.report(last=5))
    with pytest.raises(BadInput, match="longest ends at 100"):
        results.report(step=500)
    with pytest.raises(BadInput, match="success rate"):
        results.report(metric="success")
    results.run("sac", [1], env="Reach-v0", success=[1])
    assert "no success rate: Hopper-v4, td3" in notes(results.report(metric="success"))


def test_seeds_that_never_reach_a_level_count_as_late(results):
    for seed, curve in enumerate([[0, 5, 0, 0], [0, 0, 0, 9], [0, 0, 0, 4]]):
        results.run("td3", curve, seed)
    assert results.report(reach=5).tables[-1].records == [("Hopper-v4", "td3", 3, 2, 300, 30)]
    *_, reached, step, _ = results.report(reach=6).tables[-1].records[0]
    assert reached == 1 and np.isnan(step)


def test_the_mean_curve_keeps_its_seeds_throughout(results):
    results.run("td3", [0, 10, 20], seed=0)
    results.run("td3", {0: 2, 200: 22, 300: 50}, seed=1)
    results.run("td3", [900, 900], seed=2, status="failed")
    curve = learning_curve(results.series()[0], "return_mean", "wall_time", smooth=1)
    assert (curve.x.tolist(), curve.values.mean(0).tolist()) == ([0, 10, 20], [1, 11, 21])
    assert curve.values.std(0, ddof=1) == pytest.approx([2**0.5] * 3)
    assert [y.tolist() for _, y in curve.strays] == [[22, 50], [900, 900]]


def test_the_mean_curve_begins_where_every_seed_has_a_value(results):
    results.run("td3", [0, 10, 20], seed=0)
    results.run("td3", {100: 30, 200: 40}, seed=1)
    curve = learning_curve(results.series()[0], "return_mean", "step", smooth=1)
    assert (curve.x.tolist(), curve.values.mean(0).tolist()) == ([100, 200], [20, 30])


@pytest.mark.parametrize(("window", "means"), [(3, [0, 4, 4, 4, 0]), (2, [0, 3, 6, 3, 0]), (4, [1.5, 3, 3, 3, 1.5])])
def test_smoothing_is_centred(results, window, means):
    results.run("td3", [0, 0, 12, 0, 0])
    assert learning_curve(results.series()[0], "return_mean", "step", window).values[0] == pytest.approx(means)


def test_smoothing_gives_the_last_evaluation_no_more_than_twice_its_share(results):
    results.run("td3", [10, 10, 10, 10, 10, 0])
    assert learning_curve(results.series()[0], "return_mean", "step", 5).values[0, -1] == pytest.approx(6)


def test_a_stopped_seeds_clock_does_not_hurry_the_curve(results):
    results.run("td3", [0, 9], seed=0, settings={"total_steps": 300}, stopped="stop.at_return=9 was reached")
    results.run("td3", [0, 1, 2, 9], seed=1, settings={"total_steps": 300})
    assert learning_curve(results.series()[0], "return_mean", "wall_time", 1).x.tolist() == [0, 10, 20, 30]


def test_the_curve_that_a_deleted_seed_leaves_is_no_experiment(results):
    results.run("td3", [0, 1, 2])
    shutil.rmtree(results.run("td3", [0, 7], seed=1).path)
    assert rows(results.report()) == [("td3", 1, 200, 2)]


def test_beside_published_curves(results):
    path = real_data("published/curves.csv")
    results.run("td3", dict.fromkeys(range(0, 100_001, 5000), 1.0))
    report = results.report([path])
    means = pd.read_csv(path).groupby(["env", "step"]).return_mean.mean()
    assert rows(report)[-3:] == [
        ("td3", 1, 100_000, 1),
        ("sac-published", 10, 99_996, pytest.approx(means["Hopper-v4", 99_996])),
        ("td3-paper", 10, 100_000, pytest.approx(means["Hopper-v1", 100_000])),
    ]
    assert [row[2] for row in rows(report, "other_steps")] == [999_960, 1_000_000]
    assert "Hopper-v1, td3-paper: shown beside Hopper-v4" in notes(report)


def test_an_evaluation_just_after_the_step_counts_as_at_it(results, tmp_path):
    results.run("td3", {0: 0, 50_000: 1, 100_000: 2})
    (tmp_path / "b.csv").write_text(
        "experiment,env,seed,step,return_mean\nb,Hopper-v4,0,50008,5\nb,Hopper-v4,0,100008,9\n"
    )
    assert rows(results.report([tmp_path / "b.csv"])) == [("td3", 1, 100_000, 2), ("b", 1, 100_008, 9)]
    assert rows(results.report([tmp_path / "b.csv"], step=99_000))[1] == ("b", 1, 50_008, 5)


def test_a_stopped_seed_stands_in_once_for_each_row_that_it_missed(results, command):
    run = results.run("td3", [0, 0, 3, 3, 9], settings={"total_steps": 650}, stopped="a callback")
    run.train_file.write_text("step,name,value\n200,loss,3\n400,loss,9\n")
    assert command("--step", 650, "--last", 5).seeds.score.tolist() == [(3 + 4 * 9) / 5]
    assert command("--metric", "loss", "--window", 200, "--step", 600, "--last", 3).seeds.score.tolist() == [7]
