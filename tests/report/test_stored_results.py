"""Results that were cut, copied or linked on their way from another machine."""

import math
import shutil

import pytest
import yaml

import rl_runner
from rl_runner import BadInput
from rl_runner.cli import status
from rl_runner.config.compose import Composer
from rl_runner.policies.survey import logged_score
from rl_runner.runs.folder import RunFolder, find_runs
from rl_runner.runs.sources import read_sources


def printed_status(root, capsys):
    status.run([str(root)])
    return capsys.readouterr().out


def test_no_cut_of_a_finished_runs_evaluations_gives_a_wrong_number(results):
    run = results.run("td3", [-900.5, -800.5, -1234.5], step=200)
    whole, right = run.eval_file.read_bytes(), run.last_evaluation()
    assert (right["step"], right["return_mean"], right["wall_time"]) == (200, -1234.5, 20)
    for size in range(len(whole)):
        run.eval_file.write_bytes(whole[:size])
        if size > whole.rindex(b","):
            assert run.last_evaluation() == {key: value for key, value in right.items() if key != "wall_time"}
        else:
            assert run.last_evaluation() is None and logged_score(run.path, 200) is None
            with pytest.raises(BadInput, match=r"eval\.csv is cut short.*finished at 200"):
                run.evaluations()


def test_status_and_report_name_a_cut_run(results, capsys):
    results.run("td3", [1, 2], seed=0, step=100)
    results.run("td3", [777], seed=1, step=100)
    report, printed = results.report(), printed_status(results.root, capsys)
    assert report.tables[0].records[0][2:5] == (1, 100, 2) and "cut short" in report.notes[0]
    assert "cut short" in printed and "777.0" not in printed


def test_a_run_that_never_evaluates_is_not_damaged(results, capsys):
    results.run("td3", [], settings={"eval.episodes": 0}, step=1000)
    assert printed_status(results.root, capsys).splitlines()[1].split()[1:] == [
        "finished",
        "1,000",
        "1,000",
        "100%",
        "-",
    ]
    assert read_sources([results.root])[1] == []
    with pytest.raises(BadInput, match=r"eval\.episodes=0"):
        results.report()
    results.run("sac", [1])
    assert "Hopper-v4, td3: seed 0 finished, with no evaluation; left out." in results.report().notes


def test_every_reader_takes_evaluations_that_a_spreadsheet_saved(results):
    run = results.run("td3", [1.5, math.nan, 2.5], step=200)
    run.eval_file.write_text(run.eval_file.read_text().replace(",", ";").replace(".", ","), encoding="utf-16")
    assert run.last_evaluation()["return_mean"] == logged_score(run.path, 200)["return_mean"] == 2.5


def test_links_are_followed_once_and_loops_end(results, tmp_path, capsys):
    for folder, seed in (("td3", 0), ("td3", 1), ("sac", 0)):
        results.run(folder, [1], seed)
    task, disk = results.root / "Hopper-v4", tmp_path / "disk"
    disk.mkdir()
    for path, name in ((task / "sac", "a"), (task / "td3/seed_1", "b")):
        path.symlink_to(path.rename(disk / name))
    (disk / "c").mkdir()
    (disk / "c/3.txt").write_text("0 5\n")
    links = {"theirs": disk / "c", "alias": task / "td3", "up": tmp_path, "sac/back": task, "gone": disk / "none"}
    for name, target in links.items():
        (task / name).symlink_to(target)
    found = [run.path.relative_to(task).as_posix() for run in find_runs(results.root)]
    assert found == ["sac/seed_0", "td3/seed_0", "td3/seed_1"]
    assert [(s.title, len(s.runs)) for s in results.series()] == [
        ("Hopper-v4, sac", 1),
        ("Hopper-v4, td3", 2),
        ("Hopper-v4, theirs", 1),
    ]
    assert "gone links to" in results.report().notes[0] and "gone links to" in printed_status(results.root, capsys)


def test_a_copied_seed_counts_once(results, capsys):
    run = results.run("td3", [1], seed=1)
    shutil.copytree(run.path, run.path.with_name("seed_0"))
    with pytest.warns(UserWarning, match="left out .*seed_0, the same experiment and seed"):
        assert rl_runner.load_results(results.root).seed.tolist() == [1]
    assert "holds a run of seed 1" in printed_status(results.root, capsys)


@pytest.fixture
def saved(here):
    """A run's folder with a complete config, whose text values look like other things."""
    kwargs = ["env.kwargs.a='2e5'", "env.kwargs.b=2e-5", r"env.kwargs.c='\${seed}'"]
    config = Composer().compose(["env=Pendulum-v1", *kwargs]).config | {"tuned": "none"}
    run = RunFolder(here / "outputs/Pendulum-v1/td3/seed_0")
    run.path.mkdir(parents=True)
    run.write_config(config)
    run.write_record({"status": "finished", "step": 0})
    return run, config


def test_text_in_a_saved_config_stays_text(saved):
    run, config = saved
    assert config["env"]["kwargs"] == {"a": "2e5", "b": 2e-5, "c": "${seed}"}
    assert "a: '2e5'" in run.config_file.read_text()
    for text in (run.config_file.read_text(), yaml.safe_dump(config)):  # the second is how it used to be saved
        run.config_file.write_text(text)
        assert Composer([run.path]).compose([]).config == run.read_config() == config


def test_a_cut_config_or_record_is_named(saved):
    run, config = saved
    older = yaml.safe_dump(config | {"algo": config.pop("algo")}, sort_keys=False)
    texts = {run.config_file.read_text(): 2, older: 1}
    for text, spare in texts.items():
        for lines in range(0, text.count("\n") + 1 - spare, 3):
            run.config_file.write_text("".join(text.splitlines(keepends=True)[:lines]))
            with pytest.raises(BadInput, match=r"config\.yaml .*cut short.*resume=false"):
                run.read_config()
    with pytest.raises(BadInput, match="cut short"):
        Composer([run.path]).compose([])
    run.record_file.write_text(run.record_file.read_text()[:20])
    with pytest.raises(BadInput, match=r"run\.json is cut short.*resume=false"):
        run.status()


def test_training_does_not_take_a_copied_seed_for_done(here):
    command = ["env=Pendulum-v1", "total_steps=1", "eval.episodes=1", "algo.hidden=[4]"]
    folder = rl_runner.train(command)
    shutil.copytree(folder, folder.with_name("seed_1"))
    with pytest.raises(BadInput, match="holds a run of seed 0"):
        rl_runner.train([*command, "seed=1"])
