import errno
import json
import os
import shutil

import numpy as np
import pytest
from grid import OFFLINE, ONE_STEP, covering_cells, overrides_for
from parts import TINY, WALK, build, drive, evaluations, fingerprint, plain, returns, walk_demonstrations
from support import rlrun

import rl_runner
from rl_runner import BadInput, RunFailed
from rl_runner.cli import resume
from rl_runner.ground.state import Stateful
from rl_runner.jobs.launchers.local import Here, Processes
from rl_runner.runs.checkpoint import Checkpoints
from rl_runner.runs.folder import RunFolder
from rl_runner.runs.manifest import manifest_paths, read_manifest


def record(run):
    return json.loads((run / "run.json").read_text())


@pytest.mark.parametrize(("index", "cell"), list(enumerate(covering_cells())), ids=str)
@pytest.mark.sampled
def test_a_stopped_run_ends_bit_for_bit_like_an_unbroken_one(here, stop_at, index, cell):
    replays = cell[1] != "rollout"
    overrides = [*overrides_for(here, *cell), *["buffer.capacity=45", "algo.train_every=4"] * replays]
    overrides += ["env.normalize_obs=true", "algo.lr_decay=0.5", "algo.lr_decay_every=30"] * (index % 2)
    overrides += ["buffer.n_step=3"] * (index % 2 and cell[0] not in ONE_STEP)
    overrides += [f"buffer.prioritized={replays and cell[0] != 'rlpd'}", "device.fast=false"] * (index % 5 == 0)
    overrides += ["env.count=3"] * (index % 3 == 0 and (cell[2] != "adversarial" or not index % 2))
    unbroken = rl_runner.train([*overrides, "out=unbroken"])
    stop_at(overrides, lambda loop: loop.agent.algorithm.updates >= 6 and loop.agent.learner.owed)  # inside a burst
    offline = cell[0] in OFFLINE
    stop_at(overrides, lambda loop: loop.step > 70 and (offline or loop.agent.collector.lengths[0] > 1))  # wrapped
    resumed = rl_runner.train(overrides)
    assert fingerprint(resumed) == fingerprint(unbroken)
    assert (record(resumed)["status"], record(resumed)["exact"]) == ("finished", True)


@pytest.mark.parametrize(
    "task",
    [
        "env=Hopper-v4 algo.exploration.noise=ou algo.optimizer=rmsprop",
        "env=FetchReach-v4 buffer=her eval.episodes=1",
        "env=CartPole-v1 algo=dqn algo.noisy=true algo.dueling=true",
        "env=toys:Counter env.kwargs.global_noise=true env.max_episode_steps=13",
    ],
)
@pytest.mark.sampled
def test_real_and_awkward_tasks_are_re_entered_mid_episode(here, stop_at, task):
    overrides = [*TINY, *task.split()]
    stop_at(overrides, lambda loop: loop.step > 52 and loop.agent.collector.lengths[0] > 2)
    assert fingerprint(rl_runner.train(overrides)) == fingerprint(rl_runner.train([*overrides, "out=unbroken"]))


@pytest.mark.parametrize("step", [47, 50])
def test_a_wrapper_with_hidden_state_starts_a_new_episode_and_says_so(here, stop_at, capsys, step):
    overrides = [*TINY, "env=toys:Counter", "env.max_episode_steps=10", "env.train_wrappers=[envs.curricula:Hidden]"]
    stop_at(overrides, step)
    run = rl_runner.train(overrides)
    assert "a new episode starts" in capsys.readouterr().out
    assert record(run)["exact"] is False
    assert fingerprint(run)["buffer"][1]["cuts"] == ["list", [["plain", 46]] * (step == 47)]


def test_a_wrappers_statistics_resume_exactly(here, stop_at):
    stop_at(task := [*TINY, "env=toys:Counter", "env.max_episode_steps=10", "env.train_wrappers=[NormalizeReward]"], 47)
    assert fingerprint(rl_runner.train(task)) == fingerprint(rl_runner.train([*task, "out=unbroken"]))


def test_other_threads_are_warned_about_and_recorded(here, stop_at, capsys):
    stop_at(WALK, 50)
    run = rl_runner.train([*WALK, "device.threads=2"])
    assert "threads changed from 1 to 2" in capsys.readouterr().out
    assert record(run)["notes"] == ["threads changed from 1 to 2"]


