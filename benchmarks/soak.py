"""Kills runs of every family at random moments, and compares each one's end with an unbroken run's.

python benchmarks/soak.py [--kills 1000] [--seed 0] [--families NAME ...]

Each attempt is a fork of this process, so that it need not import torch again. Needs the `minatar` extra.
"""

from __future__ import annotations

import argparse
import io
import itertools
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path

import torch
from kill_sweep import furthest_step, numbers

import rl_runner
from rl_runner.cli.main import main as rlrun

_SMALL = "tuned=none algo.hidden=[16,16] algo.batch_size=16 eval.every=100 eval.episodes=1 log.every=50 device=cpu"
_SMALL += " total_steps=1200 checkpoint.every_seconds=0.01 env.max_episode_steps=37"
_REPLAY = "algo.warmup_steps=50 buffer.capacity=300"
FAMILIES = {
    "deterministic": f"algo=td3 env=Hopper-v4 buffer=prioritized buffer.n_step=3 {_REPLAY}",
    "stochastic": f"algo=tqc env=Pendulum-v1 reward=rnd env.normalize_obs=true {_REPLAY}",
    "bursts": f"algo=td7 env=Pendulum-v1 algo.embedding=8 {_REPLAY}",
    "goals": f"algo=dqn env=BitFlip-v0 buffer=her {_REPLAY}",
    "images": f"algo=rainbow env=MinAtar/Breakout-v0 env.channels=last env.frame_stack=2 algo.atoms=5 {_REPLAY}",
    "several": f"algo=sac env=Pendulum-v1 env.count=3 buffer.n_step=2 {_REPLAY}",
    "ppo": "algo=ppo env=CartPole-v1 env.count=2 algo.rollout_steps=128",
    "staggered": "algo=ppo env=Pendulum-v1 env.count=16 env.stagger=37 algo.rollout_steps=128",
    "lanes": "algo=pqn env=CartPole-v1 env.count=8 algo.rollout_steps=128",
    "memory": f"algo=dqn env=CartPole-v1 network=gru network.size=8 network.window=4 env.count=2 {_REPLAY}",
    "recurrent-ppo": "algo=ppo env=Pendulum-v1 network=lstm network.size=8 env.count=4 algo.rollout_steps=128",
    "curriculum": "algo=ppo env=pucks:Pucks env.count=4 algo.rollout_steps=128 env.max_episode_steps=null",
    "offline": f"algo=iql env=Dash-v0 demos.path=dash.npz algo.offline_steps=600 algo.return_span=null {_REPLAY}",
    "imitation": f"algo=dac env=Dash-v0 demos.path=dash.npz algo.actor_starts=10 reward.hidden=[16] {_REPLAY}",
}


def start(arguments: str) -> multiprocessing.process.BaseProcess:
    def quietly() -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.argv[1:] = arguments.split()
        sys.exit(rlrun())

    process = multiprocessing.get_context("fork").Process(target=quietly)
    process.start()
    return process


def kills_until_it_ends(arguments: str, out: Path, rng: random.Random, allowed: int) -> int:
    """Most wait for a new checkpoint and then hit a step, an update or a save. The rest hit the start or the resume."""
    for kills in itertools.count():
        reached, process, anytime = furthest_step(out), start(f"{arguments} out={out}"), rng.random() < 0.2
        while not anytime and process.is_alive() and furthest_step(out) <= reached:
            time.sleep(0.02)
        process.join(None if kills == allowed else rng.uniform(0, 0.5 if anytime else 0.1))
        process.kill()
        process.join()
        if process.exitcode == 0:
            return kills
        if process.exitcode != -9:
            sys.exit(f"rlrun {arguments} failed")
    raise AssertionError


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    options = parser.parse_args()
    torch.set_num_threads(1)  # a fork would wait for ever on threads that it does not have
    sys.path.append(str(Path(__file__).resolve().parents[1] / "examples" / "robot"))
    rng, kills, runs, different = random.Random(options.seed), Counter[str](), 0, []
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        os.chdir(folder)
        rl_runner.train(["env=Dash-v0", "total_steps=0", "name=expert"])
        start("record outputs/Dash-v0/expert --out dash.npz").join()
        while kills.total() < options.kills:
            family, runs = min(options.families, key=kills.__getitem__), runs + 1
            arguments, killed = f"{_SMALL} {FAMILIES[family]} seed={runs}", Path(f"killed-{runs}")
            unbroken = rl_runner.train([*arguments.split(), f"out=unbroken-{runs}"]).parents[2]
            share = min(options.kills - kills.total(), -(-options.kills // len(options.families)))
            kills[family] += kills_until_it_ends(arguments, killed, rng, share)
            different += [arguments] * (numbers(killed) != numbers(unbroken))
            print(f"{family}: {kills.total()} kills so far, {len(different)} runs different", file=sys.stderr)
    print(
        f"{kills.total()} kills in {runs} runs: {dict(kills)}. {len(different)} ended differently.",
        *different,
        sep="\n",
    )
    return bool(different)


if __name__ == "__main__":
    sys.exit(main())
