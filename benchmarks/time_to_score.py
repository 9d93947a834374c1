"""The CPU time that td7_small takes to reach a score, against that of a million steps of Stable-Baselines3's TD3.

    python benchmarks/time_to_score.py [FOLDER]

The steps to the score come from the runs in FOLDER (`python benchmarks/learning.py time-to-score` makes them). The cost
of a step is measured here, in turns on one core. Neither side pays for evaluation. Needs the `benchmark` extra.
"""

from __future__ import annotations

import math
import os
import sys
import time
from pathlib import Path
from statistics import median

import contenders

import rl_runner

SCORES = {"HalfCheetah-v4": 9583, "Hopper-v4": 3000}
_TURNS, _THEIR_STEPS = 9, 1_000_000


def steps_to_score(folder: Path, env: str) -> list[float]:
    """For each seed; infinite for one that never got there."""
    frame = rl_runner.load_results(folder / env)
    reached = frame[frame.return_mean >= SCORES[env]].groupby("seed").step.min()
    return [float(reached.get(seed, math.inf)) for seed in sorted(set(frame.seed))]


def cost_of_a_step(env: str) -> float:
    """Ours as a share of theirs."""
    # Without assessments the same updates come one a step, so that a turn holds no burst.
    overrides = ["algo=td7_small", f"env={env}", f"algo.warmup_steps={contenders.WARMUP}"]
    loop = contenders.rlrun_loop([*overrides, "algo.assessment.enabled=false"])
    turns = [
        (lambda steps: contenders.advance_loop(loop, steps), 250),
        (contenders.sb3(contenders.Case("td3", env), 1, []), 80),
    ]

    def seconds(advance: contenders.Advance, steps: int) -> float:
        began = time.process_time()
        advance(steps)
        return (time.process_time() - began) / steps

    for advance, steps in turns:
        advance(contenders.WARMUP + 4 * steps)
    return median(seconds(*turns[0]) / seconds(*turns[1]) for _ in range(_TURNS))


def main() -> None:
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[1] / "results" / "time-to-score"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    print("| Task | Score | Steps, from seed 0 | Cost of a step | CPU time of the median seed |\n" + "|---" * 5 + "|")
    for env, score in SCORES.items():
        steps, cost = steps_to_score(folder, env), cost_of_a_step(env)
        shown = "; ".join(f"{step:,.0f}" if math.isfinite(step) else "not reached" for step in steps)
        share = f"1/{_THEIR_STEPS / (median(steps) * cost):.0f}" if math.isfinite(median(steps)) else "not reached"
        print(f"| {env} | {score:,} | {shown} | {cost:.2f} | {share} |", flush=True)


if __name__ == "__main__":
    main()
