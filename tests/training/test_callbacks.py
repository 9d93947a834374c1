"""Callbacks, early stopping, trackers and further evaluation environments."""

import csv
import json
import subprocess
import sys
import time
from importlib.util import find_spec

import pytest
from parts import TINY, WALK, fingerprint, logged, returns
from support import rlrun

import rl_runner
from rl_runner.callbacks.rows import NewRows
from rl_runner.callbacks.trackers import require_trackers
from rl_runner.envs.copies import Copies
from rl_runner.runs.folder import RunFolder

TALLIED = [*WALK, "callbacks=[watchers:Fragile,watchers:Tally,watchers:Late]"]


def record(run):
    return json.loads((run / "run.json").read_text())


def test_a_callback_logs_and_its_state_survives_its_neighbours_failure(here, monkeypatch):
    unbroken = rl_runner.train([*TALLIED, "out=unbroken"])
    assert logged(unbroken, "updates") == [(step, max(step - 20, 0)) for step in range(0, 101, 20)]
    assert logged(unbroken, "episodes")[-1] == (100, len(logged(unbroken, "episode_return")))
    with monkeypatch.context() as patch, pytest.raises(rl_runner.RunFailed, match=r"Fragile.on_evaluation .* no luck"):
        patch.setenv("TOY_FAULTS", "1")
        rl_runner.train(TALLIED)
    assert next(here.glob("outputs/*/*/*/events.txt")).read_text() == "failed False [0, 40]"
    resumed = rl_runner.train(TALLIED)
    assert (resumed / "events.txt").read_text() == "finished True [0, 40, 80, 100]"
    assert "Resuming from step 40" in (resumed / "log.txt").read_text()
    assert fingerprint(resumed) == fingerprint(unbroken)


def test_a_callback_ends_the_run_for_good(here, capsys):
    overrides = [*WALK, "callbacks=[{class:watchers:Tally,stop_after:3}]"]
    run = rl_runner.train(overrides)
    end = logged(run, "episode_return")[2][0]
    assert (max(returns(run)), record(run)["step"], record(run)["stopped"]) == (end, end, "enough episodes")
    before = fingerprint(run)
    assert fingerprint(rl_runner.train([*overrides, "total_steps=200"])) == before
    assert record(run)["status"] == "finished"


@pytest.mark.parametrize(
    ("overrides", "end"),
    [
        (["stop.at_return=5"], 0),
        (["stop.at_return=5.5"], 200),
        (["stop.patience=2"], 120),  # the first evaluation after learning began is the one to beat
        ([*WALK[:1], "stop.at_success=0"], 0),
    ],
)
def test_early_stopping(here, overrides, end):
    run = rl_runner.train(["env=toys:Counter", "env.max_episode_steps=5", *TINY, "total_steps=200", *overrides])
    assert (record(run)["status"], max(returns(run))) == ("finished", end)
    assert (overrides[-1].partition("=")[0] in record(run).get("stopped", "")) == (end < 200)


def test_patience_counts_only_policies_that_have_learned_something(here, stop_at):
    task = ["env=toys:Counter", "env.max_episode_steps=5", "algo=ppo", "algo.batch_size=8", "env.count=4"]
    task += ["algo.rollout_steps=32", "eval.every=8", "stop.patience=2", "total_steps=200", "device=cpu"]
    stop_at(task, 50)
    assert record(rl_runner.train(task))["step"] == 3 * 32  # the first rollout's policy is the one to beat


@pytest.mark.second_tier
def test_a_time_limit_saves_the_run_as_interrupted(here):
    assert "is over" in rlrun(*WALK, "stop.after_minutes=1e-9", cwd=here)
    assert record(next(here.glob("outputs/*/*/seed_0")))["status"] == "interrupted"
    assert fingerprint(rl_runner.train(WALK)) == fingerprint(rl_runner.train([*WALK, "out=unbroken"]))


