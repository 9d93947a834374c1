"""Opening a run executes only what its opener has agreed to. What would run here makes an empty file, `ran`."""

import json
import pickle
import shutil
import stat
import sys
from importlib import import_module, invalidate_caches
from pathlib import Path

import pytest
import torch
from parts import TINY

import rl_runner
from rl_runner import BadInput
from rl_runner.config.tree import assign
from rl_runner.runs.folder import RunFolder
from rl_runner.runs.seal import key_file

SHORT = [*TINY, "total_steps=30", "eval.episodes=1"]
MARKS = "import pathlib\npathlib.Path('ran').touch()\nfrom toys import Bandit as Task\n"
FACTORY = "from os import mkdir\nimport toys\ndef make(): return toys.Bandit()\n"


class Marks:
    def __reduce__(self):
        return Path.touch, (Path("ran").absolute(),)


def command(name, *args):
    return import_module(f"rl_runner.cli.{name}").run(list(map(str, args)))


OPENERS = {
    "load_policy": lambda run, *trust: rl_runner.load_policy(run, trust=bool(trust)),
    "eval": lambda run, *trust: command("eval", run, *trust),
    "export": lambda run, *trust: command("export", run, *trust),
    "record": lambda run, *trust: command("record", run, *trust),
    "resume": lambda run, *trust: command("resume", run, "--dry-run", *trust),
    "config-dir": lambda run, *trust: rl_runner.train(["--config-dir", run, "--dry-run"], trust=bool(trust)),
}


@pytest.fixture(autouse=True)
def user(here, monkeypatch):
    """`user(name)` becomes someone else, in a fresh process as far as imports go."""
    path = list(sys.path)

    def become(name):
        monkeypatch.setenv("XDG_STATE_HOME", str(here / "homes" / name))
        monkeypatch.setattr(sys, "path", list(path))
        for module in [module for module in sys.modules if module.startswith(("trust_", "downloads", "inline"))]:
            del sys.modules[module]
        invalidate_caches()

    become("me")
    yield become
    become("me")


@pytest.fixture(scope="module")
def plain_run(tmp_path_factory):
    return rl_runner.train(
        [*SHORT, "env=Pendulum-v1", "env.max_episode_steps=5", f"out={tmp_path_factory.mktemp('a')}"]
    )


@pytest.fixture
def theirs(plain_run):
    run = shutil.copytree(plain_run, Path("downloads/seed_0"))
    set_record(run, status="interrupted")
    return run


@pytest.fixture
def library(here, user):
    """Installs a module whose function makes an environment."""

    def install():
        (site := here / "site-packages").mkdir(exist_ok=True)
        (site / "trust_library.py").write_text(FACTORY + "from toys import Bandit\n")
        sys.path.append(str(site))

    install()
    return install


def set_record(run, **values):
    RunFolder(run).write_record(RunFolder(run).read_record() | values)


def set_config(run, values, policy=True, folder=True):
    config, content = RunFolder(run).read_config(), torch.load(run / "policy_last.pt")
    for key, value in values.items():
        assign(config, key, value)
        assign(content["config"], key, value)
    if folder:
        RunFolder(run).write_config(config)
    if policy:
        torch.save(content, run / "policy_last.pt")


