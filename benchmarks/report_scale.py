"""Time `rlrun report` on synthetic sweeps of growing size. The target is 1,000 runs in under 15 s.

python benchmarks/report_scale.py [--runs 250 1000 4000] [--tasks 10] [--seeds 5]
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

from rl_runner.runs.evaluations import EVAL_COLUMNS
from rl_runner.runs.folder import RunFolder

EVALUATIONS = 200


def write_sweep(root: Path, runs: int, tasks: int, seeds: int) -> None:
    """A sweep over the learning rate, with configs about as long as real ones."""
    random = np.random.default_rng(0)
    steps = np.arange(1, EVALUATIONS + 1) * 5000
    for index in range(runs):
        seed, task, experiment = index % seeds, index // seeds % tasks, index // (seeds * tasks)
        folder = RunFolder(root / f"Task{task}-v0" / f"td3-{experiment}" / f"seed_{seed}")
        folder.path.mkdir(parents=True)
        options = {f"option_{number}": number for number in range(60)}
        algo = {"name": "td3", "lr": (experiment + 1) / 10_000, **options}
        config = {"seed": seed, "name": None, "env": {"id": f"Task{task}-v0"}, "algo": algo}
        folder.config_file.write_text(yaml.safe_dump(config))
        folder.record_file.write_text('{"format": 1, "status": "finished", "command": "rlrun"}')
        returns = 3000 * np.tanh(steps / random.uniform(1e5, 1e6)) + random.normal(0, 150, EVALUATIONS)
        rows = [f"{step},{mean},12.5,1000.0,,{step / 130}" for step, mean in zip(steps, returns, strict=True)]
        folder.eval_file.write_text("\n".join([",".join(EVAL_COLUMNS), *rows, ""]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[250, 1000, 4000])
    parser.add_argument("--tasks", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    for runs in args.runs:
        with tempfile.TemporaryDirectory() as folder:
            write_sweep(Path(folder, "outputs"), runs, args.tasks, args.seeds)
            start = time.perf_counter()
            command = [sys.executable, "-m", "rl_runner", "report"]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            print(f"{runs:>6,} runs of {EVALUATIONS} evaluations: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
