"""The CPU time that a small setting takes to reach a score, against that of a million steps of Stable-Baselines3's TD3.

    python benchmarks/time_to_score.py [FOLDER]

The steps to the score come from the runs in FOLDER (`python benchmarks/learning.py time-to-score` makes them). The cost
of a step is measured here, in turns on one core. Neither side pays for evaluation. Needs the `benchmark` extra.
"""

from __future__ import annotations

import math
import os
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

import contenders

import rl_runner

SCORES = {"HalfCheetah-v4": 9583, "Hopper-v4": 3000, "Humanoid-v4": 5035}
_TURNS, _THEIR_STEPS, _THEIR_TURN = 5, 1_000_000, 200
_EPISODE = 1000  # our turn has as many steps of each lane, so that it holds an assessment and its burst of updates


def steps_to_score(folder: Path, env: str) -> dict[str, list[float]]:
    """For each seed of each algorithm; infinite for one that never got there."""
    steps, results = {}, rl_runner.load_results(folder / env)
    for name, frame in results.groupby(results.path.map(lambda path: Path(path).parent.name.split("-")[0])):
        reached = frame[frame.return_mean >= SCORES[env]].groupby("seed").step.min()
        steps[str(name)] = [float(reached.get(seed, math.inf)) for seed in sorted(set(frame.seed))]
    return steps


def costs_of_a_step(algos: list[str], env: str) -> list[float]:
    """Each as a share of theirs, over all turns."""
    turns = [(contenders.sb3(contenders.Case("td3", env), 1, []), contenders.WARMUP, _THEIR_TURN)]
    for algo in algos:
        loop = contenders.rlrun_loop([f"algo={algo}", f"env={env}"])
        warmup, lanes = loop.config["algo"]["warmup_steps"], loop.config["env"]["count"]
        turns.append((partial(contenders.advance_loop, loop), warmup, lanes * _EPISODE))

    def seconds(advance: contenders.Advance, steps: int) -> float:
        began = time.process_time()
        advance(steps)
        return (time.process_time() - began) / steps

    for advance, warmup, steps in turns:
        advance(warmup + 2 * steps)
    rounds = [[seconds(advance, steps) for advance, _, steps in turns] for _ in range(_TURNS)]
    theirs, *ours = map(sum, zip(*rounds, strict=True))
    return [cost / theirs for cost in ours]


def share(steps: float, cost: float) -> str:
    return f"1/{_THEIR_STEPS / (steps * cost):.0f}" if math.isfinite(steps) else "not reached"


def main() -> None:
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[1] / "results" / "time-to-score"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    print("| Task, score | `algo=` | Thousands of steps, from seed 0 | Cost of a step | Median seed | Slowest |")
    print("|---" * 6 + "|")
    for env, score in SCORES.items():
        by_algo = steps_to_score(folder, env)
        for (algo, steps), cost in zip(by_algo.items(), costs_of_a_step(list(by_algo), env), strict=True):
            shown = "; ".join(f"{step / 1000:.0f}" if math.isfinite(step) else "not reached" for step in steps)
            shares = f"{share(median(steps), cost)} | {share(max(steps), cost)}"
            print(f"| {env}, {score:,} | `{algo}` | {shown} | {cost:.3f} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
