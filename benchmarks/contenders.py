"""The same training job in rlrun, Stable-Baselines3 and SBX. Each builder returns `advance(steps)`."""

from __future__ import annotations

import atexit
import importlib
import tempfile
import timeit
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WARMUP = 1000
Advance = Callable[[int], object]


@dataclass(frozen=True)
class Case:
    algo: str
    env: str
    width: int = 256
    batch: int = 256
    her: bool = False
    steps: int = 60  # in one timed turn
    critic_width: int = 256  # CrossQ's

    @property
    def untimed_steps(self) -> int:
        """The random ones, and enough more that every library has compiled or recorded its updates."""
        return WARMUP + (self.steps if self.algo == "droq" else max(self.steps, 12))


CASES = {
    "td3": Case("td3", "Hopper-v4"),
    "sac": Case("sac", "Hopper-v4"),
    "ddpg": Case("ddpg", "Hopper-v4"),
    "dqn": Case("dqn", "CartPole-v1", width=64, batch=64, steps=500),
    "td7": Case("td7", "Hopper-v4", steps=30),
    "tqc": Case("tqc", "Hopper-v4", steps=40),
    "droq": Case("droq", "Hopper-v4", steps=3),
    "crossq": Case("crossq", "Hopper-v4", steps=45),
    "crossq-1024": Case("crossq", "Hopper-v4", steps=6, critic_width=1024),
    "sac-her": Case("sac", "FetchReach-v4", her=True, steps=50),
    "td3-humanoid": Case("td3", "Humanoid-v4", steps=50),
    "sac-humanoid": Case("sac", "Humanoid-v4", steps=50),
}


def rlrun_overrides(case: Case) -> list[str]:
    overrides = [f"algo={case.algo}", f"env={case.env}", "tuned=none", "algo.lr=3e-4", f"algo.warmup_steps={WARMUP}"]
    overrides += [f"algo.hidden=[{case.width},{case.width}]", f"algo.batch_size={case.batch}"]
    if case.algo == "crossq":
        overrides += [f"algo.critic_hidden=[{case.critic_width},{case.critic_width}]"]
    if case.algo == "td7":  # the same updates, one a step and not in bursts
        overrides += ["algo.assessment.enabled=false"]
    if case.algo == "dqn":  # as Stable-Baselines3's, which has no double Q and always clips
        overrides += ["algo.double=false", "algo.max_grad_norm=10", "algo.exploration.schedule=constant"]
        overrides += ["algo.exploration.start=0.05"]
    return overrides + (["buffer=her"] if case.her else [])


_UNTIL_EXIT = ExitStack()
atexit.register(_UNTIL_EXIT.close)


def rlrun_loop(overrides: list[str], threads: int = 1) -> Any:
    """The product's own loop, with its logging, set up as a run would; it evaluates at step 0 only."""
    from rl_runner.config.compose import Composer
    from rl_runner.runs.checkpoint import Checkpoints
    from rl_runner.runs.folder import RunFolder
    from rl_runner.runs.results import Results
    from rl_runner.speed.runtime import compute_settings
    from rl_runner.training.agent import Agent
    from rl_runner.training.loop import Loop, StopRequest  # where earlier versions have it too

    config = Composer().compose(["eval.every=1e12", "eval.episodes=1", "device=cpu", *overrides]).config
    _UNTIL_EXIT.enter_context(compute_settings(threads))
    folder = RunFolder(Path(_UNTIL_EXIT.enter_context(tempfile.TemporaryDirectory())) / "seed_0")
    folder.path.mkdir()
    results, checkpoints = Results(folder), Checkpoints(folder.checkpoint_folder)
    results.open()
    return Loop(config, Agent(config), results, checkpoints, StopRequest(), lambda step: results.flush())


def advance_loop(loop: Any, steps: int) -> None:
    loop.config["total_steps"] = loop.step + steps
    loop._train()


