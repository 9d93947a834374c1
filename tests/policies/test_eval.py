import csv
import json
import re
import shutil
import subprocess
import sys

import pytest
from policies import policy_toys

from rl_runner import BadInput
from rl_runner.cli import eval as eval_command
from rl_runner.ground.seeds import derive_seed


@pytest.fixture
def evaluate(capsys):
    def run(*args):
        capsys.readouterr()
        assert eval_command.run(list(map(str, args))) == 0
        return capsys.readouterr().out

    return run


def shown(output, label):
    return float(re.search(rf"{label}: +return (\S+)", output)[1])


def logged_returns(run):
    rows = csv.DictReader((run / "eval.csv").read_text().splitlines())
    return {int(row["step"]): float(row["return_mean"]) for row in rows}


def test_last_and_best_reproduce_their_logged_scores_and_change_nothing(train, evaluate):
    # The last step is off the schedule, so its policy is never the best.
    run = train("algo=sac", "env.normalize_obs=true", "eval.every=15", "eval.episodes=2", "seed=2")
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    returns = logged_returns(run)
    for flags, step in (([], 40), (["--policy", "best"], max((0, 15, 30), key=returns.get))):
        output = evaluate(run.parent, *flags)
        assert f"at step {step}\n" in output
        assert shown(output, "now") == shown(output, "logged") == round(returns[step], 3)
        assert "identical" in output
    assert before == {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


def test_the_least_difference_from_the_log_is_reported(toy_run, evaluate, tmp_path):
    run = shutil.copytree(toy_run, tmp_path / "seed_3")
    logged, file = logged_returns(run)[40], run / "eval.csv"
    file.write_text(file.read_text().replace(str(logged), str(logged + 1e-9)))
    output = evaluate(run)
    assert "differs from the logged score" in output and "identical" not in output


def test_seed_episodes_and_overrides_take_effect(toy_run, evaluate):
    logged = logged_returns(toy_run)[40]
    assert "identical" in evaluate(toy_run, "--seed", 3, "--episodes", 2)
    for flags in (["--seed", 0], ["--episodes", 3]):
        output = evaluate(toy_run, *flags)
        assert shown(output, "now") != shown(output, "logged") == round(logged, 3)
        assert "warning" not in output
    assert shown(evaluate(toy_run, "env.kwargs.bonus=2"), "now") == round(logged + 10, 3)
    assert "length 2.0" in evaluate(toy_run, "--episodes", 1, "env.max_episode_steps=2")


def test_a_policy_file_is_scored_without_a_log(toy_run, evaluate):
    output = evaluate(toy_run / "policy_last.pt")
    assert shown(output, "now") == round(logged_returns(toy_run)[40], 3)
    assert "logged" not in output


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("env.kwargs.obs=discrete", r"of 7 values.*policy has observations of shape \(3,\)"),
        ("env.kwargs.act=whole", "bounds or dtypes differ"),
        ("env=CartPole-v1", "2 discrete actions"),
        ("env.kwargs.nonsense=1", "Check env.kwargs"),
        ("env.max_episode_step=3", "max_episode_steps"),
        ("env.normalize_obs=false", "no effect"),
        ("env.train_wrappers=[ClipAction]", "training only"),
        ("algo.lr=1", "env.key=value"),
        ("env.kwargs.bonus=1,2", "Add -m"),
        ("--out=scores.txt", r"\.csv or \.json"),
        ("nowhere", "no run at nowhere"),
        ("seed=1", "write --seed N"),
        ("--episodes=0", "at least 1"),
        ("--video=film.avi", r"\.mp4 or \.gif"),
    ],
)
def test_bad_input(toy_run, evaluate, argument, message):
    with pytest.raises(BadInput, match=message):
        evaluate(toy_run, argument)


def test_many_runs_under_many_settings(train, evaluate, here, capsys):
    runs = [train("algo.lr=0.01", f"seed={seed}", out=here / "outputs") for seed in (0, 1, 2)]
    (runs[2] / "policy_last.pt").unlink()
    first, second = (logged_returns(run)[40] for run in runs[:2])
    output = evaluate("outputs", runs[1], "-m", "env.kwargs.bonus=0,2", "--out", "scores.csv")
    rows = list(csv.DictReader((here / "scores.csv").read_text().splitlines()))
    assert [(row["seed"], row["env.kwargs.bonus"]) for row in rows] == [("0", "0"), ("0", "2"), ("1", "0"), ("1", "2")]
    assert [float(row["return_mean"]) for row in rows] == pytest.approx([first, first + 10, second, second + 10])
    assert re.search(rf"bonus=2 +2 +{(first + second) / 2 + 10:.3f} \+/- {abs(first - second) / 2**0.5:.3f}", output)

    assert evaluate(*runs[:2], "--out", "scores.json").count("identical") == 2
    row = json.loads((here / "scores.json").read_text())[1]
    assert (row["experiment"], row["step"], row["return_mean"]) == (runs[1].parent.name, 40, second)

    for flags, message in ((f"--out={runs[0]}/eval.csv", "own files"), ("--video=a.gif", "films one policy")):
        with pytest.raises(BadInput, match=message):
            evaluate("outputs", flags)
    assert f"Left out outputs/{'/'.join(runs[2].parts[-3:])}" in capsys.readouterr().err


