"""A little of everything that leans on another package, for scripts/smoke. pytest collects it only by name."""

import json
from pathlib import Path

import pytest
from support import rlrun

import rl_runner
from rl_runner.runs.folder import RunFolder

# The warnings that a user would see. Python hides those of deprecation, of which some are UserWarnings too.
pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "error::RuntimeWarning", "error::FutureWarning", "default::DeprecationWarning"
)

SMALL = ["algo.hidden=[16,16]", "algo.batch_size=16", "algo.warmup_steps=50", "eval.episodes=1", "device=cpu"]
PENDULUM = ["env=Pendulum-v1", *SMALL, "total_steps=100"]
ENVS = {"td3": "Hopper-v5", "sac": "Pendulum-v1", "td7": "Pendulum-v1", "dqn": "CartPole-v1"}


def command(monkeypatch, *args):
    from rl_runner.cli.main import main

    monkeypatch.setattr("sys.argv", ["rlrun", *map(str, args)])
    assert main() == 0


def last_return(run):
    return RunFolder(run).last_evaluation()["return_mean"]


@pytest.mark.parametrize("algo", ENVS)
def test_a_run_resumes_exactly_and_is_exported(here, monkeypatch, capsys, algo):
    args = [f"algo={algo}", f"env={ENVS[algo]}", *SMALL]
    rl_runner.train([*args, "total_steps=80"])
    run = rl_runner.train([*args, "total_steps=120"])
    assert last_return(run) == last_return(rl_runner.train([*args, "total_steps=120", "out=unbroken"]))
    assert json.loads((run / "run.json").read_text())["exact"]
    assert "warning" not in capsys.readouterr().out
    command(monkeypatch, "export", run)
    assert Path("policy.onnx").stat().st_size


def test_a_sweep_says_nothing_needless_and_is_reported(here, monkeypatch):
    assert "warn" not in rlrun("-m", *PENDULUM, "algo=sac", "seed=0,1", cwd=here).lower()
    command(monkeypatch, "report")
    assert Path("report/index.html").stat().st_size


def test_a_policy_is_recorded_and_imitated(here, monkeypatch):
    command(monkeypatch, "record", rl_runner.train(PENDULUM), "--episodes", "1", "--out", "expert.hdf5")
    assert last_return(rl_runner.train([*PENDULUM, "algo=dac", "demos.path=expert.hdf5"])) < 0


def test_a_search_runs_through_submitit(here):
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=1", "hydra.sweeper.prune=true", "algo.tau=0.1,0.2"]
    assert "Best trial: 0" in rlrun("-m", *PENDULUM, *search, "hydra/launcher=submitit_local", cwd=here)
