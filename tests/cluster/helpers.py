import json
import subprocess
from contextlib import contextmanager, suppress

import psutil
from support import PROCESS_ENV, RLRUN

TINY = ["algo.hidden=[8]", "algo.batch_size=8", "algo.warmup_steps=40", "total_steps=200", "eval.episodes=1"]
FATED = ["env=fated:Fated", *TINY, "name=${env.kwargs.fate}"]


def run_folder(project, name, seed=0):
    (folder,) = project.glob(f"outputs/*/{name}/seed_{seed}")
    return folder


def record(folder):
    return json.loads((folder / "run.json").read_text())


def evaluations(folder):
    """Without the wall time."""
    return [line.rpartition(",")[0] for line in (folder / "eval.csv").read_text().splitlines()]


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


@contextmanager
def started(*args, cwd, env=None, prefix=()):
    """`rlrun` in a process group of its own, as a terminal would start it."""
    process = subprocess.Popen(
        [*prefix, *RLRUN, *args],
        cwd=cwd,
        env={**PROCESS_ENV, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        if process.poll() is None:
            kill_tree(process.pid)
        process.wait()


def kill_tree(pid):
    root = psutil.Process(pid)
    for process in [*root.children(recursive=True), root]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
