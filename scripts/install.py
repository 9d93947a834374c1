"""Installs this checkout into .venv, at the tested versions. Usage: install.py [EXTRA,...]"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

# Those for which every package in constraints.txt has a wheel. Without one, pip fails late, inside a compiler.
PYTHONS = ["3.14", "3.13", "3.12", "3.11"]
FOR_DM_CONTROL = ["3.12", "3.11"]
DESCRIBE = """
import platform, sys, sysconfig
unusual = sys.implementation.name != "cpython" or sys.maxsize < 2**32 or sysconfig.get_config_var("Py_GIL_DISABLED")
without_torch = (sys.platform, platform.machine()) == ("darwin", "x86_64")
print("%d.%d" % sys.version_info[:2] + "*" * bool(unusual or without_torch))
"""
CHECKOUT = Path(__file__).resolve().parents[1]
VENV = CHECKOUT / ".venv"
VENV_PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def version(command):
    try:
        return subprocess.run([*command, "-c", DESCRIBE], capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""


def choose_python(allowed):
    if VENV_PYTHON.exists():
        candidates, fix = [[str(VENV_PYTHON)]], "Remove .venv, which has another, and try again."
    else:
        others = [["py", f"-{number}"] if os.name == "nt" else [f"python{number}"] for number in allowed]
        candidates = [[os.environ["PYTHON"]]] if os.environ.get("PYTHON") else [[sys.executable], *others]
        fix = "Install one, or name it in the variable PYTHON."
    for command in candidates:
        if version(command) in allowed:
            return command
    kind = "a Python for Apple silicon" if sys.platform == "darwin" else "a standard 64-bit Python"
    print(f"The tested packages need {kind}, {allowed[-1]} to {allowed[0]}. {fix}", file=sys.stderr)
    sys.exit(2)


def main(extras=""):
    sources = sorted((CHECKOUT / "rl_runner/speed/kernels").glob("*.[ch]"))
    sources += [CHECKOUT / name for name in ("pyproject.toml", "constraints.txt", "hatch_build.py")]
    inputs = hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()
    stamp = VENV / f"installed-{extras}"
    if stamp.exists() and stamp.read_text() == inputs:
        return
    python = choose_python(FOR_DM_CONTROL if "dm_control" in extras.replace("-", "_").split(",") else PYTHONS)
    print("Installing into .venv ...", file=sys.stderr)
    if not any(VENV_PYTHON.parent.glob("pip*")):
        base = python if python != [str(VENV_PYTHON)] else [str(VENV_PYTHON.resolve())]
        subprocess.run([*base, "-m", "venv", str(VENV)], check=True)
    pip = [str(VENV_PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "-c", "constraints.txt", "-e", f".[{extras}]" if extras else "."], cwd=CHECKOUT, check=True)
    stamp.write_text(inputs)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:2])
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