def test_further_environments_get_columns_and_leave_the_rest_alone(here):
    counter = ["env=toys:Counter", "env.kwargs.terminate_at=3", *TINY]
    further = ["eval.envs.long.kwargs.terminate_at=7", "eval.envs.cut.max_episode_steps=2"]
    run = rl_runner.train([*counter, *further])
    last = [*csv.DictReader((run / "eval.csv").read_text().splitlines())][-1]
    assert [last[f"{name}return_mean"] for name in ("", "long/", "cut/")] == ["3.0", "7.0", "2.0"]
    assert fingerprint(run)["log"] == fingerprint(rl_runner.train(counter))["log"]
    run = rl_runner.train(["env=Pendulum-v1", *TINY, "total_steps=0", "eval.envs=[Pendulum-v1]"])
    (row,) = csv.DictReader((run / "eval.csv").read_text().splitlines())
    assert row["Pendulum-v1/return_mean"] == row["return_mean"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["callbacks=[watchers:Misspelt]"], "on_update would never be called"),
        (["callbacks=[toys:Walk]"], "subclass of rl_runner.Callback"),
        (["callbacks=[{class:watchers:Tally,colour:red}]"], "colour"),
        (["stop.patience=1", "eval.episodes=0"], "needs evaluations"),
        (["eval.envs.other=Pendulum-v1"], "where the policy has"),
        (["eval.envs.other.kwarg.g=1"], "Unknown key env.kwarg.g"),
        (["eval.envs.other.count=2"], "belongs to training"),
    ],
)
def test_refusals(here, overrides, message):
    with pytest.raises(rl_runner.BadInput, match=message):
        rl_runner.train([*WALK, *overrides])
    assert not (here / "outputs").exists()


@pytest.fixture
def offline(here, monkeypatch):
    quiet = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    folders = {f"WANDB_{kind}_DIR": str(here / kind) for kind in ("CACHE", "CONFIG", "DATA")}
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    for name, value in (quiet | folders).items():
        monkeypatch.setenv(name, value)


READ_MLFLOW = """
import json, mlflow
client = mlflow.MlflowClient()
(experiment,) = (one for one in client.search_experiments() if one.name != "Default")
(run,) = client.search_runs([experiment.experiment_id])
points = [[one.step, one.value] for one in client.get_metric_history(run.info.run_id, "eval/return_mean")]
losses = [one.step for one in client.get_metric_history(run.info.run_id, "train/critic_loss")]
print(json.dumps([experiment.name, run.info.status, run.data.params["algo.hidden"], points, losses]))
"""


@pytest.mark.second_tier
def test_trackers_continue_one_run_after_a_resume(here, offline, stop_at):
    if not (find_spec("wandb") and find_spec("mlflow")):
        pytest.skip("needs the wandb and mlflow extras")
    overrides = [*WALK, "log.mlflow=true", "log.wandb=true"]
    stop_at(overrides, lambda loop: loop.step == 50)
    run = rl_runner.train(overrides)
    assert not record(run)["warnings"], [file.read_text() for file in run.glob("*.log")]
    read = subprocess.run([sys.executable, "-c", READ_MLFLOW], capture_output=True, text=True, check=True).stdout
    group = "/".join(run.parts[-3:-1])
    curve = [*map(list, returns(run).items())]
    assert json.loads(read.splitlines()[-1]) == [group, "FINISHED", "[8,8]", curve, [40, 60, 80, 100]]
    files = sorted(run.glob("wandb/offline-run-*/*.wandb"))
    assert [file.name for file in files] == [f"run-{json.loads((run / 'wandb.json').read_text())['id']}.wandb"] * 2
    first, second = (file.read_bytes() for file in files)
    assert (group.encode() in first, b"batch_size" in first) == (True, True)
    for step, loss in logged(run, "critic_loss"):
        assert [repr(loss).encode() in part for part in (first, second)] == [step < 50, step > 50]


def only(tracker):
    return {"log": {name: name == tracker for name in ("tensorboard", "wandb", "mlflow")}}


@pytest.mark.parametrize(
    ("uri", "cause"), [("sqlite:///taken", "not a database"), ("sqlite:///taken/new.db", "cannot be written")]
)
@pytest.mark.second_tier
def test_a_store_that_cannot_work_is_refused(here, offline, monkeypatch, uri, cause):
    if not find_spec("mlflow"):
        pytest.skip("needs the mlflow extra")
    (here / "taken").write_text("some other file " * 100)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with pytest.raises(rl_runner.BadInput, match=f"(?s)log.mlflow=true cannot work: .*{cause}.*MLFLOW_TRACKING_URI"):
        require_trackers(only("mlflow"))
    assert [path.name for path in here.iterdir()] == ["taken"]


