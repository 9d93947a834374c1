"""Statistics against values worked out by hand, by enumeration or by SciPy."""

import itertools

import numpy as np
import pytest
from scipy import stats

from rl_runner.report.statistics import Bootstrap, summarize


def arrays(*tasks):
    return [np.array(task, dtype=float) for task in tasks]


def test_summary_by_hand():
    # Squared deviations from 22 sum to 7610; t(0.975, 4) is 2.776445.
    std = (7610 / 4) ** 0.5
    margin = 2.776445 * std / 5**0.5
    assert summarize(np.array([100.0, 2, 3, 1, 4])) == pytest.approx((22, std, 3, 3, 22 - margin, 22 + margin))


def test_one_seed_has_no_spread_or_interval():
    assert summarize(np.array([7.0])) == pytest.approx((7, np.nan, 7, 7, np.nan, np.nan), nan_ok=True)
    estimate = Bootstrap(arrays([1, 2], [3]), 0).iqm()
    assert estimate == pytest.approx((2.25, np.nan, np.nan), nan_ok=True)


@pytest.mark.parametrize("seeds", [2, 3, 5, 8])
def test_iqm_is_the_trimmed_mean(seeds):
    scores = np.random.default_rng(seeds).exponential(size=(3, seeds))
    assert Bootstrap(list(scores), 0).iqm().value == pytest.approx(stats.trim_mean(scores.ravel(), 0.25))
    assert summarize(scores[0]).iqm == pytest.approx(stats.trim_mean(scores[0], 0.25))


def test_a_task_with_more_seeds_weighs_no_more():
    sample = Bootstrap(arrays([0, 0], [1] * 6), 0)
    assert sample.iqm().value == pytest.approx(0.5)
    assert sample.profile(np.array([0.5]))[0] == pytest.approx([0.5])


def test_seeds_are_redrawn_within_tasks():
    assert Bootstrap(arrays([0] * 4, [1] * 4), 0).iqm() == pytest.approx((0.5, 0.5, 0.5))


def test_iqm_interval_matches_all_resamples_enumerated():
    tasks = arrays([0.1, 0.35, 0.4, 0.9], [0.2, 0.5, 0.65, 1.0])
    draws = [list(itertools.product(task, repeat=4)) for task in tasks]
    every = np.array([first + second for first, second in itertools.product(*draws)])
    exact = stats.trim_mean(every, 0.25, axis=1)
    estimate = Bootstrap(tasks, 0).iqm()
    low, high = np.percentile(exact, [[1.5, 3.5], [96.5, 98.5]])
    assert low[0] <= estimate.ci_low <= low[1] and high[0] <= estimate.ci_high <= high[1]
    assert estimate == Bootstrap(tasks, 0).iqm()


def test_profile_counts_runs_strictly_above():
    share, low, high = Bootstrap(arrays([0, 0.5], [0.5, 1]), 0).profile(np.array([-1, 0, 0.5, 1]))
    assert share == pytest.approx([1, 0.75, 0.25, 0])
    assert (low[1], high[1]) == pytest.approx((0.5, 1))


def test_improvement_is_mann_whitney_averaged_over_tasks():
    ours, theirs = arrays([1, 2, 3], [5, 6]), arrays([2, 2], [4, 5, 9])
    expected = np.mean(
        [stats.mannwhitneyu(x, y).statistic / (len(x) * len(y)) for x, y in zip(ours, theirs, strict=True)]
    )
    assert Bootstrap(ours, 0).improvement_over(Bootstrap(theirs, 1)).value == pytest.approx(expected)
    # Only the loser's redraws vary here: it draws its good seed 0, 1 or 2 times.
    assert Bootstrap(arrays([1, 1]), 0).improvement_over(Bootstrap(arrays([0, 2]), 1)) == (0.5, 0, 1)


def test_comparison_across_tasks_by_hand(results):
    results.seeds("td3", [60, 110], env="A-v0")  # 0.5, 1
    results.seeds("sac", [10, 30], env="A-v0")  # 0, 0.2
    results.seeds("td3", [-30, -20], env="B-v0")  # 0.5, 0.75
    results.seeds("sac", [-50, -10], env="B-v0")  # 0, 1
    results.seeds("dqn", [1000, 2000], env="A-v0")
    report = results.report()
    across = report.across
    assert {name: e.value for name, e in across.iqm.items()} == pytest.approx({"td3": 0.625, "sac": 0.1})
    assert across.improvements["td3", "sac"].value == pytest.approx(0.75)
    assert "A-v0: 10 to 110" in across.normalisation and "A-v0 at step 200, B-v0" in report.tables[1].caption
    assert any("leaves out: dqn." in note for note in report.notes)


def test_an_experiment_that_is_left_out_does_not_set_the_step_across_tasks(results):
    for env in ("A-v0", "B-v0"):
        results.run("td3", [0, 1, 9], env=env)
        results.run("sac", [0, 2, 3], env=env)
        results.run("ddpg", [0, 5], env=env, status="interrupted")
    results.run("dqn", [0, 0], env="A-v0")
    results.run("dqn-lr", [0, 0], env="B-v0", settings={"algo.lr": 1})
    across = results.report().across
    assert across.tasks == {"A-v0": 200, "B-v0": 200}
    assert {name: one.value for name, one in across.iqm.items()} == {"td3": 1, "sac": 0}


def test_each_experiments_seeds_are_redrawn_on_their_own(results):
    for env in ("A-v0", "B-v0"):
        results.seeds("td3", [2, 4], env=env)
        results.seeds("sac", [1, 3], env=env)
    # On a task, td3 loses where its lower seed meets the higher of sac. Each takes one of these shares of a redraw.
    shares = [0, 0.5, 0.5, 1]
    exact = [1 - (a * b + c * d) / 2 for a, b, c, d in itertools.product(shares, repeat=4)]
    expected = (0.75, *np.percentile(exact, [2.5, 97.5]))
    assert results.report().across.improvements["td3", "sac"] == pytest.approx(expected)


def test_experiments_that_each_lack_another_task_are_all_compared(results):
    names = ["ddpg", "sac", "td3", "td7"]
    for lacking, name in enumerate(names):
        for task in set(range(8)) - {lacking}:
            results.run(name, [task], env=f"T{task}-v0")
    across = results.report().across
    assert (sorted(across.iqm), list(across.tasks)) == (names, ["T4-v0", "T5-v0", "T6-v0", "T7-v0"])
