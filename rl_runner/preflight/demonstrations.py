"""Tries whether `env.train_wrappers`, which demonstrations never pass through, would contradict them."""

from functools import partial
from typing import Any

import numpy as np

from rl_runner.config.tree import Config
from rl_runner.demos.demonstrations import Demonstrations
from rl_runner.demos.for_run import needs_rewards
from rl_runner.envs.make import opened_env, wrapped
from rl_runner.envs.recipe import Recipe
from rl_runner.envs.spaces import Adapter
from rl_runner.envs.stepper import Stepper
from rl_runner.errors import BadInput
from rl_runner.ground.seeds import preserved_globals
from rl_runner.preflight.random_play import random_action


def check_train_wrappers(config: Config, adapter: Adapter, demos: Demonstrations) -> None:
    rewards = np.zeros(1) if demos.reward is None else demos.reward
    rows = rewards.argmax(), rewards.argmin(), demos.terminated[: len(rewards)].argmax()
    outcomes = [(rewards.item(row), demos.terminated.item(row), rewards[row] == rewards.max()) for row in rows]
    Recipe.of(config).look(_require_unchanged, config["env"], adapter, outcomes, needs_rewards(config))


def _require_unchanged(env: Config, adapter: Adapter, outcomes: list[Any], learns_rewards: bool) -> None:
    """Under its wrappers, the task is made to pay, end and succeed as demonstrated, which random steps may never do."""

    def as_demonstrated(reward: float, terminated: bool, success: bool, action: Any) -> Any:
        raw, *_, info = own_step(action)
        shown[:] = adapter.observation(raw)
        return raw, reward, terminated, False, info | dict.fromkeys(("success", "is_success"), success)

    with preserved_globals(), opened_env(env, training=False) as task:
        own_step, stepper = task.step, Stepper(wrapped(task, env, "train_wrappers"), adapter, "last")
        for reward, *ending in outcomes:
            _, shown = stepper.reset(0)
            vars(task)["step"] = partial(as_demonstrated, reward, *ending)
            _, obs, paid, *_ = stepper.step(random_action(adapter, np.random.default_rng(0), shown))
            vars(task)["step"] = own_step
            if (altered := (obs != shown).any()) or (learns_rewards and not np.isclose(paid, reward)):
                raise BadInput(
                    f"env.train_wrappers change the agent's {'observations' if altered else 'rewards'}, but not the "
                    "demonstrations'. Move them to env.wrappers (eval.envs can score without them), with a file from "
                    "`rlrun record RUN 'env.wrappers=[...]'`. Or change all rewards alike, with algo.reward_scale, "
                    "algo.reward_shift, algo.terminal_reward or a reward source of your own."
                )
