"""A trained policy that stands alone: raw observation in, environment action out."""

from __future__ import annotations

import copy
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from rl_runner.config.registry import part_class
from rl_runner.config.tree import Config
from rl_runner.envs.masks import read_mask
from rl_runner.envs.simulator import on_host
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput, RunFailed
from rl_runner.ground.packing import pack, unpack
from rl_runner.ground.seeds import derive_seed
from rl_runner.nn.heads import Greedy, infer_each
from rl_runner.nn.normalizer import Normalizer, make_normalizer
from rl_runner.parts.base import Setup
from rl_runner.parts.changes import Change, change_modules
from rl_runner.policies.memory import Memory

POLICY_FORMAT = 1
Rngs = Sequence[np.random.Generator]


@dataclass(frozen=True)
class Policy:
    """Call it with one observation as the environment gives it, or with a batch."""

    module: nn.Module
    adapter: Adapter
    normalizer: Normalizer | None
    config: Config
    step: int
    level: dict[int, Any] = field(default_factory=dict)  # the environment's `state_dict()`, from which it is scored
    changes: list[Change] = field(default_factory=list)  # their paths begin with "policy"
    _memories: dict[int, Memory] = field(default_factory=dict, init=False, repr=False)  # by the size of the batch

    def __call__(self, observation: Any, action_mask: Any = None, reward: Any = None) -> Any:
        """`action_mask` is for a task that gives it in info or by a method, if the run used it.

        `reward` is the last step's, for a policy that was trained with `network.previous_reward`.
        """
        adapter = self.adapter
        if adapter.mask:
            observation = observation if isinstance(observation, Mapping) else {"observation": observation}
            action_mask = observation.get(adapter.mask.path[0]) if action_mask is None else action_mask
            if action_mask is None:
                raise BadInput("This policy needs the legal actions: call it as policy(observation, action_mask).")
        elif action_mask is not None:
            raise BadInput("This policy was trained without a mask. Leave it out.")
        leaf = adapter.leaves[0]
        shape = np.shape(action_mask if leaf is adapter.mask else leaf.pick(observation))
        batch = shape[:1] if shape[1:] == leaf.dims else ()
        if adapter.mask:
            observation = {**observation, adapter.mask.path[0]: read_mask(action_mask, adapter.actions, batch)}
        rows = adapter.observations(observation) if batch else adapter.observation(observation)[None]
        actions = self.inner_actions(rows, [self._rng] * len(rows), self._recall(rows, reward))
        return adapter.env_batch(actions) if batch else adapter.env_action(actions)

    def reset(self, lanes: Any = slice(None)) -> None:
        """Forgets the episode: of every row of the batch, or of one row, a slice, or those where `lanes` is true."""
        # Whole numbers could be rows or, as rsl_rl's are, flags.
        if not isinstance(lanes, int | slice) and (lanes := on_host(lanes)).ndim and lanes.dtype != bool:
            raise BadInput("policy.reset takes one row's number, or a bool for each. For 0s and 1s, pass dones > 0.")
        for memory in self._memories.values():
            memory.clear(np.arange(len(memory.fresh))[lanes])

    def new_memory(self, lanes: int) -> Memory:
        return Memory([self.module], self.adapter, self.config, lanes)

    def _recall(self, rows: np.ndarray, reward: Any) -> Memory:
        if len(rows) not in self._memories:
            if not all(memory.fresh.all() for memory in self._memories.values()):
                raise BadInput("This policy remembers a batch of another size. Call policy.reset() first.")
            self._memories.clear()
            self._memories[len(rows)] = self.new_memory(len(rows))
        memory = self._memories[len(rows)]
        if memory.takes_reward and not memory.fresh.all():
            if reward is None:
                raise BadInput("This policy needs each step's reward: call it as policy(observation, reward=reward).")
            memory.note_rewards(np.where(memory.fresh, 0, reward), slice(None))
        return memory

    @cached_property
    def sampled(self) -> bool:
        return bool(self.config["eval"]["actions"] == "sampled")

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(derive_seed(self.config["seed"], "policy"))

    def inner_actions(
        self, obs: np.ndarray, rngs: Rngs = (), memory: Memory | None = None, lanes: Sequence[int] = ()
    ) -> np.ndarray:
        """A row for each flat observation: the likeliest, unless the policy is `sampled` and each has its generator."""
        obs = obs if self.normalizer is None else self.normalizer.array(obs)
        if memory is None or not memory.networks:
            return self._choose(obs, rngs)
        lanes = lanes or range(len(obs))
        actions = self._choose(rows := memory.beside(obs, lanes), rngs)
        for row, lane in zip(rows, lanes, strict=True):  # singly, so that no episode depends on those beside it
            memory.advance(row[None], [lane])
        memory.note_actions(actions, lanes)
        return actions

    def _choose(self, obs: np.ndarray, rngs: Rngs) -> np.ndarray:
        module = cast(Any, self.module)
        if not (rngs and self.sampled):
            return infer_each(module, obs).reshape(len(obs), -1)
        if not hasattr(module, "draw"):
            raise RunFailed(
                "the policy has no draw(obs, noise) to sample with. Give it one, or set eval.actions=greedy"
            )
        noise = np.array(
            [(rng.gumbel if self.adapter.discrete else rng.normal)(size=self.adapter.action_dim) for rng in rngs]
        )
        if type(module) is Greedy:
            return (infer_each(module.q, obs) + noise).argmax(1, keepdims=True)
        pairs = zip(torch.from_numpy(obs).split(1), torch.from_numpy(noise).float().split(1), strict=True)
        return torch.cat([module.draw(*pair) for pair in pairs]).numpy().reshape(len(obs), -1)

    def snapshot(self, step: int) -> Policy:
        """A copy on the CPU, in evaluation mode, that further training leaves alone."""
        module = copy.deepcopy(self.module).cpu().eval().requires_grad_(False)
        return replace(self, module=module, normalizer=copy.deepcopy(self.normalizer), step=step)

    def for_actor(self) -> Policy:
        """Built anew for only the keys of the observation that the actor sees."""
        seen, columns = self.adapter.seen_by(self.config["env"]["actor_sees"])
        content = self._content()
        if self.normalizer and (normalizer := make_normalizer(self.config["env"], seen)):
            normalizer.take_columns(self.normalizer, columns)
            content["normalizer"] = normalizer.state_dict()
        return rebuilt(content, self.config, seen, Path("A policy of env.actor_sees alone"))

    def _content(self) -> dict[str, Any]:
        return {
            "format": POLICY_FORMAT,
            "step": self.step,
            "config": self.config,
            "spaces": self.adapter.describe(),
            "normalizer": None if self.normalizer is None else self.normalizer.state_dict(),
            "weights": self.module.state_dict(),
            **({"level": pack(self.level)} if self.level else {}),
            **({"changes": self.changes} if self.changes else {}),
        }

    def to_bytes(self) -> bytes:
        torch.save(self._content(), buffer := io.BytesIO())
        return buffer.getvalue()


