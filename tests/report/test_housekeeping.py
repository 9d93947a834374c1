"""`rlrun status --sort` and `rlrun clean`."""

import io
import math
import shutil
from pathlib import Path

import filelock
import pytest

import rl_runner
from rl_runner.cli import clean, resume, status
from rl_runner.jobs.launchers.local import Here, Processes
from rl_runner.runs import lock
from rl_runner.runs.manifest import write_manifest


def test_status_ranks_each_tasks_runs(results, capsys):
    results.seeds("td3", [-20, math.nan, -3, -100])
    results.run("td3", None, seed=4)
    results.seeds("short", [-50, -1], settings={"env.max_episode_steps": 5})
    status.run([str(results.root), "--sort", "score"])
    scores = [line.split()[-1] for line in capsys.readouterr().out.splitlines()[1:]]
    assert scores == ["-1.00", "-50.0", "-3.00", "-20.0", "-100.0", "nan", "-"]
    with pytest.raises(rl_runner.BadInput, match="--sort takes one value"):
        status.run([str(results.root), "--sort", "score", "--sort", "path"])


def saved(results, folder, **options):
    run = results.run(folder, [1], **options)
    run.policy_file("last").touch()
    run.checkpoint_folder.mkdir()
    write_manifest(run.checkpoint_folder / "00000001.json", {"step": 0})
    (run.checkpoint_folder / "00000001-state.pt").write_bytes(bytes(2_000_000))
    (run.checkpoint_folder / "00000001-replay-0.bin").touch()
    return run


def files(root):
    return {path for path in root.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.mark.parametrize(
    ("terminal", "answer", "deletes"),
    [(False, "y\n", False), (True, "\n", False), (True, "", False), (True, "y\n", True)],
)
def test_clean_says_what_it_gives_up_and_asks(results, capsys, monkeypatch, terminal, answer, deletes):
    run = saved(results, "td3")
    monkeypatch.setattr("sys.stdin", type("Input", (io.StringIO,), {"isatty": lambda self: terminal})(answer))
    assert clean.run([str(results.root)]) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in (str(run.checkpoint_folder), "MB", "cannot be extended", "init.from"))
    assert run.checkpoint_folder.exists() != deletes


def test_clean_deletes_nothing_but_the_checkpoints_of_finished_runs_at_rest(results, tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "_PATIENCE_SECONDS", 0)
    doomed = files((done := saved(results, "td3")).checkpoint_folder)
    for name in ("notes.txt", "20240131.json", "00000001-state.pt.bak"):
        (done.checkpoint_folder / name).write_text("{}")
    for state in ("interrupted", "failed", "running"):
        saved(results, state, status=state)
    saved(results, "bare").policy_file("last").unlink()
    saved(results, "damaged").record_file.write_text("{")
    results.run("next", None, settings={"init.from": str(saved(results, "source").path)})
    for outside in (saved(results, "far").path.parent, saved(results, "half").checkpoint_folder):
        outside.symlink_to(outside.rename(tmp_path / outside.name))
    (done.checkpoint_folder / "00000002-state.pt").symlink_to(tmp_path / "checkpoint/00000001-state.pt")
    extended, locked = saved(results, "extended"), saved(results, "locked")
    before = files(tmp_path)
    with lock.RunLock(extended), filelock.FileLock(locked.path / ".lock"):
        clean.run([str(results.root), "--yes"])
    assert files(tmp_path) == before - doomed


def test_a_cleaned_run_is_still_done_and_its_policy_loads(here):
    command = ["env=Pendulum-v1", "total_steps=30", "algo.warmup_steps=20", "eval.episodes=1", "algo.hidden=[4]"]
    folder = Path(rl_runner.train(command))
    assert any((folder / "checkpoint").iterdir())
    clean.run(["--yes"])
    assert not (folder / "checkpoint").exists()
    evaluations = (folder / "eval.csv").read_bytes()
    assert rl_runner.train(command) == folder and (folder / "eval.csv").read_bytes() == evaluations
    assert rl_runner.load_policy(folder).step == 30
    with pytest.raises(rl_runner.BadInput, match="cannot be extended"):
        rl_runner.train([*command, "total_steps=40"])


def test_a_run_that_waits_to_be_extended_is_kept_listed_and_resumed(here, monkeypatch, capsys):
    command = ["env=Pendulum-v1", "algo.warmup_steps=20", "eval.episodes=1", "algo.hidden=[4]"]
    folder = rl_runner.train([*command, "total_steps=30"])
    monkeypatch.setattr(Processes, "run", lambda *_: None)  # stopped before the job's turn
    with pytest.raises(rl_runner.RunFailed):
        rl_runner.train(["-m", *command, "total_steps=40"])
    clean.run(["--yes"])
    status.run([])
    assert capsys.readouterr().out.splitlines()[-1].split()[1:4] == ["pending", "30", "40"]
    monkeypatch.setattr(Processes, "run", Here.run)
    assert resume.run(["outputs"]) == 0 and rl_runner.load_policy(folder).step == 40
    clean.run(["--yes"])
    assert not (folder / "checkpoint").exists()


def test_a_copy_is_extended_only_once_the_command_says_which_goes_on(here):
    command = ["env=Pendulum-v1", "algo.warmup_steps=20", "eval.episodes=1", "algo.hidden=[4]", "total_steps=10"]
    original = rl_runner.train(command)
    copy = shutil.copytree("outputs", "backup") / original.relative_to("outputs")
    with pytest.raises(rl_runner.BadInput, match=r"out=.*backup for the copy, or out=outputs for the original"):
        rl_runner.train(["--config-dir", str(copy), "total_steps=15"])
    rl_runner.train(["--config-dir", str(copy), "total_steps=15", "out=backup"])
    rl_runner.train(["--config-dir", str(original), "total_steps=12"])
    assert [rl_runner.load_policy(run).step for run in (original, copy)] == [12, 15]


def test_the_shorter_command_calls_an_extension_off(here, monkeypatch):
    command = ["env=Pendulum-v1", "algo.warmup_steps=20", "eval.episodes=1", "algo.hidden=[4]"]
    folder = rl_runner.train([*command, "total_steps=10"])
    monkeypatch.setattr(Processes, "run", lambda *_: None)
    with pytest.raises(rl_runner.RunFailed):
        rl_runner.train(["-m", *command, "total_steps=40"])
    rl_runner.train([*command, "total_steps=10"])
    clean.run(["--yes"])
    assert not (folder / "checkpoint").exists()


def test_clean_spares_a_run_that_went_on_while_it_asked(results, monkeypatch):
    run = saved(results, "td3")
    before = files(run.checkpoint_folder)
    monkeypatch.setattr(clean, "_agreed", lambda: not run.write_record(run.read_record() | {"status": "interrupted"}))
    clean.run([str(results.root)])
    assert files(run.checkpoint_folder) == before
