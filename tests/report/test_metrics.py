"""Any logged column, reference scores, early stops and offline steps."""

import numpy as np
import pandas as pd
import pytest
from support import REPO, real_data

import rl_runner
from rl_runner.errors import BadInput

LOG = "step,name,value\n30,episode_return,1\n50,loss,8\n100,episode_return,3\n100,episode_return,8\n100,loss,4\n"
LOG += "150,loss,2\n200,loss,1\n200,NA,7\n250,loss,nan\n300,loss,1\n300,episode_return,9\n300,episode_return,1"


@pytest.fixture
def logged(results):
    results.run("td3", [0, 0, 0, 0], settings={"algo.lr": 0.5}).train_file.write_text(LOG)
    results.run("sac", [0, 0, 0, 0]).train_file.write_text("step,name,value\n")
    return results


def line(report):
    return report.figures["curves"].axes[0].lines[0].get_xydata().tolist()


def test_training_metrics_are_means_over_windows(logged, command):
    report = command("--metric", "episode_return")
    assert line(report) == [[100, 4], [200, 4], [300, 9]]  # no episode ends in the second, and the last line is cut
    assert report.figures["curves"].axes[0].get_ylabel() == "Training return"
    assert "Left out, having no training return: Hopper-v4, sac" in report.text
    assert line(command("--metric", "episode_return", "--window", 200, "--x", "time")) == [[20, 4], [30, 9]]
    assert command("--metric", "loss", "--step", 200, "--last", 2).summary["mean"].tolist() == [(6 + 1.5) / 2]
    assert "no finite loss at step 300" in command("--metric", "loss").text
    assert line(command("--metric", "NA")) == [[200, 7]]


def test_another_task_does_not_widen_the_window(logged, command):
    logged.run("ppo", [0, 0], env="Other-v0", settings={"eval.every": 20_480})
    assert command("--metric", "episode_return", "--env", "Hopper-v4").summary["mean"].tolist() == [9]


def test_several_metrics_share_a_page(results, command, here):
    names = {"info/reward/forward": 3, "info/reward/Forward": 4, "info/level": 5, "odd[1]\r<$": 6}
    log = "".join(f'100,"{name}",{value}\n' for name, value in names.items())
    results.run("td3", [0, 1327.4]).train_file.write_bytes(f"step,name,value\n{log}".encode())
    metrics = ["return", "info/reward/*", "odd[1]\r<$", "return_mean"]
    report = command(*(f"--metric={name}" for name in metrics), "--normalize", "d4rl", "--reach", 1, render=True)
    means = {name: table["mean"].item() for name, table in vars(report).items() if name.startswith("summary")}
    assert means == {
        "summary": pytest.approx(41.4, abs=0.02),
        "summary-info-reward-forward": 4,
        "summary-info-reward-forward+2": 3,
        "summary-odd-1-": 6,
    }
    assert report.text.count("<img") == 4 and "Learning curves: odd[1] &lt;$" in report.text
    assert "Summary: info/reward/forward" in (here / "report/summary.md").read_text(encoding="utf-8")
    assert [path.name for path in here.glob("report/reach*")] == ["reach.csv"]


def test_a_run_without_evaluations_has_training_returns(results, command):
    run = results.run("td3", [], settings={"eval.episodes": 0})
    run.train_file.write_text(LOG)
    assert command("--metric", "episode_return").seeds.score.tolist() == [9]
    with pytest.raises(BadInput, match="--metric episode_return"):
        command()


@pytest.mark.parametrize("delimiter", ",;")
def test_further_columns_of_the_evaluations(results, command, delimiter):
    file = results.run("td3", [1, 2]).eval_file
    header, first, second = file.read_text().splitlines()
    file.write_text(f"{header},Heavy/return_mean\n{first},-3\n{second},-4\n".replace(",", delimiter))
    assert line(command("--metric", "Heavy/return_mean")) == [[0, -3], [100, -4]]
    assert command("--metric", "length_mean").summary["mean"].tolist() == [200]
    assert rl_runner.load_results()["Heavy/return_mean"].tolist() == [-3, -4]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("--metric los", "Did you mean loss"),
        ("--window 5", "use --smooth"),
        ("--smooth 1e9", "limit of 10,000"),
        ("--metric loss --normalize d4rl", "cannot normalise loss"),
        ("--normalize atari", "no reference for Hopper-v4"),
        ("--normalize gone.csv", "Cannot read gone.csv"),
        ("--metric info/*", "matches nothing.*episode_return"),
        ("--metric loss --metric NA --normalize d4rl", "cannot normalise loss"),
        *(
            (f"--{flag} 1 --{flag} 2", "takes one value")
            for flag in ("out", "style", "step", "reach", "last", "smooth")
        ),
        ("--baseline a --baseline-name x --baseline-name y", "two values for name"),
        ("--baseline a --baseline-columns step=a --baseline-columns step=b", "two values for step"),
    ],
)
def test_bad_input(logged, command, args, message):
    with pytest.raises(BadInput, match=message):
        command(*args.split())


