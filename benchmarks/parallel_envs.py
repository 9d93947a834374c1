"""Steps a second of an environment that sleeps 10 ms a step: one copy, and eight in a process each.

python benchmarks/parallel_envs.py
"""

from __future__ import annotations

import time
from statistics import median
from typing import Any

import gymnasium


def sleepy() -> gymnasium.Env:
    def slowly(observation: Any) -> Any:
        time.sleep(0.01)
        return observation

    return gymnasium.wrappers.TransformObservation(gymnasium.make("Pendulum-v1"), slowly, None)


def main() -> None:
    import contenders  # here, so that the copies' processes need not

    settings = [
        "algo=td3",
        "env=parallel_envs:sleepy",
        "algo.warmup_steps=0",
        "algo.learning_starts=1e9",
        "eval.episodes=0",
    ]
    each_apart = ["env.count=8", "env.parallel=true", "eval.on=process"]
    loops = [contenders.rlrun_loop(settings + more) for more in ([], each_apart)]

    def rate(loop: Any) -> float:
        steps, began = 50 * loop.config["env"]["count"], time.perf_counter()
        contenders.advance_loop(loop, steps)
        return steps / (time.perf_counter() - began)

    one, eight = map(median, zip(*([rate(loop) for loop in loops] for _ in range(5)), strict=True))
    print(f"One copy: {one:.0f} steps a second. Eight: {eight:.0f}, which is {eight / one:.1f} times as many.")
    for loop in loops:
        loop.agent.close()


if __name__ == "__main__":
    main()
