"""Refuses a run that cannot fit in this machine's memory."""

from itertools import pairwise

from rl_runner.buffers.rows import planned_rows, row_bytes
from rl_runner.config.declarations import declarations, option_rules
from rl_runner.config.tree import Config, lookup, show
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput, format_bytes
from rl_runner.ground.machine import total_memory
from rl_runner.rules import WIDTHS

_WEIGHT_BYTES = 24  # six float32: the weight, its gradient, the optimiser's state, and a checkpoint's copies
_LAYER_BYTES = 4000  # Python's objects
# Options that give a network its outputs, or multiply it.
_OUTPUTS = {"algo.encoder_hidden": "algo.embedding", "reward.hidden": "reward.features"}
_COPIES = {"algo.critic_hidden": "algo.critics"}


def replay_bytes(config: Config, adapter: Adapter) -> int:
    network, recalled = declarations(config)["network"], 0
    if network.remembers:  # a rollout keeps two networks' states, before and after each step
        states = network.states * config["network"]["size"] * (4 if declarations(config)["buffer"].on_policy else 1)
        recalled = states + 2 * adapter.action_dim + 3
    return planned_rows(config, adapter) * (row_bytes(adapter) + 4 * recalled)


def lanes_bytes(config: Config, adapter: Adapter, each: int) -> int:
    """`each` is what one more lane was seen to take. Its observation is held several times on its way into replay."""
    return int((config["env"]["count"] - 1) * (each + 24 * adapter.obs_dim))


def require_memory(config: Config, adapter: Adapter, lane_bytes: int) -> None:
    env, networks, replay = config["env"], _network_bytes(config, adapter), replay_bytes(config, adapter)
    rollout = replay * (declarations(config)["buffer"].on_policy and env["count"] > 1)
    capacity = f"With total_steps={config['total_steps']}, buffer.capacity={config['buffer']['capacity']}"
    needs = [
        (lanes_bytes(config, adapter, lane_bytes) + rollout, f"env.count={env['count']}", "env.count"),
        (replay - rollout, capacity, "buffer.capacity"),
        (sum(networks.values()), "The networks", f"one of {max(networks, key=networks.__getitem__, default='')}"),
    ]
    if (total := sum(need for need, *_ in needs)) > total_memory():
        _, largest, key = max(needs)
        raise BadInput(
            f"{largest} would need at least {format_bytes(total)} for the whole run on {env['id']}, and this machine "
            f"has {format_bytes(total_memory())}. Lower {key}."
        )


def _network_bytes(config: Config, adapter: Adapter) -> dict[str, int]:
    """A lower bound for each option that lists widths, by the settings that decide it."""
    rules = option_rules(config)
    keys = [key for key, rule in rules.items() if rule is WIDTHS and lookup(config, key)]
    if {"algo.critic_hidden", "algo.hidden"} <= set(keys):
        keys.remove("algo.hidden")  # it only gives the others their default
    needs: dict[str, int] = {}
    for key in keys:
        in_algo = key.startswith("algo.")
        factors = [_OUTPUTS.get(key, ""), _COPIES.get(key, ""), "network.expansion" * in_algo, "algo.batch_size"]
        found = {name: lookup(config, name) for name in factors if name in rules and lookup(config, name)}
        outputs, copies, expansion, rows = (found.get(name, 0) for name in factors)
        widths = [adapter.vector_dim if adapter.images else adapter.obs_dim, *lookup(config, key), outputs or 1]
        weights = sum((below + 1) * width for below, width in pairwise(widths))
        weights += sum(2 * expansion * width**2 for width in widths[1:-1])
        each = weights * _WEIGHT_BYTES + len(widths) * _LAYER_BYTES + 4 * rows * sum(widths)
        leader = "algo.hidden" if in_algo and lookup(config, key) == config["algo"]["hidden"] else key
        settings = ", ".join(f"{name}={show(lookup(config, name))}" for name in (leader, *found))
        needs[settings] = needs.get(settings, 0) + each * (copies or 1)
    return needs