@pytest.mark.filterwarnings("ignore:.*labels do not show")
def test_load_results_with_training_metrics_and_config(logged):
    frame = rl_runner.load_results(logged.root, training=True, config=["algo.lr", "algo.hidden"])
    assert frame.step.tolist() == [30, 50, 100, 100, 150, 200, 250, 300] and frame.step.dtype == "int64"
    assert frame.episode_return.dropna().tolist() == [1, 3, 8, 9] and frame.loss.sum() == 16
    assert frame.groupby(["experiment", "algo.lr", "algo.hidden"]).size().to_dict() == {("td3", 0.5, (256, 256)): 8}
    varied = rl_runner.load_results(logged.root, config=True)
    assert varied.groupby("algo.name")["algo.lr"].first().to_dict() == {"sac": 3e-4, "td3": 0.5}
    assert "eval.every" not in varied and "seed" in varied
    with pytest.raises(BadInput, match=r"Did you mean algo\.lr"):
        rl_runner.load_results(logged.root, config="algo.lrr")


def test_atari_and_d4rl_scales(results, command):
    results.seeds("dqn", [14.6, -20.7], env="ALE/Pong-v5")
    results.seeds("dqn", [59.3, 59.3], env="BreakoutNoFrameskip-v4")
    results.seeds("dqn", [5], env="MinAtar/Breakout-v1")
    results.seeds("td3", [1327.4])
    report = command("--normalize", "atari", "--env", "ALE*", "--env", "Break*")
    assert report.seeds.score.tolist() == pytest.approx([1, 0, 2, 2])
    assert report.aggregate.iqm.tolist() == pytest.approx([1.5])
    assert report.figures["curves"].axes[0].get_ylabel() == "Human-normalised return"
    assert report.figures["aggregate"].axes[0].get_xlim()[1] > 2
    assert command("--normalize", "d4rl", "--env", "Hop*").summary["mean"].tolist() == pytest.approx([41.4], abs=0.02)
    with pytest.raises(BadInput, match="no reference for MinAtar/Breakout-v1"):
        command("--normalize", "atari", "--env", "Min*")


def test_the_shipped_atari_scores_are_the_published_ones():
    theirs = pd.read_csv(real_data("published/atari_reference.csv"))
    ours = pd.read_csv(REPO / "rl_runner/reference_scores/atari.csv", comment="#")
    assert ours[["env", "random", "expert"]].values.tolist() == theirs.values.tolist()


def test_own_references_and_the_row_for_each_seed(results, command, here):
    results.seeds("td3", [-150, -100])
    (here / "mine.csv").write_text("Env;Random;Expert\nHopper;0;1\nHopper-v4;-200,0;-100\n")
    rows = command("--normalize", "mine.csv").seeds
    assert rows.iloc[:, :6].values.tolist() == [["Hopper-v4", "td3", n, 200, (n + 1) / 2, "finished"] for n in (0, 1)]
    (here / "mine.csv").write_text("env,random,expert\nHopper,1,1\n")
    with pytest.raises(BadInput, match=r"line 2: .*two different numbers"):
        command("--normalize", "mine.csv")


def test_an_early_stop_neither_shortens_the_rest_nor_drops_out(results, command):
    results.run("td3", [0, 10], seed=0, stopped="stop.at_return=10 was reached")
    results.run("td3", [0, 2, 4, 6], seed=1)
    results.run("sac", [0, 1, 12], stopped="stop.at_return=10 was reached")
    report = command()
    assert report.summary[["experiment", "seeds", "step", "mean"]].values.tolist() == [
        ["sac", 1, 300, 12],
        ["td3", 2, 300, 8],
    ]
    assert report.seeds.step.tolist() == [200, 100, 300] and report.seeds.stopped.count() == 2
    assert (
        "2 (1 early)" in report.text
        and "seed 0 stopped early (stop.at_return=10 was reached) at step 100" in report.text
    )
    drawn = [line.get_xydata().tolist() for line in report.figures["curves"].axes[0].lines]
    assert drawn[1:] == [[[200, 12]], [[0, 0], [100, 6], [200, 7], [300, 8]], [[100, 10]]]
    with pytest.raises(BadInput, match="No run has a score"):
        command("--step", 2000)  # beyond their total_steps


@pytest.mark.parametrize(
    ("steps", "label", "note"),
    [
        ([0, 0], "Environment steps", ""),
        (["all", "all"], "Offline updates", "all its steps are offline updates"),
        ([100, 0], "Steps (offline or online)", "its first 100 steps are offline updates"),
    ],
)
def test_the_axis_says_when_steps_were_offline(results, command, steps, label, note):
    for name, offline in zip(("iql", "sac"), steps, strict=True):
        results.run(name, [1, 2, 3], settings={"algo.offline_steps": offline})
    report = command()
    (axes,) = report.figures["curves"].axes
    assert axes.get_xlabel() == label and note in report.text
    assert any(np.array_equal(line.get_xdata(), [100, 100]) for line in axes.lines) == (100 in steps)
