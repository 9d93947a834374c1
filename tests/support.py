"""Helpers shared by the tests."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[1]
RLRUN = [sys.executable, "-m", "rl_runner"]
# Lets other processes import the toy environments of the tests.
PROCESS_ENV = {**os.environ, "PYTHONPATH": str(REPO / "tests")}


def rlrun(*args, cwd, status=0, env=None):
    """Run the command line as a real process, check its exit status and return all that it printed."""
    done = subprocess.run(
        [*RLRUN, *map(str, args)],
        cwd=cwd,
        env={**PROCESS_ENV, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    assert done.returncode == status, done.stdout
    if status == 2:
        assert "Traceback" not in done.stdout
    return done.stdout


def real_data(name):
    """A file of outside data, which is kept beside the checkout and not in it."""
    path = REPO.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the outside data file {name} is absent")
    return path


def wait_for(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
