"""Trains Stable-Baselines3's TD3 on Hopper at rlrun's settings, and writes its curve for `rlrun report --baseline`.

Needs the `benchmark` extra.

    python benchmarks/sb3_td3.py SEED [--steps 200000] [--out results/td3-start/sb3]
"""

from __future__ import annotations

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from stable_baselines3 import TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.noise import NormalActionNoise

from rl_runner.config.compose import Composer

_ENV = "Hopper-v4"


def curve(seed: int, steps: int) -> pd.DataFrame:
    config = Composer().compose(["algo=td3", f"env={_ENV}"]).config
    algo, schedule = config["algo"], config["eval"]
    env, eval_env = make_vec_env(_ENV, seed=seed), make_vec_env(_ENV, seed=seed + 100)
    shape = env.action_space.shape
    model = TD3(
        "MlpPolicy",
        env,
        learning_rate=algo["lr"],
        buffer_size=config["buffer"]["capacity"],
        learning_starts=algo["warmup_steps"],
        batch_size=algo["batch_size"],
        tau=algo["tau"],
        gamma=algo["gamma"],
        action_noise=NormalActionNoise(np.zeros(shape), np.full(shape, algo["exploration"]["start"])),
        policy_delay=algo["actor_every"],
        target_policy_noise=algo["target_noise"],
        target_noise_clip=algo["target_noise_clip"],
        policy_kwargs={"net_arch": list(algo["hidden"])},
        seed=seed,
        device="cpu",
    )
    rows = []
    for step in range(0, steps + 1, schedule["every"]):
        model.learn(step - model.num_timesteps, reset_num_timesteps=False)
        score, _ = evaluate_policy(model, eval_env, schedule["episodes"])
        rows.append({"experiment": "td3-sb3", "env": _ENV, "seed": seed, "step": step, "return_mean": score})
        print(f"step {step:,}  return {score:.1f}", flush=True)
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("seed", type=int)
    parser.add_argument("--steps", type=int, default=200_000)
    parser.add_argument("--out", type=Path, default=Path("results/td3-start/sb3"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    options.out.mkdir(parents=True, exist_ok=True)
    curve(options.seed, options.steps).to_csv(options.out / f"seed_{options.seed}.csv", index=False)


if __name__ == "__main__":
    main()
