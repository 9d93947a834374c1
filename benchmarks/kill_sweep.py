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

_SWEEP = "-m algo=td3,sac buffer=prioritized env=Hopper-v4 algo.hidden=[32,32] algo.batch_size=32 algo.warmup_steps=100"
_SWEEP += " eval.every=100 eval.episodes=1 log.every=50 buffer.capacity=500 checkpoint.every_seconds=0.05 device=cpu"
_LONGEST_LIFE = 0.4  # seconds of training before a kill


def command(out: Path, steps: int) -> list[str]:
    return [sys.executable, "-m", "rl_runner", *_SWEEP.split(), f"total_steps={steps}", f"out={out}"]


def newest_checkpoints(out: Path) -> set[Path]:
    return set(out.glob("*/*/seed_*/checkpoint/*.json"))


def kill_once(out: Path, steps: int, rng: random.Random) -> bool:
    """False if the sweep had ended. Most kills wait for training to be under way; the rest hit the start-up."""
    before, anytime = newest_checkpoints(out), rng.random() < 0.2
    process = subprocess.Popen(command(out, steps), stdout=subprocess.DEVNULL, start_new_session=True)
    while not anytime and process.poll() is None and newest_checkpoints(out) <= before:
        time.sleep(0.01)
    time.sleep(rng.uniform(0, 3 if anytime else _LONGEST_LIFE))
    if process.poll() is not None:
        return False
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    return True


def numbers(out: Path) -> dict[Path, object]:
    """Each run's evaluations without their wall times, its training log and its last weights."""
    found: dict[Path, object] = {}
    for run in out.glob("*/*/seed_*"):
        evaluations = [line.rpartition(",")[0] for line in (run / "eval.csv").read_text().splitlines()]
        weights = torch.nn.utils.parameters_to_vector(rl_runner.load_policy(run).module.parameters()).tolist()
        found[run.relative_to(out)] = evaluations, (run / "train.csv").read_text(), weights
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, steps, kills = random.Random(options.seed), 400, 0
    with tempfile.TemporaryDirectory() as folder:
        killed, undisturbed = Path(folder, "killed"), Path(folder, "undisturbed")
        while kills < options.kills:
            if kill_once(killed, steps, rng):
                kills += 1
            else:
                steps *= 2  # however fast the machine, there is always something left to kill
        for out in (killed, undisturbed):
            subprocess.run(command(out, steps), stdout=subprocess.DEVNULL, check=True)
        expected = numbers(undisturbed)
        same = len(expected) == 2 and numbers(killed) == expected
    print(f"After {kills} kills in {steps:,} steps, the results are {'identical' if same else 'DIFFERENT'}.")
    return 0 if same else 1


if __name__ == "__main__":
    sys.exit(main())