def test_extending_gives_the_longer_runs_numbers_and_drops_the_odd_evaluation(here):
    short = rl_runner.train([*WALK, "total_steps=70"])
    assert list(returns(short)) == [0, 40, 70]
    extended = rl_runner.train([*WALK, "total_steps=130"])
    assert extended == short
    assert fingerprint(extended) == fingerprint(rl_runner.train([*WALK, "total_steps=130", "out=longer"]))


@pytest.mark.parametrize("episodes", [2, 0])
def test_an_extension_keeps_the_odd_evaluation_and_its_policy_until_it_has_a_later_one(here, stop_at, episodes):
    task = [*TINY, "env=toys:Counter", "env.max_episode_steps=5", "env.kwargs.bad=crash", "env.kwargs.bad_at=75"]
    task += [f"eval.episodes={episodes}"]
    run = rl_runner.train([*task, "total_steps=70"])
    finished = evaluations(run), (run / "policy_last.pt").read_bytes()
    for step in (71, 72):  # after which no checkpoint is of step 70
        stop_at(task, step)
    with pytest.raises(RunFailed, match="simulator broke"):
        rl_runner.train(task)
    assert rl_runner.load_policy(run).step == 70
    assert (evaluations(run), (run / "policy_last.pt").read_bytes()) == finished


def test_an_off_schedule_evaluation_is_never_the_best_policy(here):
    run = rl_runner.train([*TINY, "env=toys:Bandit", "algo.lr=0.01", "eval.every=1000", "total_steps=300"])
    assert returns(run)[300] > returns(run)[0]
    assert (rl_runner.load_policy(run, "best").step, rl_runner.load_policy(run).step) == (0, 300)


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_finished_run_is_skipped_and_a_smaller_total_changes_nothing(here, stop_at, capsys):
    rl_runner.train(WALK)
    stop_at([*WALK, "seed=1"], 80)
    before = files_of(here)
    for overrides in ([], ["total_steps=50"], ["total_steps=50", "seed=1"]):
        rl_runner.train([*WALK, *overrides])
        assert "resume=false" in capsys.readouterr().out
    assert files_of(here) == before


def test_starting_over_moves_the_old_run_aside(here):
    old = evaluations(rl_runner.train(WALK))
    run = rl_runner.train([*WALK, "resume=false", "total_steps=40"])
    assert evaluations(run) == old[:2]
    assert evaluations(run.with_name("seed_0.replaced-1")) == old
    assert len((run.with_name("seed_0.replaced-1") / "0.txt").read_text().splitlines()) == 4
    assert set(rl_runner.load_results("outputs")["step"]) == {0, 40}


def test_a_run_whose_replay_was_not_kept_cannot_be_extended(here):
    run = rl_runner.train([*WALK, "checkpoint.keep_buffer=false"])
    assert not (run / "checkpoint").exists()
    with pytest.raises(BadInput, match="cannot be extended"):
        rl_runner.train([*WALK, "total_steps=200"])


@pytest.mark.second_tier
def test_each_transition_is_written_once_and_overwritten_ones_are_freed(here, stop_at):
    overrides, written = [*WALK, "buffer.capacity=30", "name=x"], {}
    folder = here / "outputs/toys_Walk-v0/x/seed_0/checkpoint"
    for step in range(10, 100, 10):
        stop_at(overrides, step)
        written |= {path.name: path.stat().st_size for path in folder.glob("*.bin")}
    row_bytes = 4 * (3 + 1 + 1 + 3 + 2)
    assert sum(written.values()) == 90 * row_bytes
    assert sum(path.stat().st_size for path in folder.glob("*.bin")) == 40 * row_bytes


@pytest.mark.parametrize("every", [1, 2, 3, 5, 9])
def test_a_checkpoint_holds_the_rows_that_remain_of_a_partly_overwritten_segment(tmp_path, every):
    buffer, checkpoints = build("buffer", "buffer.capacity=7"), Checkpoints(tmp_path)
    for step in range(1, 19):
        buffer.add(np.zeros(2), np.zeros(1), step, np.zeros(2), False, False, {})
        if step % every == 0:
            checkpoints.save(step, {}, buffer)
            Checkpoints(tmp_path).load(loaded := build("buffer", "buffer.capacity=7"), pytest.fail)
            oldest = max(step - 7, 0)
            rewards = [reward for _, _, reward, *_ in loaded.stored_steps(oldest, step)]
            assert rewards == list(range(oldest + 1, step + 1))


@pytest.fixture
def twice_stopped(here, stop_at):
    stop_at([*WALK, "name=x"], 30)
    stop_at([*WALK, "name=x"], 90)
    return here / "outputs/toys_Walk-v0/x/seed_0"


