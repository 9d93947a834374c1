"""Tries the environments of `eval.envs`, which must fit the policy and count successes alike."""

from contextlib import suppress
from typing import Any

from rl_runner.config.eval_envs import evaluated_configs
from rl_runner.config.tree import Config
from rl_runner.envs.make import opened_env
from rl_runner.envs.recipe import Recipe
from rl_runner.envs.spaces import Adapter
from rl_runner.envs.stepper import Stepper
from rl_runner.errors import BadInput
from rl_runner.preflight.random_play import random_steps, seeded_globals
from rl_runner.preflight.settle import success_rule


def check_evaluated(config: Config, trained: Adapter, own_rule: str | None) -> str:
    """Gives what `eval.success=auto` comes to. `own_rule` is the `success_rule` of `env`."""
    rules = {_try_evaluated(name, other, trained) for name, other in evaluated_configs(config).items()}
    rules = {*rules, own_rule} - {None}
    if len(rules) > 1 and config["eval"]["success"] == "auto":
        raise BadInput(
            "Among env and eval.envs, one reports info['success'], which counts at any step, and another "
            "info['is_success'], which counts at the last. Choose for all: eval.success=any or eval.success=last."
        )
    return "any" if "any" in rules else "last"


def _try_evaluated(name: str, config: Config, trained: Adapter) -> str | None:
    """Gives its rule for success."""
    try:
        found, rule = Recipe.of(config).look(_glance, config, trained.absorbing)
    except BadInput as error:
        raise BadInput(f"eval.envs.{name}: {error}") from error
    if found.layout != trained.layout:
        raise BadInput(f"eval.envs.{name} has {found.layout}, where the policy has {trained.layout}.")
    if found.actions != trained.actions:
        raise BadInput(f"eval.envs.{name} has actions from {found.actions.low} to {found.actions.high}, unlike env.")
    return rule


def _glance(config: Config, absorbing: bool) -> tuple[Adapter, str | None]:
    """The spaces and the `success_rule` of an environment that is only evaluated on."""
    with seeded_globals(), opened_env(config["env"], training=False, check_limit=not config["settled"]) as env:
        adapter, infos = Adapter.of(env, config["env"]["id"], absorbing), list[Any]()
        with suppress(Exception):  # the run will meet it too, and keep the traceback
            infos += (step.info for step in random_steps(Stepper(env, adapter, "last"), adapter, to_the_end=True))
        return adapter, success_rule(env, infos)
