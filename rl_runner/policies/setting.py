"""The config under which a saved policy is played again."""

from rl_runner.config.compose import override_saved
from rl_runner.config.overrides import expand, key_of
from rl_runner.config.tree import Config
from rl_runner.envs.make import read_spaces
from rl_runner.envs.recipe import Recipe
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput
from rl_runner.policies.evaluate import evaluated_at
from rl_runner.policies.policy import Policy

_EPISODES = 10  # for a run that had no evaluations


def config_to_play(policy: Policy, overrides: list[str], seed: int | None, episodes: int | None) -> Config:
    """The policy's config with the user's changes, checked to give an environment that the policy fits."""
    if len(expand(overrides)) > 1:
        raise BadInput(f"{' '.join(overrides)} gives several values. Give one, or write a list as [1,2].")
    saved = evaluated_at(policy.step, policy.config)
    config = override_saved(saved, overrides) if overrides else saved
    _check_spaces(policy, config["env"], overrides)
    fixed_level = any(key_of(one) in ("env", "env.id") or key_of(one).startswith("env.kwargs") for one in overrides)
    if policy.level:
        print(f"The environment starts {'as it is built' if fixed_level else 'from the state_dict() of training'}.")
    changes = {"episodes": episodes or saved["eval"]["episodes"] or _EPISODES}
    changes |= {"fixed_level": True} if fixed_level and policy.level else {}
    return config | {"seed": saved["seed"] if seed is None else seed, "eval": saved["eval"] | changes}


def _check_spaces(policy: Policy, env: Config, overrides: list[str]) -> None:
    trained, found = policy.adapter, _adapter(env, policy)
    if found.describe() == trained.describe():
        return
    # env.train_wrappers may have given training other bounds or dtypes than the run's own evaluation had.
    same_layout = found.layout == trained.layout
    if same_layout and found.describe() == _adapter(policy.config["env"], policy).describe():
        return
    difference = "their bounds or dtypes differ"
    if not same_layout:
        difference = f"it has {found.layout}, where the policy has {trained.layout}"
    if overrides:
        raise BadInput(
            f"With {' '.join(overrides)}, the spaces of {env['id']} are not the policy's: {difference}. "
            "Override only what keeps the spaces, or train a policy on that task."
        )
    raise BadInput(
        f"The spaces of {env['id']} have changed since training: {difference}. Restore the environment's old version."
    )


def _adapter(env: Config, policy: Policy) -> Adapter:
    has_new_limit = env["max_episode_steps"] != policy.config["env"]["max_episode_steps"]
    found = Recipe.of(policy.config | {"env": env}).look(read_spaces, env, policy.adapter.absorbing, has_new_limit)
    return found.seen_by(policy.config["env"]["actor_sees"])[0]
