"""The demonstrations that a config names."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from rl_runner.config.declarations import declarations
from rl_runner.config.tree import Config
from rl_runner.demos.choices import Choices
from rl_runner.demos.demonstrations import Demonstrations
from rl_runner.envs.make import opened_env, wrapped
from rl_runner.envs.recipe import Recipe
from rl_runner.envs.spaces import Adapter
from rl_runner.envs.stepper import Stepper
from rl_runner.errors import BadInput
from rl_runner.ground.seeds import preserved_globals


def demos_seed_replay(config: Config) -> bool:
    """Otherwise they are the reward source's, which tells them from replay."""
    return not declarations(config)["reward"].replaces_reward


def needs_rewards(config: Config) -> bool:
    return demos_seed_replay(config) and declarations(config)["algo"].reads_rewards


def dataset_overrides(path: str) -> list[str]:
    """The environment that a Minari dataset names, as overrides. Empty for any other file."""
    from rl_runner.demos.source import Source

    try:
        named = Source(path).env
    except (BadInput, OSError):  # loading explains it
        return []
    return named.overrides() if named else []


def demonstrations_of(
    config: Config, adapter: Adapter, limit: int | None, typed: Collection[str] = ()
) -> Demonstrations | None:
    """`typed` has the keys that the command sets, even if only to their defaults."""
    options = config["demos"]
    if options["path"] is None:
        return None
    from rl_runner.demos.load import load_demonstrations  # most runs need not wait for h5py

    chosen = {key: options[key] for key in ("episodes", "allow_pickle", "rescale_actions", "zero_rows", "ends")}
    choices = Choices(**chosen, env=config["env"], typed=typed, settled=config["settled"])
    demos = load_demonstrations(options["path"], adapter, limit, choices, need_rewards=needs_rewards(config))
    if options["sha256"] not in (None, demos.settings["sha256"]):
        raise BadInput(
            f"{options['path']} no longer holds what this run learned from (demos.sha256 differs). "
            "Restore the file, or start a new run with it."
        )
    if config["env"]["train_wrappers"] and not config["settled"]:  # stored runs go on
        rewards = np.zeros(1) if demos.reward is None else demos.reward
        rows = rewards.argmax(), rewards.argmin(), demos.terminated[: len(rewards)].argmax()
        outcomes = [(rewards.item(row), demos.terminated.item(row), rewards[row] == rewards.max()) for row in rows]
        Recipe.of(config).look(_require_unchanged, config["env"], adapter, outcomes, needs_rewards(config))
    return demos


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
            _, obs, paid, *_ = stepper.step(adapter.env_action(adapter.random_action(np.random.default_rng(0), shown)))
            vars(task)["step"] = own_step
            if (altered := (obs != shown).any()) or (learns_rewards and not np.isclose(paid, reward)):
                raise BadInput(
                    f"env.train_wrappers change the agent's {'observations' if altered else 'rewards'}, but not the "
                    "demonstrations'. Move them to env.wrappers (eval.envs can score without them), with a file from "
                    "`rlrun record RUN 'env.wrappers=[...]'`. Or change all rewards alike, with algo.reward_scale, "
                    "algo.reward_shift, algo.terminal_reward or a reward source of your own."
                )
