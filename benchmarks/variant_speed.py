"""The speed of a TD3 subclass that changes one line, against TD3's. They take short turns in one process.

python benchmarks/variant_speed.py [KEY=VALUE ...]
"""

from __future__ import annotations

import sys
import timeit
from functools import partial
from statistics import median

from contenders import WARMUP, Case, advance_loop, rlrun_loop, rlrun_overrides
from torch import Tensor

from rl_runner import TD3

_TURNS = 15


class MeanTD3(TD3):
    def target_value(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.critics_target(obs, action).mean(1, keepdim=True)


if __name__ == "__main__":
    for width, steps in ((32, 200), (256, 40)):
        overrides = [*rlrun_overrides(Case("td3", "Hopper-v4", width)), *sys.argv[1:]]
        variant = [*overrides, "algo.class=variant_speed:MeanTD3"]
        loops = [rlrun_loop(one) for one in (overrides, variant, [*variant, "device.graphs=false"])]
        for loop in loops:
            advance_loop(loop, WARMUP + steps)
        turns = [[timeit.timeit(partial(advance_loop, loop, steps), number=1) for loop in loops] for _ in range(_TURNS)]
        recorded, plain = (median(turn[0] / turn[index] for turn in turns) for index in (1, 2))
        print(f"Width {width}: {recorded:.2f} of TD3's speed; {plain:.2f} with device.graphs=false", flush=True)
