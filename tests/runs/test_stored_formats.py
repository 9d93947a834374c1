"""Runs that released versions stored must go on loading and resuming. Never regenerate these folders; add new ones."""

import shutil
from pathlib import Path

import pytest
from parts import evaluations, plain, returns
from support import rlrun

import rl_runner
from rl_runner.policies.evaluate import play, score
from rl_runner.runs.checkpoint import Checkpoints
from rl_runner.runs.folder import RunFolder, find_runs
from rl_runner.training.agent import Agent

STORED = Path(__file__).with_name("stored")
RUNS = [run.path.relative_to(STORED) for run in find_runs(STORED)]


@pytest.fixture(params=RUNS, ids=str)
def original(request):
    return request.param


@pytest.fixture
def run(original, here):
    shutil.copytree(STORED / original.parts[0], here, dirs_exist_ok=True)
    return Path(*original.parts[1:])


def test_there_are_stored_runs():
    assert len(RUNS) >= 18


def test_its_results_and_policy_load(run):
    frame = rl_runner.load_results(run.parent)
    assert dict(zip(frame.step, frame.return_mean, strict=True)) == pytest.approx(returns(run))
    policy = rl_runner.load_policy(run)
    assert score(play(policy, policy.config), lambda: False)["return_mean"] == pytest.approx(returns(run)[60], rel=1e-3)


# For each folder, the attributes that came after it was stored.
LATER = {"format-1": ("lanes", "episode_number", "pending", "released_at")}


def without(names, state):
    if isinstance(state, dict):
        return {name: without(names, value) for name, value in state.items() if name not in names}
    return [without(names, item) for item in state] if isinstance(state, list) else state


def test_every_stored_value_reaches_the_objects_that_train(run, original):
    later = LATER.get(original.parts[0], ())
    config = RunFolder(run).read_config()
    if dataset := config["demos"]["path"]:
        config["demos"]["path"] = Path(dataset).name  # a launch would look for it; this builds the agent directly
    agent = Agent(config)
    stored = Checkpoints(run / "checkpoint").load(agent.buffer, pytest.fail)["agent"]
    expected, built = plain(stored["parts"]), plain(agent.state_dict()["parts"])
    agent.restore(stored)
    loaded = plain(agent.state_dict()["parts"])
    for part, (kind, attributes) in expected.items():
        # A stored name that today's part does not build would be loaded beside the weights in use, not into them.
        assert kind == "plain" or attributes.keys() == without(later, built[part][1]).keys()
        assert without(later, loaded[part]) == [kind, attributes]


def test_its_saved_config_finds_and_extends_it(run):
    before = evaluations(run)
    assert rl_runner.train(["--config-dir", run, "total_steps=90"]) == run
    assert evaluations(run)[:-1] == before and list(returns(run)) == [0, 30, 60, 90]
    assert "Resuming from step 60" in (run / "log.txt").read_text()


def test_a_recording_loads():
    assert "2 episodes" in rlrun("demos", "format-1/dash.npz", "--env", "Dash-v0", cwd=STORED)
