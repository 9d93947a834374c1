"""Builds everything that learns from a config, and saves and restores it as one."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from rl_runner.algorithms.base import Algorithm
from rl_runner.buffers.replay import ReplayBuffer
from rl_runner.buffers.rows import Rows, demonstration_rows, offline_steps
from rl_runner.buffers.sequences import in_sequences
from rl_runner.config.compatibility import check_task
from rl_runner.config.registry import part_class
from rl_runner.config.tree import Config
from rl_runner.demos.for_run import demos_seed_replay
from rl_runner.envs.recipe import Recipe
from rl_runner.errors import BadInput, RunFailed
from rl_runner.ground.seeds import derive_seed, global_states, restore_globals
from rl_runner.ground.state import Stateful
from rl_runner.nn.normalizer import make_normalizer
from rl_runner.parts.base import Setup
from rl_runner.parts.changes import beside_weights
from rl_runner.parts.options import Unread
from rl_runner.policies.memory import Memory, remembering_in
from rl_runner.policies.policy import Policy
from rl_runner.rewards.base import RewardSource
from rl_runner.speed.runtime import pick_device
from rl_runner.training.callbacks import users_callbacks
from rl_runner.training.collector import Collector, Episodes, RememberingCollector
from rl_runner.training.evaluator import Evaluator
from rl_runner.training.holdings import Adjustments, Untrained
from rl_runner.training.learner import Learner, RolloutLearner
from rl_runner.training.migration import from_format_1
from rl_runner.training.task import Task, native_lanes


class Agent(Stateful):
    _saved = ("normalizer", "network", "algorithm", "reward", "buffer", "collector", "learner")
    added_state = ("network",)
    lost_an_episode = False  # at a resume

    def __init__(self, config: Config, unread: Unread | None = None) -> None:
        Recipe.of(config).seed_startup()
        task = self._task = Task(config, native_lanes(config))
        self.envs, self.adapter, self.made_in, self.warn = task.open_envs(), task.adapter, task.made_in, task.warn
        torch.manual_seed(derive_seed(config["seed"], "networks"))
        setup = Setup(config, task.adapter, pick_device(config["device"]["name"]), goals=task.goals, unread=unread)
        self.normalizer = make_normalizer(config["env"], task.adapter, relabelled=task.goals is not None)
        setup = replace(setup, normalizer=self.normalizer, demos=self._demonstrations(config))
        check_task(config, task.adapter, setup.demos and setup.demos.returns)
        self.network = part_class("network", config["network"]["class"])(setup)
        setup = replace(setup, network=self.network)
        self.algorithm: Algorithm = part_class("algo", config["algo"]["class"])(setup)
        self.reward: RewardSource = part_class("reward", config["reward"]["class"])(setup)
        store = part_class("buffer", config["buffer"]["class"])
        if self.network.remembers:
            setup, store = self._with_memory(setup), in_sequences(store)
        self.buffer: ReplayBuffer = store(setup if demos_seed_replay(config) else replace(setup, demos=None))
        self._offline_steps = offline_steps(config)
        parts = self.algorithm, self.buffer, self.reward
        self.collector = (RememberingCollector if setup.memory else Collector)(setup, self.envs, *parts)
        self.learner = (RolloutLearner if self.buffer.on_policy else Learner)(setup, *parts)
        self.evaluator = Evaluator(config, task, self.collector)
        self._config = config
        named = {name: getattr(self, name) for name in ("algorithm", "reward", "buffer", "network")}
        self.callbacks = users_callbacks(config)
        watchers = {f"callbacks.{index}": callback for index, callback in enumerate(self.callbacks)}
        self.adjustments, self.untrained = Adjustments(watchers | named), Untrained(named, watchers)
        self._remembering = remembering_in(self.algorithm.policy)
        self._policy_adjustments = Adjustments({"policy": self.algorithm.policy})

    def _with_memory(self, setup: Setup) -> Setup:
        """A rollout is reviewed from stored states alone, so all its networks are run while acting."""
        on_policy, policy = self.algorithm.on_policy, self.algorithm.policy
        if not Memory([policy], self.adapter, setup.config, 1).networks:
            raise BadInput("The policy has no memory. Build its first layer with self.network or self.encoded.")
        memory = Memory([policy, *self.network._built * on_policy], self.adapter, setup.config, self.envs.count)
        width = memory.rows.shape[1]
        return replace(setup, memory=memory, recalled=width + 1 + (width if on_policy else memory.previous))

    def _demonstrations(self, config: Config) -> Rows | None:
        """The file's own arrays are let go before replay takes its copy."""
        if (demos := self._task.load_demonstrations()) is None:
            return None
        if self.normalizer is not None:
            self.normalizer.observe(demos.obs)
        rng = np.random.default_rng(derive_seed(config["seed"], "demonstrations"))
        return demonstration_rows(demos, self.adapter, config["demos"]["subsample"], rng)

    @property
    def warnings(self) -> list[str]:
        return self._task.warnings

    def step(self) -> Episodes:
        """One step of every lane, after which the learner owes what the schedule says."""
        if (before := self.collector.step) < self._offline_steps:
            self.collector.step += 1
            self.learner.owe(self.algorithm.schedule.after_offline_step())
            return {}
        episodes = self.collector.collect()
        self.learner.after_steps(before, self.collector.step, {n: log["episode_return"] for n, log in episodes.items()})
        return episodes

    def policy(self) -> Policy:
        if remembering_in(self.algorithm.policy) != self._remembering:
            raise RunFailed("the policy's network was replaced, and its memory was not. Load new weights into it")
        kept = self.algorithm.policy_normalizer
        normalizer = kept if kept and kept.count else self.normalizer
        changes = beside_weights(self._policy_adjustments.changes())
        live = Policy(self.algorithm.policy, self.adapter, normalizer, self._config, 0, self.envs.level(), changes)
        policy = live.snapshot(self.collector.step)
        return policy.for_actor() if self._config["env"]["actor_sees"] else policy

    def state_dict(self) -> dict[str, Any]:
        return {"parts": super().state_dict(), "globals": global_states(), "settings": self.adjustments.changes()}

    def restore(self, state: dict[str, Any]) -> None:
        """Continue from `state`, given that the buffer's rows are back."""
        is_format_1 = "envs" not in state["parts"]["collector"][1]
        self.load_state_dict(from_format_1(state["parts"], self) if is_format_1 else state["parts"])
        self.adjustments.restore(state.get("settings", []))
        self.buffer.restored()
        if is_format_1 and self.buffer.finish_round():
            self.learner.after_steps(self.collector.step, self.collector.step, {})
        self.reenter()
        restore_globals(state["globals"])

    def reenter(self) -> None:
        self.lost_an_episode |= not self.collector.reenter_episodes()

    def close(self) -> None:
        self.envs.close()
        self._task.close()
