"""Baselines as other tools write them."""

import shlex
from pathlib import Path

import numpy as np
import pytest

from rl_runner.errors import BadInput
from rl_runner.runs.foreign import Baseline, read_curves


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def monitor(name, rows, start=1.7e9, env="A-v0"):
    write(name, f'#{{"t_start": {start}, "env_id": "{env}"}}\nr,l,t\n{rows}')


def evaluations(folder, last, **more):
    Path(folder).mkdir(parents=True, exist_ok=True)
    np.savez(f"{folder}/evaluations.npz", timesteps=[100, 200], results=[[5, 15], [last - 10, last + 10]], **more)


def scores(report):
    return report.seeds[["env", "experiment", "seed", "step", "score"]].values.tolist()


def test_a_monitor(command, results):
    monitor("sb3/monitor.csv", "10,100,1.5\n20,50,2\n30,50,3.0\n99,1")
    report = command("--baseline", "sb3/monitor.csv", "--reach", 30)
    assert scores(report) == [["A-v0", "sb3", 0, 200, 30]] and report.reach.wall_time.tolist() == [3]
    assert "single training episodes" in report.text and "left out its last row" in report.text
    assert command("--baseline", "sb3", "--metric", "episode_return").seeds.score.tolist() == [20]
    results.run("td3", [0, 0, 0], env="A-v0").train_file.write_text("step,name,value\n180,episode_return,7\n")
    assert command("--baseline", "sb3", "--metric", "episode_return").seeds.score.tolist() == [7, 25]


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff"#{""t_start"": 1700000000.5"," ""env_id"": ""ALE/A-v0""}",\r\nr,l,t\r\n10.5,100,1.5\r\n-2,50,2\r\n',
        '"#{""t_start"": 1700000000.5";" ""env_id"": ""ALE/A-v0""}";\nr;l;t\n10,5;100;1,5\n-2;50;2\n;;\n',
        '#{"env_id": "ALE/A-v0", "t_start": 1700000000.5}\nr\tl\tt\tlives\n10.5\t100\t1.5\t3\n-2\t50\t2\t0\n',
    ],
)
def test_a_monitor_that_was_saved_again(command, text):
    Path("sb3.csv").write_bytes(text.encode())
    report = command("--baseline", "sb3.csv", "--x", "time")
    assert report.seeds[["env", "step"]].values.tolist() == [["ALE/A-v0", 150]]
    assert report.figures["curves"].axes[0].lines[0].get_xydata().tolist() == [[1.5, 10.5], [2, -2]]


def test_a_monitor_whose_time_goes_back_may_hold_two_runs(command):
    monitor("sb3/monitor.csv", "1,10,1\n2,10,5\n3,10,2\n")
    with pytest.raises(BadInput, match="line 5: t goes back"):
        command("--baseline", "sb3")
    monitor("sb3/monitor.csv", "2,10,5\n3,10,2\n1,10,1\n")  # newest first
    assert scores(command("--baseline", "sb3")) == [["A-v0", "sb3", 0, 30, 2]]


@pytest.mark.parametrize("env", ["PongNoFrameskip-v4", "ALE/Pong-v5"])
def test_an_atari_monitors_frames_are_not_taken_for_steps(command, env):
    monitor("sb3/monitor.csv", "-21,3056,1\n", env=env)
    with pytest.raises(BadInput, match="counts four for each"):
        command("--baseline", "sb3")


def test_training_episodes_are_not_ranked_among_evaluations(command, results):
    monitor("sb3/monitor.csv", "10,100,1\n")
    results.run("td3", [0, 1, 2], env="A-v0")
    assert scores(command("--baseline", "sb3")) == [
        ["A-v0", "td3", 0, 200, 2],
        ["A-v0 (single training episodes)", "sb3", 0, 100, 10],
    ]


def test_the_monitors_of_one_folder_are_one_runs_environments(command):
    monitor("sb3/0.monitor.csv", "1,10,1\n3,10,9\n")
    monitor("sb3/1.monitor.csv", "2,5,1\n", start=1.7e9 + 2)
    line = command("--baseline", "sb3", "--x", "time").figures["curves"].axes[0].lines[0]
    assert line.get_xydata().tolist() == [[1, 1], [3, 2], [9, 3]]
    for part in ("sb3/*.monitor.csv", "*/0.monitor.csv"):
        with pytest.raises(BadInput, match="Name the folder sb3 to read them as that run"):
            command("--baseline", part)