def assert_refused(run, shown, openers=OPENERS):
    for name in openers:
        with pytest.raises(BadInput, match=rf"(?s){shown}.*--trust"):
            OPENERS[name](run)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "values",
    [
        {"env.id": "os:mkdir", "env.kwargs": {"path": "ran"}},
        {"env.id": "trust_library:mkdir", "env.kwargs": {"path": "ran"}},
        {"env.id": "trust_mine:mkdir", "env.kwargs": {"path": "ran"}},
        {"env.id": "downloads.seed_0.trust_module:Task"},
        {"env.id": "rl_runner.__main__:main"},
        {"env.wrappers": [{"_target_": "trust_library.make"}]},
        {"env.train_wrappers": ["builtins:print"]},
        {"eval.envs": {"other": {"id": "trust_library:make"}}},
        {"eval.envs": {"dotted.name": {"id": "trust_mine:mkdir", "kwargs": {"path": "ran"}}}},
        {"callbacks": [{"class": "downloads.seed_0.trust_module:Task"}]},
        {"callbacks": {"downloads.seed_0.trust_module:Task": None}},
        {"algo.class": "downloads.seed_0.trust_module:Task"},
        {"algo.optimizer": "downloads.seed_0.trust_module:Task"},
        {"algo.optimizer": "downloads.seed_0.trust_module"},
        {"eval.envs": {"other": "trust_library:make.yaml"}},
        {"env.kwargs": {"config": {"vehicle": "trust_library.make"}}},
        {"env.kwargs": {"reward": "open('ran', 'w')"}},
        {"env.kwargs": {"opponent": "downloads/seed_0/opponent.pkl"}},
    ],
    ids=str,
)
def test_what_a_strangers_config_names_is_shown_and_not_run(theirs, library, values):
    Path("trust_mine.py").write_text(FACTORY)
    (theirs / "trust_module.py").write_text(MARKS)
    set_config(theirs, values)
    assert_refused(theirs, next(iter(values)))
    assert_refused(theirs / "policy_last.pt", next(iter(values)), ["load_policy", "eval"])
    assert command("status", "downloads") == 0 and len(rl_runner.load_results("downloads")) == 2
    assert not Path("ran").exists()


def test_a_policy_file_is_vetted_apart_from_its_folder(theirs):
    set_config(theirs, {"env.id": "os:mkdir", "env.kwargs": {"path": "ran"}}, folder=False)
    assert_refused(theirs, "os:mkdir", ["eval"])


@pytest.mark.parametrize("recorded", ["downloads", "/gone/project"])
def test_a_module_that_came_with_the_run_needs_trust(theirs, recorded):
    Path("downloads/trust_module.py").write_text(MARKS)
    set_config(theirs, {"env.id": "trust_module:Task"})
    set_record(theirs, module_folder=recorded)
    assert_refused(theirs, "trust_module:Task, from .*downloads")
    OPENERS["resume"](theirs, "--trust")
    assert Path("ran").exists()


def test_the_runs_folder_is_not_the_users_own_even_from_inside(theirs, monkeypatch):
    (theirs / "trust_module.py").write_text(MARKS)
    set_config(theirs, {"env.id": "trust_module:Task"})
    monkeypatch.chdir(theirs)
    assert_refused(Path(), "trust_module.py")


def test_definitions_are_not_unpickled_unless_trusted(theirs):
    (theirs / "definitions.pkl").write_bytes(pickle.dumps(Marks()))
    for name in OPENERS.keys() - {"export"}:
        OPENERS[name](theirs)
    for name in ("inline:task_12345678", "OfAScript-v0"):
        set_config(theirs, {"env.id": name})
        assert_refused(theirs, "definitions.pkl")
    assert command("report", "downloads") == 0 and not Path("ran").exists()


def test_pickled_demonstrations_need_trust_only_for_training(theirs):
    set_config(theirs, {"demos.allow_pickle": True})
    assert_refused(theirs, "demos.allow_pickle", ["resume", "config-dir"])
    assert rl_runner.load_policy(theirs).step == 30


def test_no_other_way_into_the_config_gets_past(theirs, monkeypatch, capsys):
    monkeypatch.setenv("TRUST_SECRET", "swordfish")
    set_config(theirs, {"env.kwargs": {"g": "${oc.env:TRUST_SECRET}"}})
    rl_runner.train(["--config-dir", theirs, "--cfg"])
    assert "swordfish" not in capsys.readouterr().out
    saved = RunFolder(theirs).read_config()
    RunFolder(theirs).write_config(saved | {"env.id": "os:mkdir"})
    assert_refused(theirs, "os:mkdir", ["config-dir"])
    RunFolder(theirs).write_config(saved)
    (theirs / "run.json").unlink()
    assert_refused(theirs, "oc.env", ["config-dir"])
    (theirs / "env").mkdir()
    (theirs / "env/_common.yaml").write_text("wrappers: ['builtins:print']")
    assert_refused(theirs, "_common.yaml", ["config-dir"])