def rlrun(case: Case, threads: int, extra: list[str]) -> Advance:
    loop = rlrun_loop([*rlrun_overrides(case), *extra], threads)
    return lambda steps: advance_loop(loop, steps)


def floor(case: Case, threads: int, extra: list[str]) -> Advance:
    """As much arithmetic as the updates' matrix products need, done by the fastest routine at hand on square ones."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from rl_runner import MLP

    loop = rlrun_loop([*rlrun_overrides(case), *extra, "device=cpu", "device.fast=false"], threads)
    advance_loop(loop, WARMUP)
    with FlopCounterMode(display=False) as counter:
        advance_loop(loop, 6)  # whole periods of TD3's and CrossQ's delayed actors
    size, depth = 256, 4
    rounds_per_step = counter.get_total_flops() / 6 / (2 * size**3 * depth)
    torch.set_grad_enabled(False)
    a, b, out = torch.randn(3, size, size)
    net = MLP(size, [size] * (depth - 1), size)
    routines = [
        lambda: [torch.mm(a, b, out=out) for _ in range(depth)],
        lambda: [a.numpy().dot(b.numpy(), out=out.numpy()) for _ in range(depth)],
        lambda: net(a),
    ]
    fastest = min(routines, key=lambda routine: min(timeit.repeat(routine, number=5, repeat=9)))
    return lambda steps: timeit.timeit(fastest, number=round(steps * rounds_per_step))


def _peer(library: str, case: Case, threads: int, device: str) -> Advance:
    import gymnasium
    import numpy as np
    import torch
    from stable_baselines3 import HerReplayBuffer
    from stable_baselines3.common.noise import NormalActionNoise

    warnings.simplefilter("ignore")
    torch.set_num_threads(threads)
    if case.her:
        importlib.import_module("gymnasium_robotics")
    env = gymnasium.make(case.env)
    options: dict[str, Any] = {"learning_rate": 3e-4, "batch_size": case.batch, "learning_starts": WARMUP}
    options |= {"buffer_size": 1_000_000, "train_freq": 1, "gradient_steps": 1, "seed": 0, "device": device}
    options["policy_kwargs"] = {"net_arch": [case.width, case.width]}
    if case.algo in ("td3", "ddpg"):
        shape: Any = env.action_space.shape
        options["action_noise"] = NormalActionNoise(np.zeros(shape), np.full(shape, 0.1))
    if case.algo == "dqn":
        options |= {"target_update_interval": 500, "exploration_initial_eps": 0.05, "exploration_final_eps": 0.05}
    if case.her:
        options["replay_buffer_class"] = HerReplayBuffer
    if case.algo == "crossq":
        options["policy_kwargs"] = {"net_arch": {"pi": [case.width] * 2, "qf": [case.critic_width] * 2}}
    if case.algo == "droq":  # SBX's is a setting of its SAC. SB3 has none, so its SAC stands in, with as many updates
        options["gradient_steps"] = 20
        if library == "sbx":
            options["policy_delay"] = 20
            options["policy_kwargs"] |= {"dropout_rate": 0.01, "layer_norm": True}
    if case.algo in ("tqc", "crossq") and library == "stable_baselines3":
        library = "sb3_contrib"
    name = {"crossq": "CrossQ", "droq": "SAC"}.get(case.algo, case.algo.upper())
    algorithm = getattr(importlib.import_module(library), name)
    model = algorithm("MultiInputPolicy" if case.her else "MlpPolicy", env, **options)
    return lambda steps: model.learn(steps, reset_num_timesteps=False)


def sb3(case: Case, threads: int, extra: list[str]) -> Advance:
    return _peer("stable_baselines3", case, threads, "cuda" if "device=cuda" in extra else "cpu")


def sbx(case: Case, threads: int, extra: list[str]) -> Advance:
    return _peer("sbx", case, threads, "cpu")  # JAX picks its own device, and a thread for each allowed core