@pytest.mark.parametrize("path", ["logs", "logs/*/*/evaluations.npz"])
def test_the_zoos_folders(command, path):
    for folder, last in (("sac/A-v0_1", 30), ("sac/A-v0_2", 50), ("td3/A-v0_1", 70), ("td3/B-v3_1", 90)):
        evaluations(f"logs/{folder}", last)
        monitor(f"logs/{folder}/0.monitor.csv", "1,1,1\n")
    assert scores(command("--baseline", path, "--baseline", "logs/sac/A-v0_1")) == [
        ["A-v0", "logs/sac", 0, 200, 30],
        ["A-v0", "logs/sac", 1, 200, 50],
        ["A-v0", "logs/td3", 0, 200, 70],
        ["B-v3", "logs/td3", 0, 200, 90],
    ]


def test_evaluations_are_summarised_over_episodes_as_our_own_are(here):
    evaluations(".", 30, ep_lengths=[[2, 4], [5, 9]])
    (run,) = read_curves(Baseline(Path("evaluations.npz")), "return_mean", [])
    found = [list(run.columns[name]) for name in ("return_mean", "return_std", "length_mean")]
    assert found == [[10, 30], [5, 10], [3, 7]]


@pytest.mark.parametrize("successes", [[[1, 1]], [[1], [1]]])
def test_successes_that_cover_only_some_episodes_give_no_rate(here, successes):
    evaluations(".", 30, successes=successes)
    (run,) = read_curves(Baseline(Path("evaluations.npz")), "success_rate", [])
    assert run.has("return_mean") and not run.has("success_rate")


def test_evaluations_take_the_only_task_and_a_name_makes_files_seeds(command, results):
    results.run("td3", [0, 0, 1], success=[0, 0, 1])
    evaluations(".", 30, successes=[[0, 0], [1, 0]])
    evaluations("other", 50)
    flags = [word for path in ("evaluations.npz", "other") for word in ("--baseline", path, "--baseline-name", "SB3")]
    assert scores(command(*flags))[1:] == [["Hopper-v4", "SB3", 0, 200, 30], ["Hopper-v4", "SB3", 1, 200, 50]]
    assert command("--baseline", "evaluations.npz", "--metric", "success").seeds.score.tolist() == [1, 0.5]


@pytest.mark.parametrize("unit", [1, 1000])
def test_tensorboards_export_and_its_timestamps(command, unit):
    for seed, start in enumerate((1748547209.25, 1748600000)):
        write(f"ppo_{seed}.csv", f"Wall time,Step,Value\n{start * unit},0,10\n{(start + 60) * unit},500,9{seed}\n")
    flags = "--baseline ppo_*.csv --baseline-env A-v0 --baseline-columns return_mean=Value --reach 50"
    report = command(*flags.split())
    assert scores(report) == [["A-v0", "ppo", 0, 500, 90], ["A-v0", "ppo", 1, 500, 91]]
    assert report.reach.wall_time.tolist() == [60] and "timestamps" in report.text