def test_a_class_that_can_no_longer_be_built_does_not_cost_the_other_scores(train, toy_run, evaluate, monkeypatch):
    stale = train("algo=sac")
    monkeypatch.setattr("rl_runner.SAC.make_actor", lambda self: self.options.added_since)
    assert evaluate(stale, toy_run).count("identical") == 1


def test_one_failure_does_not_cost_the_other_scores(toy_run, here):
    assert eval_command.run([str(toy_run), "-m", "env.kwargs.bonus=nan,0", "--out", "scores.json"]) == 1
    rows = json.loads((here / "scores.json").read_text())
    assert [row["return_mean"] for row in rows] == [None, logged_returns(toy_run)[40]]


def test_runs_with_two_modules_of_one_name_are_not_mixed(toy_run, evaluate, here):
    for name in "ab":
        record = shutil.copytree(toy_run, here / name / "seed_3") / "run.json"
        (here / name / "policies").mkdir()
        record.write_text(json.dumps(json.loads(record.read_text()) | {"module_folder": str(here / name)}))
    with pytest.raises(BadInput, match="two commands"):
        evaluate("a", "b", "--trust")


def test_policy_flag_is_not_ignored_for_a_file(toy_run, evaluate):
    with pytest.raises(BadInput, match="Drop --policy"):
        evaluate(toy_run / "policy_last.pt", "--policy", "best")


def test_an_environment_edited_since_training_is_refused(toy_run, evaluate, monkeypatch):
    monkeypatch.setitem(policy_toys.ACTIONS, "box", policy_toys.ACTIONS["matrix"])
    with pytest.raises(BadInput, match="changed since training"):
        evaluate(toy_run)


def test_bounds_that_only_training_saw_are_no_obstacle(train, evaluate):
    run = train("env.train_wrappers=[{class:RescaleObservation,min_obs:-1.0,max_obs:1.0}]")
    assert "identical" in evaluate(run)


@pytest.mark.parametrize("command", ["eval", "export", "record"])
def test_help_imports_nothing_slow(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "rl_runner", command, "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert f"usage: rlrun {command}" in done.stdout
    assert not re.search(r"\| +(torch|numpy|gymnasium|hydra)$", done.stderr, re.MULTILINE)


def test_only_like_policies_are_averaged(train, evaluate, here):
    runs = [train(f"total_steps={steps}", f"seed={seed}", out=here) for seed, steps in enumerate((40, 20, 40))]
    output = evaluate(*runs, runs[0] / "policy_best.pt")
    rows = re.findall(r"(last, at \d+|best) +- +(\d)", output)
    assert rows == [("last, at 40", "2"), ("last, at 20", "1"), ("best", "1")]


def test_silence_is_failure_only_under_the_code_that_reports_successes(train, evaluate, here, monkeypatch):
    main = type(sys)("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)
    script = """from policies.policy_toys import Toy
class Task(Toy):
    def step(self, action):
        return *super().step(action)[:4], INFO"""
    for name, info in (("a", "{'is_success': True}"), ("b", "{}")):
        exec(script.replace("INFO", info), vars(main))
        train("env=__main__:Task", "eval.success=last", "total_steps=0", out=here / name)
    monkeypatch.setattr("rl_runner.config.definitions._THIS_PROCESS", "a later one")
    evaluate("a", "b", "--out", "scores.json")
    assert [row["success_rate"] for row in json.loads((here / "scores.json").read_text())] == [1, None]


def test_a_method_without_a_success_scores_0_whatever_it_trained_under(train, evaluate, here):
    task = ["env=envs.awkward:Lucky", f"env.kwargs.wins='{derive_seed(1, 'evaluation', 0)}'", "total_steps=0"]
    runs = train(*task, "env.train_wrappers=[SparseReward]"), train(*task, "seed=1")
    evaluate(*runs, "--out", "scores.json")
    assert [row["success_rate"] for row in json.loads((here / "scores.json").read_text())] == [0, 1]
