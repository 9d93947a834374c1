"""Whole-loop steps a second on images and with PPO, against Stable-Baselines3 and SBX, with the same hyperparameters.

They take short turns on one core, and each figure is the median over the turns. Needs the `benchmark` extra, and
`minatar` and `atari` for their cases.

    python benchmarks/image_and_ppo_speed.py minatar pong ppo
"""

from __future__ import annotations

import importlib
import os
import sys
import time
import warnings
from statistics import median
from typing import Any

import contenders
import gymnasium
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

_TURNS, _WARMUP = 5, 200


class MinAtarEncoder(BaseFeaturesExtractor):
    def __init__(self, space: Any) -> None:
        super().__init__(space, 1024)
        self.layer = torch.nn.Conv2d(space.shape[2], 16, 3)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.layer(images.permute(0, 3, 1, 2)).relu().flatten(1)


def minatar() -> dict[str, Any]:
    network = {"features_extractor_class": MinAtarEncoder, "net_arch": [128], "optimizer_class": torch.optim.RMSprop}
    network["optimizer_kwargs"] = {"alpha": 0.95, "eps": 0.01, "centered": True}
    env = gymnasium.make("MinAtar/Breakout-v0")
    return {"SB3": DQN("MlpPolicy", env, 2.5e-4, policy_kwargs=network, train_freq=1, **_dqn(1000))}


def pong() -> dict[str, Any]:
    protocol = {"noop_max": 0, "terminal_on_life_loss": False, "action_repeat_probability": 0.25}
    env = VecFrameStack(make_atari_env("PongNoFrameskip-v4", seed=0, wrapper_kwargs=protocol), 4)
    return {"SB3": DQN("CnnPolicy", env, 6.25e-5, train_freq=4, **_dqn(8000))}


def _dqn(target_steps: int) -> dict[str, Any]:
    greedy = {"exploration_initial_eps": 0.1, "exploration_final_eps": 0.1, "target_update_interval": target_steps}
    return {"buffer_size": 10_000, "learning_starts": _WARMUP, "batch_size": 32, "seed": 0, "device": "cpu", **greedy}


def ppo() -> dict[str, Any]:
    def model(library: str) -> Any:
        env = VecNormalize(make_vec_env("Hopper-v4", seed=0))
        return importlib.import_module(library).PPO("MlpPolicy", env, vf_coef=0.25, seed=0, device="cpu")

    return {"SB3": model("stable_baselines3"), "SBX": model("sbx")}


_AS_SB3 = f"algo=dqn algo.warmup_steps={_WARMUP} algo.exploration.schedule=constant algo.exploration.start=0.1"
_AS_SB3 += " algo.max_grad_norm=10 algo.value_loss=huber buffer.capacity=10_000 eval.episodes=0"
CASES = {  # rlrun's arguments, the steps of a turn, and the others
    "minatar": (f"{_AS_SB3} env=MinAtar/Breakout-v0", 300, minatar),
    "pong": (f"{_AS_SB3} env=ALE/Pong-v5", 100, pong),
    "ppo": ("algo=ppo env=Hopper-v4 algo.value_clip=null algo.lr_horizon=null", 2048, ppo),
}


def measure(name: str) -> None:
    arguments, steps, others = CASES[name]
    loop = contenders.rlrun_loop(arguments.split())
    turns = {"rlrun": lambda steps: contenders.advance_loop(loop, steps)}
    for who, model in others().items():
        turns[who] = lambda steps, model=model: model.learn(steps, reset_num_timesteps=False)
    for advance in turns.values():
        advance(max(steps, 2 * _WARMUP))
    seconds: dict[str, list[float]] = {who: [] for who in turns}
    for _ in range(_TURNS):
        for who, advance in turns.items():
            began = time.process_time()
            advance(steps)
            seconds[who].append(time.process_time() - began)
    for who, taken in seconds.items():
        ratio = median(theirs / ours for theirs, ours in zip(taken, seconds["rlrun"], strict=True))
        print(f"| {name} | {who} | {steps / median(taken):,.0f} | {ratio:.2f}x |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    print("| Case | Library | Steps a second | rlrun against it |\n" + "|---" * 4 + "|")
    for case in sys.argv[1:] or CASES:
        measure(case)
