"""How soon the command answers, and what a second job of a sweep adds. Needs two idle cores.

python benchmarks/command_times.py
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from statistics import median

_RUN = "algo=td3 env=Hopper-v4 algo.warmup_steps=1000 total_steps=3000"


def seconds(arguments: str, status: int = 0) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "rl_runner", *arguments.split()], cwd=folder, capture_output=True)
        assert done.returncode == status, done.stderr
        return time.perf_counter() - began


if __name__ == "__main__":
    for arguments, status in (("--help", 0), ("algo=td4", 2), ("algo.lrr=1", 2), ("env=Hoper-v4", 2), ("algo=dqn", 2)):
        print(f"rlrun {arguments}: {median(seconds(arguments, status) for _ in range(5)):.2f} s", flush=True)
    ratios = [seconds(f"-m {_RUN} seed=0,1") / seconds(_RUN) for _ in range(3)]
    print(f"Two seeds against one: {median(ratios):.2f}x ({', '.join(f'{ratio:.2f}' for ratio in ratios)})")