@pytest.fixture
def stand_in(here, monkeypatch):
    """Puts this code in the place of W&B."""
    (here / "stand_in").mkdir()
    monkeypatch.syspath_prepend(here / "stand_in")
    return (here / "stand_in/wandb.py").write_text


def test_a_missing_login_is_refused_unless_the_run_is_elsewhere(stand_in):
    stand_in("def login(verify): raise ValueError('No API key configured.')")
    with pytest.raises(rl_runner.BadInput, match=r"cannot work: No API key configured.\nRun `wandb login`"):
        require_trackers(only("wandb"))
    require_trackers(only("wandb"), local=False)


def test_a_tracker_that_fails_later_is_named_while_the_run_goes_on(here, stand_in):
    stand_in("def login(verify): pass\ndef init(**_): raise OSError('the server went away')")

    class Waiting(rl_runner.Callback):
        def on_log(self, run, values):
            deadline = time.monotonic() + 60
            while "went away" not in (run.folder / "wandb.log").read_text() and time.monotonic() < deadline:
                time.sleep(0.05)

    run = rl_runner.train([*WALK, "log.wandb=true"], callbacks=[Waiting])
    early, last = record(run)["warnings"]
    assert early.startswith("Sending to wandb failed: the server went away") and "To send the rest" in last
    assert record(run)["status"] == "finished"


def test_a_tracker_gets_the_evaluation_that_replaces_a_dropped_one(here):
    rows = NewRows(RunFolder(rl_runner.train([*WALK, "total_steps=30"])))
    rows.take()
    later = NewRows(RunFolder(rl_runner.train([*WALK, "total_steps=80"])), rows.seen).take()
    assert [step for tag, _, step in later if tag == "eval/return_mean"] == [40, 80]


def test_and_the_rows_that_replace_dropped_ones(here):
    rows = NewRows(RunFolder(rl_runner.train([*WALK, "total_steps=50"])))
    sent = rows.take()
    run = RunFolder(rl_runner.train([*WALK, "total_steps=80"]))
    sent += NewRows(run, rows.seen).take()
    assert len(set(sent)) == len(sent) and set(NewRows(run).take()) <= set(sent)


class Counting(rl_runner.Callback):
    steps = 0

    def on_step(self, run, step):
        self.steps += 1

    def on_episode(self, run, values):
        run.log(counted=self.steps)
        self.steps = 0


def test_an_episodes_last_step_comes_before_its_end(here):
    run = rl_runner.train([*WALK, f"callbacks=[{__name__}:Counting]"])
    assert logged(run, "counted") == logged(run, "episode_length") != []


class Heavier(rl_runner.Callback):
    def on_start(self, run):
        self.gravity = 2.0
        run.envs.set_attr("g", self.gravity)

    def on_log(self, run, values):
        self.gravity += 1
        run.envs.set_attr("g", self.gravity)


def test_a_resume_keeps_what_was_set_after_on_start(here, stop_at):
    stop_at(task := [*TINY, "env=Pendulum-v1", "env.max_episode_steps=30", f"callbacks=[{__name__}:Heavier]"], 50)
    assert fingerprint(rl_runner.train(task)) == fingerprint(rl_runner.train([*task, "out=unbroken"]))


class Greets(rl_runner.Callback):
    def on_start(self, run):
        run.log(started=1)


class Spoils(rl_runner.Callback):
    """Changes what no resume brings back."""

    def on_start(self, run):
        if run.resumed:
            run.envs.get_attr("unwrapped")[0].g = 1.0


@pytest.mark.parametrize(("callback", "replays", "exact"), [("Greets", 1, True), ("Spoils", 2, False)])
def test_an_episode_is_replayed_again_only_if_on_start_reached_it(here, stop_at, monkeypatch, callback, replays, exact):
    stop_at(task := [*TINY, "env=Pendulum-v1", "env.max_episode_steps=30", f"callbacks=[{__name__}:{callback}]"], 50)
    calls, reenter = [], Copies.reenter
    monkeypatch.setattr(Copies, "reenter", lambda envs: calls.append(envs) or reenter(envs))
    assert (record(rl_runner.train(task))["exact"], len(calls)) == (exact, replays)
