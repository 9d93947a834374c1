"""Whole-loop steps a second of rlrun, Stable-Baselines3 and SBX, with the same hyperparameters.

Each library lives in its own process on the same cores. They take short turns, so that drift in the
machine's speed hits all alike, and each figure is the median over the turns, in CPU time on one core and in wall time
otherwise. Needs the `benchmark` extra.

    python benchmarks/speed.py td3 sac ddpg dqn [--threads 2] [--set device=cuda]
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import time
from multiprocessing.connection import Connection
from statistics import median

import contenders

_SETTLE_SECONDS = 0.05  # for the last contender's threads to stop spinning


def serve(name: str, case: contenders.Case, threads: int, extra: list[str], pipe: Connection) -> None:
    advance = getattr(contenders, name)(case, threads, extra)
    advance(case.untimed_steps if name != "floor" else case.steps)
    clock = time.process_time if threads == 1 and "device=cuda" not in extra else time.perf_counter
    pipe.send(None)
    while pipe.recv():
        time.sleep(_SETTLE_SECONDS)
        began = clock()
        advance(case.steps)
        pipe.send((clock() - began) / case.steps)


def measure(case: contenders.Case, names: list[str], options: argparse.Namespace) -> dict[str, list[float]]:
    context, pipes, processes = multiprocessing.get_context("spawn"), {}, []
    for name in names:
        pipes[name], theirs = context.Pipe()
        processes.append(context.Process(target=serve, args=(name, case, options.threads, options.set, theirs)))
        processes[-1].daemon = True
        processes[-1].start()
        theirs.close()
        pipes[name].recv()
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(options.turns):
        for name, pipe in pipes.items():
            pipe.send(True)
            seconds[name].append(pipe.recv())
    for pipe, process in zip(pipes.values(), processes, strict=True):
        pipe.send(False)
        process.join()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=["td3"], help=", ".join(contenders.CASES))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--turns", type=int, default=11)
    parser.add_argument("--against", nargs="*", default=["sb3", "sbx"], choices=["sb3", "sbx"])
    parser.add_argument("--set", nargs="*", default=[], metavar="KEY=VALUE", help="more overrides for rlrun")
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    os.environ["OMP_NUM_THREADS"] = str(options.threads)

    print("| Case | rlrun steps/s | SB3 | SBX | against SB3 | against SBX | share of the floor |\n" + "|---" * 7 + "|")
    for name in options.cases:
        case = contenders.CASES[name]
        names = ["rlrun"] + ([] if case.algo == "td7" else options.against)  # neither has TD7
        seconds = measure(case, names + ([] if "device=cuda" in options.set else ["floor"]), options)  # the CPU's
        rates = [f"{1 / median(seconds[who]):,.1f}" if who in names else "" for who in ("rlrun", "sb3", "sbx")]
        ratio = {
            who: median(t / ours for t, ours in zip(seconds[who], seconds["rlrun"], strict=True)) for who in seconds
        }
        share = f"{ratio['floor']:.0%}" if "floor" in ratio else ""
        cells = [name, *rates, *(f"{ratio[who]:.2f}x" if who in names else "" for who in ("sb3", "sbx")), share]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
