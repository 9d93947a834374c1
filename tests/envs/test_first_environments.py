import json
from pathlib import Path

import pytest
from parts import TINY, returns

import rl_runner
from rl_runner import BadInput, RunFailed
from rl_runner.cli import eval as eval_command


def faulty(**kwargs):
    return ["env=envs.awkward:Faulty", *(f"env.kwargs.{key}={value}" for key, value in kwargs.items())]


@pytest.mark.parametrize("wrappers", [[], ["env.max_episode_steps=50", "env.wrappers=[RecordEpisodeStatistics]"]])
@pytest.mark.parametrize(
    ("env", "message"),
    [
        (["env=envs.awkward:Unseedable"], r"old gym API.*reset\(self, \*, seed=None"),
        (faulty(gives="four"), r"step\(\) returned 4 values, as in the old gym API"),
        (faulty(gives="no_reward"), "None as the reward"),
        (faulty(gives="two_rewards"), r"shape \(2,\) as the reward"),
        (faulty(gives="no_last_info"), "None as info"),
        (faulty(gives="share"), r"info\['success'\] = 0.5. A success is 0 or 1"),
        (faulty(gives="bare"), r"reset\(\) returned .*must return \(observation, info\)"),
        (faulty(seen="long"), r"shape \(3,\), but observation_space says \(2,\)"),
        (faulty(seen="none"), "None as the observation"),
        (faulty(space="grid", seen="turned"), r"shape \(4, 3\), but observation_space says \(3, 4\)"),
        (faulty(space="dict", seen="misspelt"), r"keys \['angel'\].*observation\['arm'\]\['angle'\]"),
        (faulty(space="choice", seen="three"), "3 as the observation.*outside"),
        (faulty(space="none"), "has no observation_space"),
        (faulty(space="number"), "4 as its observation_space"),
        (faulty(space="gym"), "old gym package's, not Gymnasium's"),
        (["env=envs.awkward:Unruly", "env.kwargs.habit=exits_at_once"], "Cannot create .*SystemExit"),
    ],
)
def test_a_fault_is_named_before_anything_is_written(here, env, message, wrappers):
    with pytest.raises(BadInput, match=message):
        rl_runner.train([*TINY, *env, *wrappers])
    assert not list(here.iterdir())


@pytest.mark.parametrize("seen", ["flat", "stacked"])
def test_another_shape_with_the_same_columns_trains(here, seen):
    assert returns(rl_runner.train([*TINY, *faulty(space="grid", seen=seen), "total_steps=2"])) == {0: 7, 2: 7}


def test_an_environment_that_changes_folder_keeps_it_and_misplaces_nothing(here, capsys):
    (here / "assets").mkdir()
    (here / "assets/model.xml").touch()
    run = rl_runner.train([*TINY, "env=envs.awkward:Unruly", "env.kwargs.habit=moves"])
    eval_command.run([str(run)])
    assert "identical" in capsys.readouterr().out
    assert Path.cwd() == here and returns(run)[100] == 7
    assert [path.name for path in (here / "assets").iterdir()] == ["model.xml"]


def test_so_does_one_whose_module_changes_folder(here, monkeypatch):
    (here / "assets").mkdir()
    (here / "assets/model.xml").touch()
    source = "import os\nfrom envs.awkward import Plain\nos.chdir('assets')\n"
    (here / "moving_task.py").write_text(source + "class Task(Plain):\n  def __init__(self): os.stat('model.xml')")
    monkeypatch.syspath_prepend(here)
    run = rl_runner.train([*TINY, "env=moving_task:Task", "total_steps=2"])
    assert returns(here / run) == {0: 7, 2: 7}


def test_an_exit_from_within_fails_the_run(here):
    with pytest.raises(RunFailed, match=r"At step 45, sys.exit\(0\) was called \(.*awkward.py"):
        rl_runner.train([*TINY, "env=envs.awkward:Unruly", "env.kwargs.habit=exits"])
    assert json.loads(next(here.rglob("run.json")).read_text())["status"] == "failed"


def test_a_close_that_raises_costs_no_result(here, capsys):
    run = rl_runner.train([*TINY, "env=envs.awkward:Unruly", "env.kwargs.habit=cannot_close"])
    assert json.loads((run / "run.json").read_text())["status"] == "finished"
    assert capsys.readouterr().err.count("close() raised ConnectionError") == 1
