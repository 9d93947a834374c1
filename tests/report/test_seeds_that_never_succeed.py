"""On a task that reports only its successes, such a seed logs none."""

import pytest

import rl_runner


@pytest.fixture
def sweep(results):
    for seed, success in enumerate(["200,episode_success,1\n", ""]):
        run = results.run("sac", [], seed, settings={"eval.episodes": 0})
        run.train_file.write_text(f"step,name,value\n100,episode_length,100\n200,episode_length,100\n{success}")


def test_it_counts_in_a_report_without_evaluations(sweep, command):
    seeds = command("--metric", "episode_success").seeds
    assert seeds[["step", "score"]].values.tolist() == [[200, 1], [200, 0]]


def test_its_episodes_are_failures_in_a_notebook(sweep, results):
    assert rl_runner.load_results(results.root, training=True).episode_success.tolist() == [0, 1, 0, 0]
