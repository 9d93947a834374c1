import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from parts import WALK, compose, walk_demonstrations

import rl_runner
from rl_runner import BadInput
from rl_runner.config.identity import same_value
from rl_runner.runs import heartbeat, lock
from rl_runner.runs.claim import Placer, claim
from rl_runner.runs.folder import RunFolder, find_runs
from rl_runner.runs.lock import RunLock


def folder(*overrides):
    return rl_runner.train([*WALK, "total_steps=0", *overrides]).parent


def planned(*overrides):
    return rl_runner.train(["--dry-run", *overrides]).parent.name


def test_labels_are_readable(here):
    assert planned("algo=TD3", "env=hopper-v4", "algo.lr=1e-3", "seed=3", "buffer=uniform") == "td3"
    assert planned("algo=sac", "buffer=her", "reward=rnd", "env=toys:Walk-v0") == "sac-her-rnd"
    assert (planned("algo=td7"), planned("algo=td7", "buffer=uniform")) == ("td7", "td7-uniform")
    assert planned("algo.lr=2e-3")[:-6] == "td3-lr=0.002-"
    assert planned("env=Pendulum-v1", "algo.lr=3e-4")[:-6] == "td3-lr=0.0003-"
    assert planned("name=007") == "007"
    assert planned("name=é t,(1)") == "é t,(1)"
    assert planned("name=abl-${algo.lr}") == "abl-0.001"
    assert not list(here.iterdir())


def test_seeds_share_a_folder_and_any_other_change_gets_its_own(here):
    first = folder()
    incidental = ["seed=1", "device=auto", "log.every=7", "checkpoint.every_seconds=5", "algo.gamma=99e-2"]
    assert folder(*incidental, "buffer.capacity=1e3") == first
    assert len({first, folder("algo.gamma=0.9"), folder("eval.episodes=1"), folder("name=x")}) == 4


def test_the_folder_is_found_by_its_stored_config_not_its_name(here):
    renamed = folder().rename(folder().with_name("my favourite"))
    assert folder("seed=1") == renamed


def test_a_run_whose_config_is_cut_is_not_passed_over_in_silence(here):
    file = folder() / "seed_0" / "config.yaml"
    file.write_text(file.read_text()[:200])
    with pytest.raises(BadInput, match=r"config.yaml is cut short"):
        folder()
    assert len(list(file.parents[2].iterdir())) == 1


def test_values_compare_by_type():
    assert same_value([1, {"a": 2.0}], [1.0, {"a": 2}])
    assert not any(same_value(*pair) for pair in [(1, True), (1, "1"), ([1], [1, 1]), (None, 0), ([0], [False])])


def test_a_name_refuses_other_settings_and_shows_them(here):
    folder("name=x")
    with pytest.raises(BadInput, match=r"algo.gamma: 0.99 there, 0.9 here"):
        folder("name=x", "algo.gamma=0.9", "seed=1")


def test_a_demonstration_files_content_counts_and_its_path_does_not(here):
    path = walk_demonstrations(here, discrete=False)
    first = folder(f"demos.path={path}")
    moved = path.rename(here / "moved, again.bin")
    assert folder(f"demos.path={moved}", "seed=1") == first
    moved.write_bytes(moved.read_bytes().replace(b"PK\x01\x02\x2d\x03", b"PK\x01\x02\x2d\x00"))
    assert folder(f"demos.path={moved}") != first


def test_a_key_added_later_counts_as_its_old_behaviour(here, monkeypatch):
    old = RunFolder(folder() / "seed_0")
    config = old.read_config()
    del config["algo"]["min_episodes"]
    old.write_config(config)
    monkeypatch.setitem(rl_runner.TD3.added_options, "min_episodes", 0)
    monkeypatch.setattr(rl_runner.SAC, "added_options", {"only_in_sac": 0})
    assert folder("seed=1") == old.path.parent


def test_commands_racing_for_one_label_each_get_the_right_folder(here):
    configs = [compose(f"algo.tau={0.1 + index % 3 / 10}", f"seed={index}") for index in range(12)]
    places = [Placer().place(config, "td3") for config in configs]
    assert len({place.path.parent for place in places}) == 1
    with ThreadPoolExecutor(12) as pool:
        runs = list(pool.map(lambda place, config: claim(place, config, "td3", {}), places, configs))
    assert len({run.path.parent for run in runs}) == len(list(Path("outputs/Hopper-v4").iterdir())) == 3
    assert len({(run.path.parent, run.read_config()["algo"]["tau"]) for run in runs}) == 3


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.02)
    monkeypatch.setattr(heartbeat, "_GLANCE_BEATS", 40)
    monkeypatch.setattr(heartbeat, "STALE_SECONDS", 1.0)
    monkeypatch.setattr(lock, "_PATIENCE_SECONDS", 0.05)
    return RunFolder(tmp_path)


def beat_from_afar(run, behind=0):
    draft = run.path / "draft"
    draft.write_text(json.dumps({"machine": "node7", "pid": 1, "born": 0, "time": time.time() - behind}))
    draft.replace(run.heartbeat_file)


def test_a_second_holder_is_refused_until_the_first_leaves(run):
    with RunLock(run):
        assert run.status() == "running"
        with pytest.raises(BadInput, match="already running"), RunLock(run):
            pass
    with RunLock(run):
        assert run.status() == "running"
    assert run.status() == "pending"


@pytest.mark.parametrize("behind", [0, 90, -3600, 10**6])
def test_another_machine_holds_the_run_only_while_its_heart_beats_whatever_its_clock_says(run, behind):
    stopped = threading.Event()

    def keep_beating():
        while not stopped.wait(0.01):
            beat_from_afar(run, behind)

    beat_from_afar(run, behind)
    (thread := threading.Thread(target=keep_beating)).start()
    try:
        assert run.status() == "running"
        with pytest.raises(BadInput, match="process 1 on node7"), RunLock(run):
            pass
    finally:
        stopped.set()
        thread.join()
    with RunLock(run):
        assert heartbeat.is_local(heartbeat.read_beat(run.heartbeat_file))


def test_status_waits_once_for_all_dead_runs(run, monkeypatch):
    runs = [RunFolder(run.path / f"seed_{seed}") for seed in range(20)]
    for index, dead in enumerate(runs):
        dead.path.mkdir()
        dead.config_file.touch()
        beat_from_afar(dead, behind=(90, -3600)[index % 2])
    found = find_runs(run.path)
    time.sleep(heartbeat._GLANCE_BEATS * heartbeat.BEAT_SECONDS)
    monkeypatch.delattr(time, "sleep")
    assert [dead.status() for dead in found] == ["pending"] * 20


def test_a_holder_that_was_taken_for_dead_notices(run):
    with RunLock(run) as held:
        for _ in range(1000):
            beat_from_afar(run)
            if held.lost:
                break
            time.sleep(0.005)
        assert held.lost
    assert heartbeat.read_beat(run.heartbeat_file)["machine"] == "node7"
