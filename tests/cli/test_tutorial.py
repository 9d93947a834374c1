"""The tutorial's files and commands, with short runs."""

import re
import shlex

import pandas as pd
import pytest
from support import REPO

import rl_runner
from rl_runner.cli import main
from rl_runner.config.overrides import expand

PAGE = (REPO / "docs" / "tutorial.md").read_text()
SHORT = ["total_steps=40", "eval.every=20", "log.every=20", "eval.episodes=1", "algo.warmup_steps=10", "device=cpu"]


@pytest.mark.second_tier
def test_from_an_idea_to_a_figure(here, monkeypatch):
    for name, text in re.findall(r"```(?:python|yaml)\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        (here / name).parent.mkdir(parents=True, exist_ok=True)
        (here / name).write_text(text)
    monkeypatch.syspath_prepend(here)
    sweep, *later = (shlex.split(line) for line in re.findall(r"^rlrun (.*)", PAGE, re.MULTILINE))
    sweep = [word for word in sweep if not word.startswith(("total_steps=", "eval."))] + SHORT
    assert rl_runner.train([*sweep, "--dry-run"]).name == "Pendulum-v1"
    # One by one in this process, since starting others takes most of the time and has its own tests.
    for job in expand([word for word in sweep if "=" in word]):
        rl_runner.train([*sweep[1:3], *job])
    for args in later:
        monkeypatch.setattr("sys.argv", ["rlrun", *args])
        assert main.main() == 0, args

    summary = pd.read_csv(here / "paper/summary.csv")
    assert summary[["experiment", "seeds"]].values.tolist() == [["Hopeful SAC", 3], ["SAC", 3], ["TD3", 3]]
    assert b"/MediaBox [ 0 0 234 172.8 ]" in (here / "paper/curves.pdf").read_bytes()
    values = pd.read_csv(here / "values/seeds.csv").groupby("experiment").score.mean()
    assert values["Hopeful SAC"] > values["SAC"]
    scores = pd.read_csv(here / "gravity.csv").groupby("env.kwargs.g").return_mean
    assert scores.size().tolist() == [9, 9] and scores.mean()[10] == pytest.approx(summary["mean"].mean())
