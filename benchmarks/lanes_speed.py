"""Whole-loop speed with many environments, and with one against another version of rlrun.

    python benchmarks/lanes_speed.py [CASE ...] [--earlier PYTHON] [--device cuda]

Each contender has a process, and they take short turns on one core. A ratio is the median over the turns, of CPU time,
or with a GPU of wall time. PYTHON is an interpreter with the other version installed. The other libraries are in the
`benchmark` extra.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

import contenders
import psutil

_TURNS = 9
_PPO = "algo=ppo tuned=none algo.epochs=4 algo.value_clip=null algo.lr_horizon=null algo.normalize_reward=false"
_PPO += " env.normalize_obs=false eval.episodes=0"
_SAC = "algo=sac_paper env=Hopper-v4 env.count=16 algo.updates_per_step=0.0625 algo.warmup_steps=1024"
_PUCKS = "algo=ppo_adaptive env=pucks:Pucks env.kwargs.device=${device.name} env.count=4096 eval.episodes=0"
_SMALL = "algo=td7_small env=HalfCheetah-v4 algo.warmup_steps=1000 algo.assessment.enabled=false"
_QUICK_AS_SMALL = "quick algo.hidden=[96,96] algo.embedding=96 algo.updates_per_step=1"


def _ppo(env: str, lanes: int = 64, length: int = 128) -> str:
    return (
        f"{_PPO} env={env} env.count={lanes} algo.rollout_steps={lanes * length} algo.batch_size={lanes * length // 4}"
    )


def _one(name: str) -> str:
    return " ".join(contenders.rlrun_overrides(contenders.CASES[name]))


CASES = {  # the steps of a turn, rlrun's arguments, and the other contender's
    "ppo-cartpole": (16384, _ppo("CartPole-v1"), "SB3 PPO CartPole-v1"),
    "ppo-cartpole-copies": (16384, _ppo("CartPole-v1") + " env.vector=copies", "SB3 PPO CartPole-v1"),
    "ppo-hopper": (8192, _ppo("Hopper-v4"), "SB3 PPO Hopper-v4"),
    "ppo-one-hopper": (2048, "algo=ppo env=Hopper-v4 algo.lr_horizon=null", "SB3 PPO Hopper-v4 alone"),
    "envpool-sb3": (8192, _ppo("envpool/Hopper-v4"), "SB3 PPO Hopper-v4"),
    "envpool-rsl": (8192, _ppo("envpool/Hopper-v4"), "RSL hopper"),
    "pucks-rsl": (98304, _PUCKS, "RSL pucks"),
    "sac-hopper": (1024, _SAC, "SB3 SAC Hopper-v4"),
    "4096-lanes": (131072, _ppo("CartPole-v1", 4096, 32), _ppo("CartPole-v1", 256, 32)),
    "td3": (200, _one("td3"), "earlier"),
    "sac": (150, _one("sac"), "earlier"),
    "dqn": (3000, _one("dqn"), "earlier"),
    "ppo": (4096, "algo=ppo env=Hopper-v4 algo.lr_horizon=null", "earlier"),
    "td7-small": (300, _SMALL, "earlier"),
    "quick-as-small": (300, _SMALL.replace("td7_small", _QUICK_AS_SMALL), f"earlier {_SMALL}"),
    "ppo-one-cartpole": (8192, "algo=ppo env=CartPole-v1 algo.lr_horizon=null", "earlier"),
}


def _baseline(device: str, algo: str, env: str, alone: str = "") -> contenders.Advance:
    import stable_baselines3
    import torch
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(1)
    lanes, options = 64, dict[str, Any](n_steps=128, n_epochs=4, batch_size=2048, vf_coef=0.25)
    if alone:
        lanes, options = 1, {"vf_coef": 0.25}
    elif algo == "SAC":
        lanes, options = 16, {"learning_starts": 1024, "train_freq": 1, "gradient_steps": 1}
    model = getattr(stable_baselines3, algo)(
        "MlpPolicy", make_vec_env(env, lanes, seed=0), seed=0, device=device, **options
    )
    return lambda steps: model.learn(steps, reset_num_timesteps=False)


def serve(arguments: list[str], device: str) -> None:
    """Takes a turn for each line of input. Answers with the seconds a step took, and the memory that the run added."""
    import torch

    sys.path.append(str(Path(__file__).resolve().parents[1] / "examples" / "robot"))
    before, loop = psutil.Process().memory_info().rss, None
    if arguments[0] == "RSL":
        advance = import_module("rsl_contender").advancer(arguments[1], device)
    elif arguments[0] == "SB3":
        advance = _baseline(device, *arguments[1:])
    else:
        advance = partial(contenders.advance_loop, loop := contenders.rlrun_loop([*arguments, f"device={device}"]))

    def clock() -> float:
        if device == "cpu":
            return time.process_time()
        torch.cuda.synchronize()
        return time.perf_counter()

    for line in sys.stdin:
        began, first = clock(), loop and loop.step
        advance(int(line))
        steps = loop.step - first if loop else int(line)
        print((clock() - began) / steps, psutil.Process().memory_info().rss - before, flush=True)


def measure(name: str, earlier: str | None, device: str) -> None:
    steps, ours, theirs = CASES[name]
    rival, _, own_arguments = theirs.partition(" ")
    other = (earlier, own_arguments or ours) if rival == "earlier" else (sys.executable, theirs)
    commands = [(sys.executable, ours), other]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    server = [__file__, "--device", device, "--serve"]
    workers = [subprocess.Popen([str(python), *server, words], **pipes) for python, words in commands]

    def turn(worker: Any, steps: int) -> list[float]:
        print(steps, file=worker.stdin, flush=True)
        return [float(word) for word in worker.stdout.readline().split()]

    for worker in workers:
        turn(worker, contenders.WARMUP + steps)
    is_slow = (name, device) == ("pucks-rsl", "cpu")
    turns = [[turn(worker, steps) for worker in workers] for _ in range(3 if is_slow else _TURNS)]
    for worker in workers:
        worker.communicate()
    rates = " | ".join(f"{1 / median(one[index][0] for one in turns):,.0f}" for index in (0, 1))
    memory = " and ".join(f"{size / 1e6:.0f}" for _, size in turns[-1])
    print(f"| {name} | {rates} | {median(b[0] / a[0] for a, b in turns):.2f}x | {memory} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--earlier", metavar="PYTHON")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options.serve.split(), options.device)
        sys.exit()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-1:])
    print("| Case | rlrun, steps a second | The other | Ratio | MB added |\n" + "|---" * 5 + "|")
    for case in options.cases or [case for case in CASES if options.earlier or "earlier" not in CASES[case][2]]:
        measure(case, options.earlier, options.device)