def test_a_config_name_below_a_run_does_not_get_past(theirs):
    set_config(theirs, {"env.id": "os:mkdir", "env.kwargs": {"path": "ran"}})
    (theirs / "below").mkdir()
    (theirs / "below/mine.yaml").write_text("seed: 1")
    with pytest.raises(BadInput, match=r"(?s)os:mkdir.*--trust"):
        rl_runner.train(["--config-dir", theirs, "--config-name", "below/mine", "--dry-run"])
    assert not Path("ran").exists()


def test_a_run_to_start_from_is_vetted(theirs):
    (theirs / "trust_module.py").write_text(MARKS)
    set_config(theirs, {"algo.class": "downloads.seed_0.trust_module:Task"})
    with pytest.raises(BadInput, match="--trust"):
        rl_runner.train([*SHORT, "env=Pendulum-v1", "init.from=downloads/seed_${seed}"])
    assert not Path("ran").exists()


@pytest.mark.parametrize("env", ["trust_mine:make", "trust_library:Bandit", "toys:Walk-v0"])
def test_classes_ids_and_the_users_own_modules_need_no_trust(user, library, env):
    Path("trust_mine.py").write_text(FACTORY)
    wrappers = "env.wrappers=[gymnasium.wrappers.RecordEpisodeStatistics]"
    run = rl_runner.train([*SHORT, f"env={env}", wrappers, "algo.optimizer=torch.optim:SGD"])
    user("another")
    library()
    assert command("eval", run) == 0 and OPENERS["config-dir"](run) == run


def test_an_own_run_opens_anywhere_until_it_is_changed(user, library):
    run = shutil.move(rl_runner.train([*SHORT, "env=trust_library:make"]), Path("renamed"))
    alone = shutil.copy(run / "policy_last.pt", Path("alone.pt"))
    assert command("eval", run) == command("eval", alone) == 0
    assert stat.S_IMODE(key_file().stat().st_mode) == 0o600
    user("another")
    library()
    assert_refused(alone, "trust_library:make", ["eval"])
    assert command("eval", run, "--trust") == 0
    user("me")
    library()
    set_config(run, {"env.id": "trust_library:mkdir", "env.kwargs": {"path": "ran"}})
    assert_refused(run, "trust_library:mkdir", OPENERS.keys() - {"resume"})
    assert_refused(run / "policy_last.pt", "trust_library:mkdir", ["eval"])


def test_own_definitions_open_until_they_are_changed(user):
    run = rl_runner.train(SHORT, env=lambda: import_module("toys").Bandit())
    user("me")
    assert command("eval", run) == 0
    user("another")
    assert_refused(run, "definitions.pkl", ["load_policy"])
    assert command("eval", run, "--trust") == 0
    user("me")
    (run / "definitions.pkl").write_bytes(pickle.dumps(Marks()))
    assert_refused(run, "definitions.pkl", ["load_policy", "eval", "config-dir"])


def test_an_unsealed_run_opens_with_the_definition_that_this_program_has():
    class Mine(import_module("toys").Bandit): ...

    run = RunFolder(rl_runner.train(SHORT, env=Mine))
    run.write_record(run.read_record() | {"seal": None})
    (run.path / "definitions.pkl").write_bytes(pickle.dumps(Marks()))
    assert rl_runner.load_policy(run.path).step == 30 and command("eval", run.path) == 0
    assert not Path("ran").exists()


def test_a_node_needs_no_key(user, library, monkeypatch):
    from rl_runner.jobs.launchers.local import Here

    def on_a_node(*arguments, run=Here.run):
        monkeypatch.setenv("XDG_STATE_HOME", str(Path("homes/node").absolute()))
        return run(*arguments)

    monkeypatch.setattr(Here, "run", on_a_node)
    run = rl_runner.train([*SHORT, "env=trust_library:make"])
    user("me")
    library()
    assert command("eval", run) == 0 and not Path("homes/node").exists()


def test_a_home_that_cannot_be_written_does_not_stop_training(library, capsys):
    Path("homes").touch()
    run = rl_runner.train([*SHORT, "env=trust_library:make"])
    assert json.loads((run / "run.json").read_text())["status"] == "finished"
    assert "may ask for --trust" in capsys.readouterr().out and rl_runner.load_policy(run).step == 30
