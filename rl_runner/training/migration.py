"""Reads the agent's state in a checkpoint of format 1, in which environments took turns and swapped attributes."""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from rl_runner.algorithms.categorical_sac import CategoricalSAC
from rl_runner.algorithms.deterministic import NoisyActing
from rl_runner.algorithms.flashsac import FlashSAC
from rl_runner.algorithms.schedule import AssessmentSchedule
from rl_runner.ground.packing import pack, unpack
from rl_runner.rewards.rnd import RND

if TYPE_CHECKING:
    from rl_runner.training.agent import Agent

_OWNERS = ("collector", "algorithm", "algorithm.schedule", "reward")  # which it numbered
# What has since become an array or a list with an entry for each lane.
_BY_LANE: list[tuple[int, type, list[str]]] = [
    (1, NoisyActing, ["noise.carried"]),
    (1, CategoricalSAC, ["returns.running"]),
    (1, FlashSAC, ["held_noise", "steps_to_hold"]),
    (2, AssessmentSchedule, ["episode_began"]),
    (3, RND, ["unscored", "episode_bonus"]),
]


def from_format_1(parts: dict[str, Any], agent: Agent) -> dict[str, Any]:
    """`parts` is changed in place."""
    old, count = parts["collector"][1], agent.collector.envs.count
    old.setdefault("episode_number", old["episodes"])
    old.setdefault("pending", pack(np.zeros(0, np.float32)))
    lanes: Any = old["lanes"][1] if "lanes" in old else {"current": 0, "others": {}}

    def place(owner: int, path: str) -> tuple[dict[str, Any], str]:
        *parents, name = f"{_OWNERS[owner]}.{path}".split(".")
        state = parts
        for parent in parents:
            state = state[parent][1]
        return state, name

    def gathered(owner: int, path: str) -> list[Any]:
        state, name = place(owner, path)
        saved = (
            state[name] if n == lanes["current"] else lanes["others"][n].pop(f"{owner}.{path}") for n in range(count)
        )
        return [unpack(one, None) for one in saved]

    for owner, kind, paths in _BY_LANE:
        for path in paths if isinstance(part := attrgetter(_OWNERS[owner])(agent), kind) else ():
            (state, name), values = place(owner, path), gathered(owner, path)
            state[name] = pack(values if isinstance(attrgetter(path)(part), list) else np.array(values))

    def users(owner: int) -> Any:
        others = {
            n: {k[2:]: v for k, v in values.items() if k[0] == str(owner)} for n, values in lanes["others"].items()
        }
        return "object", {"current": lanes["current"], "others": others}

    over, pending = np.array(gathered(0, "episode_over")), gathered(0, "pending")
    envs = {
        "over": np.flatnonzero(over).tolist(),
        "episodes": old["episodes"][1],
        "numbers": gathered(0, "episode_number"),
        "checksums": gathered(0, "checksum"),
        "logs": [bytearray(actions.tobytes()) for actions in gathered(0, "saved_actions")],
    }
    collector = {
        # Where only some lanes had chosen, they choose again.
        "pending": np.reshape(pending, (count, -1)) if all(one.size for one in pending) else np.zeros(0, np.float32),
        "returns": np.where(over, 0.0, gathered(0, "episode_return")),
        "lengths": np.where(over, 0, gathered(0, "episode_length")),
        "closest": np.where(over, np.inf, gathered(0, "closest_to_goal")),
    }
    new = {name: pack(value) for name, value in collector.items()} | {"rng": old["rng"], "step": old["step"]}
    new["envs"] = "object", {name: pack(value) for name, value in envs.items()}
    new["per_env"] = (
        "list",
        [users(n) if own else pack(None) for n, own in zip((1, 3), agent.collector.per_env, strict=True)],
    )
    return parts | {"collector": ("object", new)}