@pytest.mark.parametrize("pattern", ["00000002.json", "00000002-state.pt", "00000002-replay-*"])
@pytest.mark.parametrize("damage", ["cut", "flip", "delete"])
@pytest.mark.sampled
def test_a_damaged_checkpoint_falls_back_on_the_one_before(twice_stopped, capsys, pattern, damage):
    (path,) = (twice_stopped / "checkpoint").glob(pattern)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.unlink() if damage == "delete" else path.write_bytes(content[:40] if damage == "cut" else content)
    resumed = rl_runner.train([*WALK, "name=x"])
    printed = capsys.readouterr().out
    assert "Resuming from step 30" in printed
    assert path.name in printed or (damage, path.suffix) == ("delete", ".json")
    assert fingerprint(resumed) == fingerprint(rl_runner.train([*WALK, "out=unbroken"]))


def test_with_every_checkpoint_damaged_the_results_are_left_alone(twice_stopped):
    (twice_stopped / "checkpoint/00000001-replay-0.bin").write_bytes(b"")
    before = evaluations(twice_stopped)
    with pytest.raises(RunFailed, match=r"every checkpoint is damaged.*resume=false"):
        rl_runner.train([*WALK, "name=x"])
    assert evaluations(twice_stopped) == before


@pytest.mark.parametrize("name", ["checkpoint/00000002.json", "run.json"])
def test_a_newer_format_is_refused(twice_stopped, name):
    path = twice_stopped / name
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(BadInput, match=r"has format 99.*Upgrade"):
        rl_runner.train([*WALK, "name=x"])


@pytest.mark.parametrize("failing", ["replay", "state.pt", "00000003.json"])
@pytest.mark.sampled
def test_a_full_disk_leaves_the_previous_checkpoint_usable(twice_stopped, monkeypatch, failing):
    sync = os.fsync

    def full(descriptor):
        if any(failing in path.name for path in (twice_stopped / "checkpoint").glob(".*.tmp")):
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    before = files_of(twice_stopped / "checkpoint")
    with monkeypatch.context() as patch, pytest.raises(RunFailed, match=r"No space left on device.*is intact"):
        patch.setattr(os, "fsync", full)
        rl_runner.train([*WALK, "name=x"])
    assert files_of(twice_stopped / "checkpoint") == before
    assert read_manifest(manifest_paths(twice_stopped / "checkpoint")[0])["step"] == 90
    assert fingerprint(rl_runner.train([*WALK, "name=x"])) == fingerprint(rl_runner.train([*WALK, "out=unbroken"]))


def test_a_saved_config_is_enough_to_repeat_the_run(here):
    run = rl_runner.train(["algo=sac", "env=Pendulum-v1", *TINY[1:], "algo.lr=0.002", "eval.episodes=1"])
    shutil.copytree(run, "elsewhere", ignore=shutil.ignore_patterns("checkpoint"))
    again = rl_runner.train(["--config-dir", "elsewhere", "out=again"])
    assert fingerprint(again) == fingerprint(run)
    assert RunFolder(again).read_config() == RunFolder(run).read_config() | {"out": "again"}


@pytest.mark.parametrize("parts", ["buffer=prioritized", "buffer=her buffer.prioritized=true buffer.n_step=3"])
def test_replay_is_sized_for_the_run_and_no_number_depends_on_that(here, parts):
    overrides = [*WALK, *parts.split(), "buffer.capacity=1e12"]
    rl_runner.train([*overrides, "total_steps=25"])
    assert fingerprint(rl_runner.train(overrides)) == fingerprint(rl_runner.train([*overrides, "out=longer"]))


@pytest.mark.parametrize("parts", ["buffer=uniform", "buffer=prioritized", "buffer=her buffer.n_step=3"])
@pytest.mark.sampled
def test_replay_grows_when_it_gets_more_rows_than_planned(parts):
    overrides = [*WALK, *parts.split(), "buffer.capacity=90"]
    grown, whole = (drive([*overrides, f"total_steps={planned}"], 110) for planned in (2, 110))
    assert plain(grown.state_dict()["parts"]) == plain(whole.state_dict()["parts"])


