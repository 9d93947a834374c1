"""Recurrent PPO against sb3-contrib's, and recurrent SAC's update beside the floor of its products.

    python benchmarks/memory_speed.py

The contenders take turns of one rollout or more on one core. A ratio is the median over the turns, of CPU time.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from statistics import median

import contenders
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from torch.utils.flop_counter import FlopCounterMode

from rl_runner.envs.wrappers import Hide

_TURNS = 5
_CASES = {"the zoo's, 8 lanes": (8, 256, 20), "64 lanes": (64, 512, 4)}  # lanes, rows of a minibatch, epochs
_PPO = "algo=ppo tuned=none env=CartPole-v1 env.wrappers=[{class:Hide,entries:[1,3]}] algo.lr_horizon=null"
_PPO += " network=lstm network.window=32 network.previous_action=false algo.hidden=[64] algo.activation=relu"
_SAC = "algo=sac tuned=none env=Pendulum-v1 network=gru algo.warmup_steps=300"


def seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def against_sb3(lanes: int, batch: int, epochs: int) -> str:
    steps = 32 * lanes
    sizes = f"env.count={lanes} algo.rollout_steps={steps} algo.batch_size={batch} algo.epochs={epochs}"
    ours = contenders.rlrun_loop(f"{_PPO} {sizes} algo.value_clip=null eval.episodes=0".split())
    envs = VecNormalize(make_vec_env("CartPole-v1", lanes, seed=0, wrapper_class=lambda env: Hide(env, [1, 3])))
    nets = {"lstm_hidden_size": 64, "net_arch": [64], "activation_fn": torch.nn.ReLU}
    theirs = RecurrentPPO("MlpLstmPolicy", envs, 1e-3, 32, batch, epochs, policy_kwargs=nets, seed=0, device="cpu")
    works = lambda: contenders.advance_loop(ours, steps), lambda: theirs.learn(steps, reset_num_timesteps=False)
    turns = [[seconds(work) for work in works] for _ in range(2 + _TURNS)][2:]
    rates = " | ".join(f"{steps / median(column):,.0f}" for column in zip(*turns, strict=True))
    return f"{rates} | {median(b / a for a, b in turns):.2f}x"


def beside_the_floor() -> str:
    plain, fast = (contenders.rlrun_loop(f"{_SAC} device.fast={on} eval.episodes=0".split()) for on in (False, True))
    contenders.advance_loop(plain, 302)
    contenders.advance_loop(fast, 320)
    with FlopCounterMode(display=False) as counter:
        contenders.advance_loop(plain, 1)
    square = torch.randn(512, 512)
    product = min(seconds(lambda: [square @ square for _ in range(10)]) for _ in range(_TURNS)) / (20 * 512**3)
    step = median(seconds(lambda: contenders.advance_loop(fast, 20)) for _ in range(_TURNS)) / 20
    return (
        f"SAC with a GRU: {1e3 * step:.1f} ms a step; its products, {1e3 * product * counter.get_total_flops():.1f} ms"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| Case | rlrun, steps a second | sb3-contrib | Ratio |\n|---|---|---|---|")
    for name, case in _CASES.items():
        print(f"| {name} | {against_sb3(*case)} |", flush=True)
    print(beside_the_floor())
