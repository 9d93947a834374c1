"""The worked examples of a simulator and of a recurrent cell, as their reader would run them."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest
from parts import TINY, drive, logged
from support import REPO, rlrun

pytestmark = pytest.mark.second_tier

TRAIN = ["algo=ppo_adaptive", "env=pucks:Pucks", "env.count=256", "algo.hidden=[64,64]", "total_steps=400_000"]


def test_pucks_climb_the_curriculum_and_the_onnx_file_runs_alone(tmp_path):
    pytest.importorskip("onnxruntime")
    project = shutil.copytree(REPO / "examples/robot", tmp_path / "project")
    rlrun(*TRAIN, "log.info=[reward/*,level]", "name=pucks", cwd=project)
    run = project / "outputs/pucks_Pucks/pucks/seed_0"
    assert logged(run, "info/level")[-1][1] == 8 and logged(run, "info/reward/effort")
    assert pd.read_csv(run / "eval.csv")["success_rate"].iloc[-1] >= 0.9
    rlrun("export", run, "--out", "pucks.onnx", cwd=project)
    said = subprocess.check_output([sys.executable, "deploy.py", "pucks.onnx"], cwd=project, text=True)
    assert float(said.split()[3]) < 0.2


def test_a_users_cell_is_trained_and_recorded(monkeypatch):
    monkeypatch.syspath_prepend(REPO / "examples/own_cell")
    task = [*TINY, "algo=dqn", "env=CartPole-v1", "network=gru", "network.class=minimal_gate:MinimalGate"]
    first, later = (drive(task, steps) for steps in (0, 100))
    gates = [agent.algorithm.policy.q.net.cell.gate.weight for agent in (first, later)]
    assert (gates[0] != gates[1]).any() and later.learner.whole.replays
