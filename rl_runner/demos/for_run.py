"""The demonstrations that a config names."""

from collections.abc import Collection

from rl_runner.config.declarations import declarations
from rl_runner.config.tree import Config
from rl_runner.demos.choices import Choices
from rl_runner.demos.demonstrations import Demonstrations
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput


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
    return demos
