"""A sweep is stopped before its jobs' turn, and later commands do what it asked for."""

import pytest
from parts import WALK, returns

import rl_runner
from rl_runner.cli import resume
from rl_runner.jobs.launchers.local import Here, Processes
from rl_runner.runs.folder import find_runs


@pytest.fixture
def queue(here, probed_here, monkeypatch):
    monkeypatch.setattr(Processes, "run", Here.run)

    def stopped_at_once(*overrides):
        with monkeypatch.context() as patch, pytest.raises(rl_runner.RunFailed):
            patch.setattr(Processes, "run", lambda *_: None)
            rl_runner.train(["-m", *WALK, *overrides])

    return stopped_at_once


@pytest.mark.parametrize(("begun", "totals"), [(True, [120]), (False, [120]), (False, [40]), (False, [120, 100])])
def test_resume_goes_as_far_as_the_last_command_asked(here, queue, stop_at, begun, totals):
    stop_at(WALK, 30) if begun else queue()
    for total in totals:
        queue(f"total_steps={total}")
    assert resume.run(["outputs"]) == 0
    assert [max(returns(run.path)) for run in find_runs(here)] == totals[-1:]


def test_a_run_that_was_to_be_redone_does_not_pass_for_redone(queue):
    run = rl_runner.train(WALK)
    (run / "earlier").touch()
    queue("resume=false")
    assert rl_runner.train(WALK) == run and max(returns(run)) == 100
    assert [file.parent.name for file in run.parent.glob("*/earlier")] == ["seed_0.replaced-1"]
