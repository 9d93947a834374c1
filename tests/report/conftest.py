"""Results folders for the report's tests, written as a trainer would."""

from types import SimpleNamespace

import pandas as pd
import pytest

from rl_runner.cli import report as report_command
from rl_runner.config.tree import assign
from rl_runner.report import figures
from rl_runner.report.build import Options, analyse
from rl_runner.report.drawing import Picture
from rl_runner.report.grouping import group_runs
from rl_runner.report.scores import Scoring
from rl_runner.runs.evaluations import EVAL_COLUMNS
from rl_runner.runs.folder import RunFolder
from rl_runner.runs.sources import read_sources


def make_config(env, algo, seed, settings):
    lr, hidden = settings.get("algo.lr", 3e-4), settings.get("algo.hidden", [256, 256])
    warmup = settings.get("algo.warmup_steps", 25_000 if algo == "td3" else 5000)
    config = {
        "seed": seed,
        "total_steps": 1000,
        "name": None,
        "tuned": "auto",
        "eval": {"every": 100, "episodes": 10},
        "demos": {"path": None, "sha256": None},
        "env": {"id": env, "kwargs": {}, "normalize_obs": False},
        "algo": {
            "name": algo,
            "class": algo,
            **dict.fromkeys(["lr", "actor_lr", "critic_lr"], lr),
            **{key: list(hidden) for key in ["hidden", "actor_hidden", "critic_hidden"]},
            **dict.fromkeys(["warmup_steps", "learning_starts"], warmup),
            f"only_in_{algo}": 1,
        },
        "buffer": {"name": "uniform", "n_step": 1, "prioritized": False},
        "reward": {"name": "env"},
        "device": {"name": "cpu"},
    }
    for key, value in settings.items():
        assign(config, key, value)
    return config


class Results:
    def __init__(self, root):
        self.root = root

    def run(self, folder, curve, seed=0, env="Hopper-v4", algo=None, settings=None, success=None, **record):
        """`curve` maps steps to returns, or lists returns 100 steps apart. A step takes 0.1 s."""
        run = RunFolder(self.root / env.replace("/", "_") / folder / f"seed_{seed}")
        run.path.mkdir(parents=True)
        run.write_config(make_config(env, algo or folder.split("-")[0], seed, settings or {}))
        if curve is None:
            return run
        points = curve if isinstance(curve, dict) else {100 * i: value for i, value in enumerate(curve)}
        run.write_record({"status": "finished", "command": f"rlrun env={env} seed={seed}", **record})
        rates = success or [""] * len(points)
        rows = [
            f"{step},{value},1.5,200,{rate},{step / 10}\n"
            for (step, value), rate in zip(points.items(), rates, strict=True)
        ]
        run.eval_file.write_text(",".join(EVAL_COLUMNS) + "\n" + "".join(rows))
        run.curve_file.write_text("".join(f"{step} {value:.1f}\n" for step, value in points.items()))
        return run

    def seeds(self, folder, finals, **options):
        for seed, final in enumerate(finals):
            self.run(folder, [0, final / 2, final], seed, **options)

    def series(self, baselines=()):
        return group_runs(read_sources([self.root], baselines)[0])

    def labels(self):
        return [series.experiment for series in self.series()]

    def report(self, baselines=(), reach=None, **scoring):
        runs, notes = read_sources([self.root], baselines)
        return analyse(group_runs(runs), notes, Options(Scoring(**scoring), reach))


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path / "outputs")


@pytest.fixture
def command(here, monkeypatch):
    """`rlrun report` in this process. Gives its tables, its notes and its figures, which are not rendered."""
    drawn = {}

    def save(figure, name, caption):
        drawn[name] = figure
        return Picture(name, caption, b"", b"")

    def run(*args, render=False):
        with monkeypatch.context() as patch:
            if not render:
                patch.setattr(figures, "save", save)
            assert report_command.run(list(map(str, args))) == 0
        tables = {path.stem: pd.read_csv(path) for path in here.glob("report/*.csv")}
        return SimpleNamespace(**tables, text=(here / "report/index.html").read_text(encoding="utf-8"), figures=drawn)

    return run
