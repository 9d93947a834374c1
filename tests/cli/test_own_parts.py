"""The worked example in examples/own_parts, as its reader would run it."""

import shutil

import pytest
from parts import TINY, fingerprint, logged, returns
from support import REPO, rlrun

from rl_runner.runs.folder import find_runs

OWN = ["--config-dir", "conf", "algo=soft_q", "buffer=recent", "reward=clipped"]


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(REPO / "examples" / "own_parts", tmp_path / "project")


@pytest.mark.second_tier
def test_own_parts_learn_in_a_sweep_and_extend_exactly(project):
    task = [*OWN, "env=toys:Bandit", "env.kwargs.discrete=true", *TINY, "algo.lr=0.01", "reward.limit=0.25"]
    rlrun("-m", *task, "seed=0,1", "total_steps=300", cwd=project)
    runs = [run.path for run in find_runs(project / "outputs")]
    assert [returns(run)[300] for run in runs] == [0, 0]
    assert {-0.25 <= value < 0 for _, value in logged(runs[0], "clipped_reward")} == {True}
    for steps in (150, 300):
        rlrun(*task, "out=extended", f"total_steps={steps}", cwd=project)
    assert fingerprint(find_runs(project / "extended")[0].path) == fingerprint(runs[0])
    assert "The two are identical" in rlrun("eval", runs[0], cwd=project.parent)


@pytest.mark.second_tier
def test_changed_source_is_refused_and_a_changed_comment_is_not(project):
    task = [*OWN, "env=CartPole-v1", *TINY]
    rlrun(*task, cwd=project)
    source = project / "soft_q.py"
    source.write_text(source.read_text() + "# a remark\n")
    assert "warning" not in rlrun(*task, cwd=project)
    source.write_text(source.read_text().replace(".square()", ".abs()"))
    output = rlrun(*task, "seed=1", "--dry-run", cwd=project, status=2)
    assert "the module soft_q has changed since seed_0" in output and "resume=false" in output