@pytest.mark.parametrize("lost", ["the folder", "its files"])
@pytest.mark.second_tier
def test_a_run_without_its_checkpoint_is_set_aside(twice_stopped, capsys, lost):
    shutil.rmtree(twice_stopped / "checkpoint")
    if lost == "its files":
        (twice_stopped / "checkpoint").mkdir()
    before = {name: (twice_stopped / name).read_bytes() for name in ("eval.csv", "policy_best.pt")}
    assert list(returns(rl_runner.train([*WALK, "name=x"]))) == [0, 40, 80, 100]
    assert "no checkpoint to go on from" in capsys.readouterr().out
    assert before == {name: (twice_stopped.with_name("seed_0.replaced-1") / name).read_bytes() for name in before}


def test_stray_files_among_the_checkpoints_are_left_alone(twice_stopped, capsys):
    strays = [twice_stopped / "checkpoint" / name for name in ("00000002 (copy).json", "7.json", "notes.txt")]
    for stray in strays:
        stray.write_text("{}")
    rl_runner.train([*WALK, "name=x"])
    assert "Resuming from step 90" in capsys.readouterr().out
    assert all(stray.exists() for stray in strays)


@pytest.mark.second_tier
def test_a_project_resumes_after_moving_with_its_demonstrations_and_modules(here, stop_at, monkeypatch):
    (here / "old/data").mkdir(parents=True)
    (here / "old/moving_wrapper.py").write_text("from toys import PayDouble")
    monkeypatch.chdir(here / "old")
    demos = walk_demonstrations(here / "old/data", discrete=False)
    stop_at([*WALK, f"demos.path=data/{demos.name}", "env.wrappers=[moving_wrapper:PayDouble]"], 30)
    monkeypatch.chdir(here)
    (here / "old").rename(here / "new")
    assert "Resuming from step 30" in rlrun("resume", "new/outputs", cwd=here)


def test_a_full_disk_promises_no_checkpoint_that_is_not_there(here, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("rl_runner.runs.checkpoint.write_manifest", full)
    with pytest.raises(RunFailed, match=r"No space left on device\. There is no checkpoint yet"):
        rl_runner.train([*WALK, "total_steps=1"])


def test_replay_that_has_moved_off_the_gpu_is_not_called_exact(here, stop_at, monkeypatch):
    def as_on_a_gpu(buffer):
        state = Stateful.state_dict(buffer)
        return state | {"generator": ("torch_generator", ("cuda", state["generator"][1][1]))}

    with monkeypatch.context() as patch:
        patch.setattr(rl_runner.ReplayBuffer, "state_dict", as_on_a_gpu)
        stop_at(WALK, lambda loop: loop.step == 30)
    resumed = record(rl_runner.train(WALK))
    assert not resumed["exact"]
    assert "another device" in resumed["notes"][0]


def test_a_file_that_is_named_like_a_manifest_is_not_taken_for_one(here, stop_at, capsys):
    stop_at([*WALK, "name=x"], 10)
    (stray := here / "outputs/toys_Walk-v0/x/seed_0/checkpoint/20240131.json").write_text("{}")
    rl_runner.train([*WALK, "name=x", "total_steps=15", "checkpoint.keep_buffer=false"])
    assert "damaged" not in capsys.readouterr().out
    assert list(stray.parent.iterdir()) == [stray]


@pytest.fixture
def gathered(here, stop_at, monkeypatch):
    """Seed 0 of one experiment, and beside it the stopped seed 1 of another."""
    monkeypatch.setattr(Processes, "run", Here.run)
    first = rl_runner.train([*WALK, "total_steps=0"])
    stop_at([*WALK, "total_steps=15", "seed=1", "algo.gamma=0.5", "out=theirs"], 10)
    return next(here.glob("theirs/*/*/seed_1")).rename(first.with_name("seed_1"))


@pytest.mark.second_tier
def test_resume_continues_a_run_where_it_lies_whatever_lies_beside_it(here, gathered):
    downloads = gathered.parent.rename(here / "downloads")
    assert resume.run(["downloads"]) == 0
    assert record(downloads / "seed_1")["status"] == "finished"
    assert RunFolder(downloads / "seed_1").read_config()["out"] == str(downloads)


@pytest.mark.second_tier
def test_another_experiments_seed_is_not_continued_under_these_settings(gathered):
    with pytest.raises(BadInput, match=r"(?s)seed_1 holds.*algo\.gamma: 0\.5 there, 0\.99 here.*resume=false"):
        rl_runner.train([*WALK, "seed=1"])


def test_a_stopped_run_that_was_started_over_is_not_told_to_start_over_again(here, stop_at, capsys):
    stop_at([*WALK, "resume=false"], 1)
    assert "Repeat the command without resume=false to continue" in capsys.readouterr().out
