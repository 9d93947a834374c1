"""rsl_rl's PPO on a simulator of lanes_speed.py, at that case's settings."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import torch
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict


class _Simulator:
    """As rsl_rl wants it: observations in named groups, and time limits among the extras."""

    cfg: dict[str, Any] = {}

    def __init__(self, env: Any, lanes: int, actions: int, takes_tensors: bool) -> None:
        self.env, self.num_envs, self.num_actions, self.takes_tensors = env, lanes, actions, takes_tensors
        self.obs, self.device = env.reset()[0], env.device if takes_tensors else "cpu"

    def get_observations(self) -> TensorDict:
        groups = self.obs if self.takes_tensors else {"policy": torch.from_numpy(self.obs).float()}
        return TensorDict(groups, [self.num_envs])

    def step(self, actions: torch.Tensor) -> tuple[Any, ...]:
        actions = actions.clamp(-1, 1)
        self.obs, *outcome, _ = self.env.step(actions if self.takes_tensors else actions.double().numpy())
        reward, terminated, truncated = map(torch.as_tensor, outcome)
        return self.get_observations(), reward.float(), terminated | truncated, {"time_outs": truncated}


def advancer(task: str, device: str) -> Callable[[int], None]:
    torch.set_num_threads(1)
    if task == "pucks":
        from pucks import Pucks

        env, length, critic_sees = _Simulator(Pucks(4096, device=device), 4096, 2, True), 24, ["critic", "policy"]
        network: dict[str, Any] = {"hidden_dims": [512, 256, 128], "activation": "elu", "obs_normalization": True}
        algorithm: dict[str, Any] = {"entropy_coef": 0.005}
    else:
        import envpool

        pool = envpool.make_gymnasium("Hopper-v4", num_envs=64, num_threads=1)
        env, length, critic_sees = _Simulator(pool, 64, 3, False), 128, ["policy"]
        network = {"hidden_dims": [64, 64], "activation": "tanh"}
        algorithm = {"num_learning_epochs": 4, "schedule": "fixed", "use_clipped_value_loss": False}
    config = {
        "num_steps_per_env": length,
        "obs_groups": {"actor": ["policy"], "critic": critic_sees},
        "algorithm": {"class_name": "PPO", "rnd_cfg": None, "symmetry_cfg": None, **algorithm},
        "actor": {"class_name": "MLPModel", "distribution_cfg": {"class_name": "GaussianDistribution"}, **network},
        "critic": {"class_name": "MLPModel", **network},
    }
    with redirect_stdout(sys.stderr):
        runner = OnPolicyRunner(env, config, device=device)
    return lambda steps: runner.learn(steps // (length * env.num_envs))
