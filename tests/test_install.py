import os
import shutil
import subprocess
import sys

import pytest
from support import REPO

pytestmark = pytest.mark.skipif(os.name == "nt", reason="its stand-ins are shell scripts")

# Tells its version, makes a "venv" by copying itself, and notes what pip is asked.
PYTHON = """#!/bin/sh
case $2 in
    venv) mkdir -p "$3/bin"; cp "$0" "$3/bin/python"; touch "$3/bin/pip" ;;
    pip) echo "$@" >> asked ;;
    *) echo "{version}" ;;
esac
"""


@pytest.fixture
def install(tmp_path):
    (tmp_path / "scripts").mkdir()
    for name in ("scripts/install.py", "pyproject.toml", "constraints.txt", "hatch_build.py"):
        shutil.copy(REPO / name, tmp_path / name)

    def run(version, *extras):
        (python := tmp_path / "python").write_text(PYTHON.format(version=version))
        python.chmod(0o755)
        command = [sys.executable, tmp_path / "scripts/install.py", *extras]
        return subprocess.run(command, env=os.environ | {"PYTHON": str(python)}, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("args", [["3.10"], ["3.15"], ["3.14*"], ["3.13", "onnx,dm_control"]])
def test_a_python_without_wheels_is_refused_before_anything_is_made(install, tmp_path, args):
    done = install(*args)
    assert done.returncode == 2 and "3.11 to 3.1" in done.stderr
    assert not (tmp_path / ".venv").exists()


def test_it_installs_again_only_when_the_pins_change(install, tmp_path):
    for pins in ("old", "old", "new"):
        (tmp_path / "constraints.txt").write_text(pins)
        assert install("3.14", "dev").returncode == 0
    assert (tmp_path / "asked").read_text().count("-c constraints.txt -e .[dev]\n") == 2
