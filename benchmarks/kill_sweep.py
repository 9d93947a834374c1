"""Kills a sweep at random moments, repeats its command each time, and compares the end with an undisturbed sweep.

python benchmarks/kill_sweep.py [--kills 50] [--seed 0]
"""

from __future__ import annotations

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

import rl_runner
from rl_runner.runs.folder import find_runs
from rl_runner.runs.manifest import saved_step

_SWEEP = "-m algo=td3,sac buffer=prioritized env=Hopper-v4 algo.hidden=[32,32] algo.batch_size=32 algo.warmup_steps=100"
_SWEEP += " eval.every=100 eval.episodes=1 log.every=50 buffer.capacity=500 checkpoint.every_seconds=0.05 device=cpu"
_JITTER = 0.1  # seconds; two checkpoints, so that kills hit every part of a save


def command(out: Path, steps: int) -> list[str]:
    return [sys.executable, "-m", "rl_runner", *_SWEEP.split(), f"total_steps={steps}", f"out={out}"]


def furthest_step(out: Path) -> int:
    return max((saved_step(folder) or 0 for folder in (run.checkpoint_folder for run in find_runs(out))), default=0)


def kill_once(out: Path, steps: int, at_step: float, rng: random.Random) -> bool:
    """False if the sweep had ended. Most kills wait for training to pass `at_step`; the rest hit the start-up."""
    at_step, anytime = max(at_step, furthest_step(out)), rng.random() < 0.2
    process = subprocess.Popen(command(out, steps), stdout=subprocess.DEVNULL, start_new_session=True)
    while not anytime and process.poll() is None and furthest_step(out) <= at_step:
        time.sleep(0.01)
    time.sleep(rng.uniform(0, 3 if anytime else _JITTER))
    if process.poll() is not None:
        return False
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    return True


def numbers(out: Path) -> dict[Path, object]:
    """Each run's evaluations without their wall times, its training log and its last weights."""
    found: dict[Path, object] = {}
    for run in (folder.path for folder in find_runs(out)):
        evaluations = [line.rpartition(",")[0] for line in (run / "eval.csv").read_text().splitlines()]
        weights = torch.nn.utils.parameters_to_vector(rl_runner.load_policy(run).module.parameters()).tolist()
        found[run.relative_to(out)] = evaluations, (run / "train.csv").read_text(), weights
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, steps = random.Random(options.seed), 250 + 50 * options.kills
    planned, reached = sorted(rng.uniform(0, 0.9 * steps) for _ in range(options.kills)), []
    with tempfile.TemporaryDirectory() as folder:
        killed, undisturbed = Path(folder, "killed"), Path(folder, "undisturbed")
        while len(reached) < options.kills:
            if kill_once(killed, steps, planned[len(reached)], rng):
                reached.append(furthest_step(killed))
            else:
                steps *= 2  # however fast the machine, there is always something left to kill
        for out in (killed, undisturbed):
            subprocess.run(command(out, steps), stdout=subprocess.DEVNULL, check=True)
        expected = numbers(undisturbed)
        same = len(expected) == 2 and numbers(killed) == expected
    print(f"After {len(reached)} kills in {steps:,} steps, the results are {'identical' if same else 'DIFFERENT'}.")
    print("The kills came at steps", *reached)
    return 0 if same else 1


if __name__ == "__main__":
    sys.exit(main())
