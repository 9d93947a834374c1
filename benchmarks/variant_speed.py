"""What a change costs: its speed over the speed without it. The two take short turns in one process.

python benchmarks/variant_speed.py [NAME ...] [KEY=VALUE ...]
"""

from __future__ import annotations

import sys
import time
from statistics import median
from typing import Any

from contenders import CASES, Case, advance_loop, rlrun_loop, rlrun_overrides
from torch import Tensor

from rl_runner import TD3

_TURNS = 11
_SUBCLASS = "algo.class=variant_speed:MeanTD3"
_NARROW, _WIDE = Case("td3", "Hopper-v4", 32, steps=200), Case("td3", "Hopper-v4", steps=40)
CHANGES = {
    "subclass-32": (_NARROW, [_SUBCLASS]),
    "subclass-256": (_WIDE, [_SUBCLASS]),
    "unrecorded-32": (_NARROW, ["device.graphs=false"]),
    "unrecorded-256": (_WIDE, ["device.graphs=false"]),
    "layer_norm": (Case("sac", "Hopper-v4", steps=30), ["algo.layer_norm=true"]),
    "noisy": (CASES["dqn"], ["algo.noisy=true"]),
    "bfloat16-td3": (_WIDE, ["device.precision=bfloat16"]),
    "bfloat16-flashsac": (Case("flashsac", "Hopper-v4", batch=512, steps=2), ["device.precision=bfloat16"]),
}


class MeanTD3(TD3):
    def target_value(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.critics_target(obs, action).mean(1, keepdim=True)


def seconds(loop: Any, steps: int) -> float:
    began = time.process_time()
    advance_loop(loop, steps)
    return time.process_time() - began


if __name__ == "__main__":
    extra = [argument for argument in sys.argv[1:] if "=" in argument]
    for name in [argument for argument in sys.argv[1:] if argument not in extra] or CHANGES:
        case, change = CHANGES[name]
        loops = [rlrun_loop([*rlrun_overrides(case), *extra, *own]) for own in ([], change)]
        for loop in loops:
            advance_loop(loop, case.untimed_steps)
        turns = [[seconds(loop, case.steps) for loop in loops] for _ in range(_TURNS)]
        rate = case.steps / median(without for without, _ in turns)
        print(f"{name}: {median(a / b for a, b in turns):.2f} of {rate:,.1f} steps a second", flush=True)