def untrained_algorithm(config: Config, adapter: Adapter) -> Any:
    """On the CPU, without a trace in torch's generator. It runs the classes that the config names."""
    with torch.random.fork_rng(devices=[]):
        return part_class("algo", config["algo"]["class"])(Setup(config, adapter, torch.device("cpu")))


def rebuilt(content: dict[str, Any], config: Config, adapter: Adapter, path: Path) -> Policy:
    """From what `to_bytes` wrote."""
    try:
        algorithm = untrained_algorithm(config, adapter)
        algorithm.policy.load_state_dict(content["weights"])
    except (AttributeError, RuntimeError, TypeError) as error:  # as when the class wants an option that came later
        raise BadInput(f"{path} does not fit today's {config['algo']['class']}: {error}") from error
    normalizer = make_normalizer(config["env"], adapter)
    if normalizer is not None:
        normalizer.load_state_dict(content["normalizer"])
    level = unpack(content["level"], None) if "level" in content else {}
    module, changes = algorithm.policy.eval().requires_grad_(False), content.get("changes", [])
    change_modules(dict(module.named_modules(prefix="policy", remove_duplicate=False)), changes, path)
    return Policy(module, adapter, normalizer, config, content["step"], level, changes)


def require_separable(config: Config, adapter: Adapter) -> None:
    """That the algorithm's actor can do without what it is not to see, and that its critics get what they are to."""
    env, name = config["env"], config["algo"]["name"]
    seen, columns = adapter.seen_by(env["actor_sees"])
    whole, own = untrained_algorithm(config, adapter), untrained_algorithm(config, seen)
    shapes = [[weights.shape for weights in algorithm.policy.state_dict().values()] for algorithm in (whole, own)]
    if shapes[0] != shapes[1]:
        raise BadInput(
            f"The actor of algo={name} takes the whole observation, so env.actor_sees cannot hold. Build its first "
            "layer with self.network or self.encoded, or list every key in env.actor_sees."
        )
    wants_others = env["critic_sees"] or hasattr(whole, "make_critic")
    if wants_others and not whole._has_built_critics and columns != adapter.seen_by(env["critic_sees"])[1]:
        raise BadInput(
            f"algo={name} has no critic apart from its actor's networks. List the same keys in env.actor_sees and "
            "env.critic_sees, or use ppo, sac or td3."
        )
