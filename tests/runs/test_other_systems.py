"""Windows, and file systems without locks, as far as this machine can imitate them."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
from parts import WALK, fingerprint, walk_demonstrations
from support import PROCESS_ENV, rlrun

import rl_runner
from rl_runner.cli import main
from rl_runner.ground import files
from rl_runner.runs.results import Results


@pytest.fixture
def held(monkeypatch):
    """Windows' rules for open files. The dict says how many more attempts a file that another program has refuses."""
    held, opening = {}, Path.open

    def refuse_if(is_refused, path):
        if is_refused:
            raise PermissionError(errno.EACCES, "Access is denied", str(path))

    def in_use_elsewhere(path):
        held[path.name] = held.get(path.name, 0) - path.exists()
        return path.exists() and held[path.name] >= 0

    def move(source, target, replaces):
        ours = [Path(file.path) for file in psutil.Process().open_files()]
        moved = [Path(path).resolve() for path in (source, target)]
        refuse_if(any(file.is_relative_to(path) for file in ours for path in moved), source)
        refuse_if(in_use_elsewhere(target), target)
        if target.exists() and not replaces:
            raise FileExistsError(errno.EEXIST, "Cannot create a file when that file already exists")
        os.replace(source, target)  # noqa: PTH105

    def open_file(path, mode="r", *args, **kwargs):
        refuse_if("a" in mode and in_use_elsewhere(path), path)
        return opening(path, mode, *args, **kwargs)

    monkeypatch.setattr(Path, "rename", lambda source, target: move(source, target, replaces=False))
    monkeypatch.setattr(Path, "replace", lambda source, target: move(source, target, replaces=True))
    monkeypatch.setattr(Path, "open", open_file)
    monkeypatch.setattr(files, "PATIENCE_SECONDS", 0.5)
    return held


def test_a_run_starts_in_an_empty_folder_and_is_set_aside(here, held):
    rl_runner.train([*WALK, "--dry-run"]).mkdir(parents=True)
    run = rl_runner.train(WALK)
    assert rl_runner.train([*WALK, "resume=false"]) == run
    assert (run.with_name("seed_0.replaced-1") / "eval.csv").exists()


def test_passing_readers_cost_a_run_nothing(here, held):
    undisturbed = rl_runner.train([*WALK, "out=alone"])
    names = ("eval.csv", "0.txt", "run.json", "config.yaml", "policy_last.pt")
    held |= dict.fromkeys(names, 3)
    assert fingerprint(rl_runner.train(WALK)) == fingerprint(undisturbed)
    assert all(held[name] < 0 for name in names)


def test_training_outlasts_a_spreadsheet_and_loses_no_row(here, held, monkeypatch):
    args = [*WALK, "log.every=10"]
    undisturbed, start = rl_runner.train([*args, "out=alone"]), Results.open
    with monkeypatch.context() as patch:
        opened = {"eval.csv": 10**9, "train.csv": 10**9}
        patch.setattr(Results, "open", lambda *given: (start(*given), held.update(opened)))
        with pytest.raises(rl_runner.RunFailed, match=r"At step 100: .* Close any program .* repeat the command"):
            rl_runner.train(args)
    held.clear()
    run = rl_runner.train(args)
    assert "Resuming from step 100" in (run / "log.txt").read_text()
    assert fingerprint(run) == fingerprint(undisturbed)
    assert (run / "train.csv").read_text() == (undisturbed / "train.csv").read_text()


@pytest.mark.parametrize("error", [BrokenPipeError(), OSError(errno.EINVAL, "Invalid argument")])
def test_a_closed_pipe_needs_no_sigpipe(monkeypatch, error):
    def write(args):
        raise error

    with Path(os.devnull).open("w") as nowhere, monkeypatch.context() as patch:
        patch.delattr(signal, "SIGPIPE")
        for name, value in {
            "sys.platform": "win32",
            "sys.stdout": nowhere,
            f"{main.__name__}._dispatch": write,
        }.items():
            patch.setattr(name, value)
        assert main.main() == 141


def test_a_sweep_needs_no_posix_signal_no_utf8_and_no_open_standard_input(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, signal, stat, sys\n"
        "del signal.SIGHUP, signal.SIGPIPE, signal.SIGUSR2, signal.pthread_sigmask, os.sched_getaffinity\n"
        "if 'rl_runner.jobs.worker' in sys.orig_argv:\n"
        "    print('can block:', not stat.S_ISREG(os.fstat(0).st_mode))\n"
    )
    variables = {"PYTHONPATH": f"{tmp_path}{os.pathsep}{PROCESS_ENV['PYTHONPATH']}", "PYTHONIOENCODING": "cp1252"}
    printed = rlrun("-m", *WALK, "name=\N{GREEK SMALL LETTER TAU}", cwd=tmp_path, env=variables)
    assert "/?/seed_0] can block: False" in printed and "/?/seed_0] finished" in printed


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs LD_PRELOAD and a C compiler")
def test_where_flock_is_refused_a_run_trains_from_an_hdf5_file(here):
    code = "#include <errno.h>\nint flock(int file, int how) { errno = ENOLCK; return -1; }"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", "refuse.so"], input=code, text=True, check=True)
    with h5py.File("demos.hdf5", "w") as file:
        file.update(np.load(walk_demonstrations(here, discrete=False)))
    printed = rlrun(*WALK, "demos.path=demos.hdf5", cwd=here, env={"LD_PRELOAD": str(here / "refuse.so")})
    assert "step 100/100" in printed
