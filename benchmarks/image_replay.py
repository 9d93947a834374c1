"""Memory and checkpoint time of replay on Pong. The frames are a real game's, added over and over.

python benchmarks/image_replay.py [STEPS]    # a million by default, which needs 8 GB of memory and of disk
"""

from __future__ import annotations

import itertools
import sys
import time

import contenders
import psutil

_STEPS_BETWEEN_SAVES = 50_000  # about what the default two minutes hold


def main() -> None:
    steps = int(float(sys.argv[1])) if sys.argv[1:] else 1_000_000
    settings = ["algo=dqn", "env=ALE/Pong-v5", "eval.episodes=0", "algo.warmup_steps=700", f"buffer.capacity={steps}"]
    loop, game = contenders.rlrun_loop(settings), []
    buffer, add = loop.agent.buffer, loop.agent.buffer.add
    buffer.add = lambda *step: (game.append(step), add(*step))
    while not loop.agent.step():
        pass
    buffer.add = add
    contenders.advance_loop(loop, 400)
    began = time.perf_counter()
    contenders.advance_loop(loop, 400)
    seconds_a_step, before, saving, peak = (
        (time.perf_counter() - began) / 400,
        psutil.Process().memory_info().rss,
        0.0,
        0,
    )
    for count, step in zip(range(1, steps + 1), itertools.cycle(game)):
        add(*step)
        if count % _STEPS_BETWEEN_SAVES == 0 or count == steps:
            began = time.perf_counter()
            loop.save()
            saving, peak = saving + time.perf_counter() - began, max(peak, psutil.Process().memory_info().rss)
    print(f"{steps:,} steps add {(peak - before) / 1e9:.2f} GB to a process of {before / 1e9:.2f} GB.")
    print(f"Checkpoints take {saving:.0f} s: {saving / steps / seconds_a_step:.2%} of DQN's time for those steps.")


if __name__ == "__main__":
    main()
