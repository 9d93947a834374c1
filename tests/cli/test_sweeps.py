import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest
from parts import TINY, WALK, fingerprint
from support import REPO, rlrun, wait_for

import rl_runner
from rl_runner.cli import resume
from rl_runner.ground import machine
from rl_runner.jobs.launchers.local import Processes, fits_beside, least_used_gpu
from rl_runner.runs.folder import find_runs
from rl_runner.runs.job import Outcome


def test_a_seed_gives_the_same_numbers_alone_and_in_a_sweep(here):
    alone = rl_runner.train([*WALK, "seed=1", "out=alone"])
    output = rlrun("seed=0,1", "-m", *WALK, cwd=here)
    first, second = (fingerprint(run.path) for run in find_runs(here / "outputs"))
    assert second == fingerprint(alone) != first
    assert len(re.findall(r"seed_\d +finished +100 ", output)) == 2
    assert re.findall(r"seed_\d +(\w+)", rlrun("-m", *WALK, "seed=1,2", "--dry-run", cwd=here)) == ["skip", "start"]
    assert len(find_runs(here / "outputs")) == 2


@pytest.mark.parametrize(
    ("sweep", "message"), [("algo.gamma=0.9,7", "algo.gamma"), ("total_steps=50,60", "Two jobs would write")]
)
def test_one_bad_job_stops_the_sweep_before_any_starts(tmp_path, sweep, message):
    assert message in rlrun("-m", *WALK, sweep, cwd=tmp_path, status=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.second_tier
def test_a_job_that_fails_or_is_killed_stops_no_other(tmp_path):
    sweep = ["-m", "env=toys:Counter", *TINY, "env.max_episode_steps=5", "env.kwargs.bad_at=50"]
    output = rlrun(*sweep, "env.kwargs.bad=kill,crash,never", "name=${env.kwargs.bad}", cwd=tmp_path, status=1)
    assert re.search(r"error: \S+/kill/seed_0 failed. Its process was killed by signal 9", output)
    assert re.search(r"error: \S+/crash/seed_0 failed. At step 50, RuntimeError: the simulator broke", output)
    states = {run.path.parent.name: run.status() for run in find_runs(tmp_path)}
    assert states == {"kill": "interrupted", "crash": "failed", "never": "finished"}


@pytest.mark.parametrize("how", ["Ctrl-C", "the parent killed"])
@pytest.mark.second_tier
def test_a_stopped_sweep_saves_every_job_and_leaves_no_process(tmp_path, start, how):
    process = start("-m", "-j", "2", *WALK, "seed=0,1,2", "total_steps=1e6")
    wait_for(lambda: len(list(tmp_path.glob("outputs/*/*/*/policy_last.pt"))) == 2)
    workers = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal.SIGINT) if how == "Ctrl-C" else process.kill()
    process.communicate()
    if how == "Ctrl-C":
        assert process.returncode == 130
        assert not any(worker.is_running() for worker in workers)
    runs = find_runs(tmp_path)
    wait_for(lambda: [run.status() for run in runs] == ["interrupted", "interrupted", "pending"])
    assert len(workers) == 2
    assert all(any(run.checkpoint_folder.glob("*.json")) for run in runs[:2])


@pytest.mark.second_tier
def test_a_sweep_killed_at_random_moments_ends_like_an_undisturbed_one():
    script = REPO / "benchmarks" / "kill_sweep.py"
    done = subprocess.run([sys.executable, script, "--kills", "3"], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert re.match(r"After 3 kills .* identical", done.stdout)


def job(threads=1, gigabytes=0, device="auto", lanes=0):
    config = {"device": {"threads": threads, "name": device}}
    return SimpleNamespace(config=config, replay_bytes=gigabytes * 10**9, lanes_bytes=lanes * 10**9)


def test_jobs_share_cores_and_memory_and_a_lone_job_always_runs():
    assert fits_beside(job(), [job(threads=3)], cores=4, memory=10**10)
    assert not fits_beside(job(threads=2), [job(threads=3)], cores=4, memory=10**10)
    assert not fits_beside(job(gigabytes=5), [job(gigabytes=5)], cores=4, memory=10**10)
    assert not fits_beside(job(lanes=5), [job(gigabytes=5)], cores=4, memory=10**10)
    assert fits_beside(job(threads=8, gigabytes=20), [], cores=4, memory=10**10)


def test_jobs_spread_over_gpus_unless_told_where_to_run():
    assert least_used_gpu(job(), ["0", "1", "2"], ["0", "1", "0", "2", "2"]) == "1"
    assert least_used_gpu(job(device="cuda:0"), ["0", "1"], ["0"]) is None
    assert least_used_gpu(job(device="cpu"), ["0", "1"], []) is None


@pytest.mark.second_tier
def test_a_sweeps_processes_each_see_one_gpu(tmp_path):
    shutil.copy(REPO / "tests/cluster/fated.py", tmp_path)
    sweep = ["-m", "-j", "2", "env=fated:Fated", "env.kwargs.fate=gpu", *TINY, "device=auto", "seed=0,1"]
    output = rlrun(*sweep, cwd=tmp_path, env={"CUDA_VISIBLE_DEVICES": "3,5"})
    assert dict(re.findall(r"seed_(\d)\] Its GPUs are \[(.*)\]", output)) == {"0": "3", "1": "5"}


def test_a_run_that_stopped_early_is_not_said_to_have_taken_all_its_steps(here, capsys):
    for _ in range(2):
        rl_runner.train([*WALK, "stop.at_return=-1e9"])
    assert re.search(r"has already stopped early: .*stop\.at_return", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("limit", "gigabytes", "at_once"), [(None, 0, 4), (2, 0, 2), (6, 0, 6), (None, 4, 2), (6, 4, 2)]
)
def test_a_limit_takes_the_place_of_the_cores_but_not_of_the_memory(monkeypatch, limit, gigabytes, at_once):
    for name, value in {"usable_cores": 4, "free_memory": 10**10, "gpu_ids": []}.items():
        monkeypatch.setattr(machine, name, lambda value=value: value)
    each = job(gigabytes=gigabytes)
    with closing(Processes({}, limit, None)) as launcher:
        launcher.log_folder(each)
        while len(launcher.active) < 9 and launcher.has_room(each):
            launcher.active.append(SimpleNamespace(ticket=SimpleNamespace(job=each)))
    assert len(launcher.active) == at_once


def test_resume_never_starts_over_and_its_status_tells_of_a_failure(here, probed_here, stop_at, monkeypatch):
    def fail(self, jobs, watch):
        assert [job.action() for job in jobs] == ["resume"]
        jobs[0].outcome = Outcome("failed", "It broke.")

    stop_at(WALK, 30)
    (run,) = find_runs(here)
    run.write_config(run.read_config() | {"resume": False})
    monkeypatch.setattr(Processes, "run", fail)
    assert resume.run(["outputs"]) == 1