def test_any_columns(command):
    write("all.csv", "Run;Method;Game;step;frames;Q (mean);Score\n1;a;A-v0;1;4;0,5;7,5\n2;a;A-v0;1;4;1,5;\n")
    flags = ["--baseline", "all.csv", "--baseline-columns"]
    keys = "seed=Run,experiment=Method,env=Game,step=frames"
    assert scores(command(*flags, f"{keys},return_mean=Score")) == [["A-v0", "a", 1, 4, 7.5]]
    assert command(*flags, f"{keys},q=Q (mean)", "--metric", "q").seeds.score.tolist() == [0.5, 1.5]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("--baseline evaluations.npz", "--baseline-env ID"),
        ("--baseline curve.npy", "curve.npy is not a whole evaluations.npz.*to_csv"),
        ("--baseline cut.npz", "cut.npz is not a whole"),
        ("--baseline gone.npz", "Cannot read gone.npz"),
        ("--baseline board.csv", "--baseline-columns step=Step,return_mean=Value"),
        ("--baseline board.csv --baseline-columns return_mean=Val", "no column val"),
        ("--baseline board.csv --baseline-columns retrun_mean=Value", "retrun_mean would not be used"),
        ("--baseline board.csv --baseline-columns return_mean=Value", "line 4: the step goes back"),
        ("--baseline board.csv --baseline-columns Value", "expected ours=theirs"),
        ("--baseline-name x --baseline board.csv", "there is none"),
        ("--baseline bad/monitor.csv", "line 3: l is 'ten'"),
        ("--baseline gap/monitor.csv", "line 4: l or t is empty"),
        ("--baseline bare/monitor.csv", "lacks the first line of Stable-Baselines3's Monitor"),
        ("--baseline new/monitor.csv", "holds no episode"),
        ("--baseline nothing", "No runs in nothing"),
    ],
)
def test_bad_baselines(command, args, message):
    evaluations(".", 30)
    np.save("curve.npy", [1.0, 2])
    Path("cut.npz").write_bytes(Path("evaluations.npz").read_bytes()[:200])
    write("board.csv", "Wall time,Step,Value\n1,0,1\n2,9,1\n3,5,1\n")
    monitor("bad/monitor.csv", "1,ten,1\n")
    monitor("gap/monitor.csv", "1,10,1\n1,,2\n")
    write("bare/monitor.csv", "r,l,t\n1,10,1\n")
    monitor("new/monitor.csv", "")
    write("nothing/notes.md", "")
    with pytest.raises(BadInput, match=message):
        command(*shlex.split(args))


@pytest.mark.parametrize(
    ("layout", "seeds"),
    [
        ("batch_{0}/A-v0_{1}", [2, 2]),
        ("{1}/batch_{0}/A-v0_1/seed_1", [2, 2]),
        ("lr_1e-{0}/seed_{1}/A-v0_1", [2, 2]),
        ("try{1}/lr_1e-{0}", [1, 1, 1, 1]),
    ],
)
def test_a_settings_number_makes_no_seed(command, layout, seeds):
    for setting in (3, 5):
        for seed in (1, 2):
            evaluations("sb3/" + layout.format(setting, seed), 10 * setting)
    report = command("--baseline", "sb3", "--baseline-env", "A-v0")
    assert report.seeds.groupby("experiment").size().tolist() == seeds


def test_a_name_or_task_does_not_pool_what_the_files_tell_apart(command):
    write("all.csv", "experiment,env,seed,step,return_mean\nsac,B-v0,0,5,1\ntd3,A-v0,1,5,2\n")
    with pytest.raises(BadInput, match=r"several tasks \(A-v0, B-v0\).*--env"):
        command("--baseline", "all.csv", "--baseline-env", "A-v0")
    with pytest.raises(BadInput, match=r"several experiments \(sac, td3\).*--experiment"):
        command("--baseline", "all.csv", "--baseline-name", "sac")
    write("runs.csv", "experiment,env,step,return_mean\nsac_1,A-v0,5,1\nsac_2,A-v0,5,2\n")
    report = command("--baseline", "runs.csv", "--baseline-name", "SAC", "--baseline-env", "A-v1")
    assert scores(report) == [["A-v1", "SAC", 0, 5, 1], ["A-v1", "SAC", 1, 5, 2]]


def test_evaluations_whose_steps_go_back_may_hold_two_runs(command):
    np.savez("evaluations.npz", timesteps=[100, 200, 100, 200], results=[[1], [2], [3], [4]])
    with pytest.raises(BadInput, match="steps go back"):
        command("--baseline", "evaluations.npz", "--baseline-env", "A-v0")


def test_a_success_rate_in_percent_is_not_ranked_among_shares(command):
    write("b.csv", "experiment,env,seed,step,return_mean,success_rate\nb,A-v0,0,0,1,0\nb,A-v0,0,5,2,85\n")
    assert command("--baseline", "b.csv").seeds.score.tolist() == [2]
    with pytest.raises(BadInput, match="line 3: success_rate is above 1"):
        command("--baseline", "b.csv", "--metric", "success")


@pytest.mark.parametrize(("metric", "left_out"), [("return", "dqn"), ("episode_return", "sac")])
def test_a_run_that_has_only_the_other_kind_of_file_is_named(command, metric, left_out):
    evaluations("logs/sac/A-v0_1", 30)
    monitor("logs/dqn/A-v0_1/0.monitor.csv", "1,1,1\n")
    assert f"first {Path('logs', left_out, 'A-v0_1')}" in command("--baseline", "logs", "--metric", metric).text
