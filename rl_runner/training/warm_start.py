"""`init.from`: starts a run from another's networks, normaliser and, if asked, replay."""

import copy
import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rl_runner.algorithms.base import Algorithm
from rl_runner.buffers.hindsight import HindsightBuffer
from rl_runner.buffers.replay import ReplayBuffer
from rl_runner.config.identity import lasting_settings
from rl_runner.config.tree import Config, merge, show
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import BadInput, EnvFault, RunFailed
from rl_runner.ground.packing import pack, unpack
from rl_runner.nn.normalizer import Normalizer
from rl_runner.nn.target import Target
from rl_runner.parts.changes import beside_weights, change_modules
from rl_runner.policies.load import read_policy
from rl_runner.policies.memory import Memory
from rl_runner.runs.checkpoint import Checkpoints
from rl_runner.runs.folder import single_run
from rl_runner.training.agent import Agent
from rl_runner.training.holdings import held

_LAZY = "of no shape yet"
_READINGS = ("action_mask", "mission", "channels", "actor_sees")  # of one task, into other layouts
_PROGRESS = ("schedule", "noise")  # with optimisers, generators and counts, these begin anew
_MEANINGS = ("activation", "critic_activation", "value_range", "value_limit", "noisy_sigma")  # no shape shows these


class SourceRun:
    """A run's latest checkpoint; or the policy file named, or its last if it kept no checkpoint."""

    def __init__(self, config: Config) -> None:
        path = Path(config["init"]["from"]).expanduser()
        self._config, self.run = config, single_run(path.parent if path.is_file() else path)
        self._file = path if path.is_file() else self.run.policy_file("last")
        self._theirs = self.run.read_config()
        if not self._file.exists():
            raise BadInput(f"init.from: {self.run.path} has saved no policy yet.")
        try:
            state = None if path.is_file() else Checkpoints(self.run.checkpoint_folder).load(None, print)
            policy = torch.load(self._file, map_location="cpu", weights_only=True)
        except Exception as error:
            raise BadInput(f"init.from: {self.run.path} is damaged: {str(error).partition('. ')[0]}.") from error
        self.level = unpack(policy["level"], None) if "level" in policy else {}
        self._adapter = Adapter.from_description(policy["spaces"])
        self._parts = state["agent"]["parts"] if state else {}
        self.step = self._parts["collector"][1]["step"][1] if state else policy["step"]
        self._normalizer = self._parts["normalizer"][1] if state else policy["normalizer"]
        learned = self._parts["algorithm"][1] if state else {"policy": ("object", policy["weights"])}
        self._learned = {name: saved for name, saved in learned.items() if _is_learned(name, saved)}
        latest = beside_weights(state["agent"].get("settings", [])) if state else []
        self._changes = policy.get("changes", []) + [(path.removeprefix("algorithm."), *rest) for path, *rest in latest]
        algo, self._not_taken = config["algo"], set[str]()  # what the user has chosen
        if not algo.get("learn_temperature") or algo.get("temperature") != self._theirs["algo"].get("temperature"):
            self._not_taken.add("log_temperature")
        if algo.get("log_std") is not None:
            self._not_taken.add("log_std")
        self.sha256 = self._sha256()
        if config["init"]["sha256"] not in (None, self.sha256):
            raise self._refusal("it no longer holds what this run was planned from (init.sha256 differs)")

    def _sha256(self) -> str:
        """Of what is taken. Paired seeds differ in that, so for them it is of their experiment and its step."""
        init = self._config["init"]
        if init["paired"]:
            early = self.run.read_record().get("stopped")  # at a step of its own
            content = [lasting_settings(self._theirs), self._theirs["total_steps"] if early else self.step]
            content += ["a policy alone"] * (not self._parts and self._file != Path(init["from"]).expanduser())
        else:
            content = [self._learned, self._normalizer, self.step if init["buffer"] else None, *self._changes]
        text = json.dumps(content, sort_keys=True, default=lambda x: _digest(x) if isinstance(x, Tensor) else str(x))
        return hashlib.sha256(text.encode()).hexdigest()

    def load_into(self, algorithm: Algorithm, normalizer: Normalizer | None, adapter: Adapter) -> str:
        """Returns what was loaded and what was left."""
        self._require_same_inputs(adapter)
        own = {name for name, saved in Algorithm.state_dict(algorithm).items() if _is_learned(name, saved)}
        if not self._parts and _holds_a_copy(algorithm):
            raise self._refusal(
                "this algorithm's policy is only a copy of what it trains. Name a run with a checkpoint"
            )
        shared = sorted(own & self._learned.keys() - self._not_taken)
        taken = {name: self._fitted(name, getattr(algorithm, name)) for name in shared}
        units = [config["algo"].get("value_unit") for config in (self._theirs, self._config)]
        if "critics" in shared and units[0] != units[1]:
            raise self._refusal("its critics' values are in another unit. Use its algorithm and algo.value_unit")
        sees = [config["env"]["critic_sees"] for config in (self._theirs, self._config)]
        if {"critic", "critics"}.intersection(shared) and adapter.seen_by(sees[0])[1] != adapter.seen_by(sees[1])[1]:
            raise self._refusal(f"its critics are for env.critic_sees={show(sees[0])}. Set the same")
        for name in shared:
            change_modules(dict(held({name: getattr(algorithm, name)})), self._changes, self.run.path)
        # First, since the source's may be an earlier checkpoint of networks that this policy shares with its parts.
        if "policy" in taken:
            unpack(taken.pop("policy"), algorithm.policy)
            self._require_same_actions(algorithm.policy, adapter)
        for name, saved in taken.items():
            unpack(saved, getattr(algorithm, name))
        followers = [name for name in sorted(own.difference(shared)) if isinstance(getattr(algorithm, name), Target)]
        for name in followers:
            getattr(algorithm, name).follow()
        if normalizer is not None:
            if not self._normalizer or len(self._normalizer["shift"][1]) != len(normalizer.shift):
                raise self._refusal(
                    "a policy alone lacks the statistics of what only the critic sees. Name the run's folder"
                )
            normalizer.load_state_dict(self._normalizer)
        loaded = [*shared, *["the normaliser"] * bool(normalizer), *["replay"] * self._config["init"]["buffer"]]
        left = [*sorted(self._learned.keys() - shared), "optimisers", "the reward source"]
        left += ["its demonstrations"] * self._leaves_demonstrations() if "replay" in loaded else ["replay"]
        fresh = sorted(own.difference(shared, followers))
        news = f" Starting anew: {', '.join(fresh)}." * bool(fresh)
        return f"Loaded from {self.run.path} at step {self.step:,}: {', '.join(loaded)}. Left: {', '.join(left)}.{news}"

    def _leaves_demonstrations(self) -> bool:
        """Replay saves only the agent's own steps."""
        return bool(self._theirs["demos"]["path"]) and not self._config["demos"]["path"]

    def _fitted(self, name: str, current: Any) -> Any:
        saved = self._learned[name]
        if name == "policy":
            saved = "object", self._with_own_deviation(saved[1], current.state_dict())
        ours, theirs = (dict(_shapes(name, packed)) for packed in (pack(current), saved))
        if differing := [key for key in ours | theirs if ours.get(key) not in (theirs.get(key), _LAZY)]:
            there, here = (shapes.get(differing[0], "absent") for shapes in (theirs, ours))
            raise self._refusal(f"{differing[0]} is {there} there and {here} here. Use its algorithm and sizes")
        return saved

    def _with_own_deviation(self, theirs: dict[str, Any], ours: dict[str, Any]) -> dict[str, Any]:
        """PPO's policy holds `log_std` only if it is scored by draws. It stays if one lacks it, or the user set it."""
        keys = theirs.keys() | ours.keys() if "log_std" in self._not_taken else theirs.keys() ^ ours.keys()
        stays = {key for key in keys if key.endswith("log_std")}
        taken = {key: value for key, value in theirs.items() if key not in stays}
        return taken | {key: ours[key] for key in stays & ours.keys()}

    def _require_same_actions(self, policy: nn.Module, adapter: Adapter) -> None:
        """The same weights can mean another policy, as with and without a tanh at the end."""
        ours, algo = copy.deepcopy(policy).cpu().eval(), self._theirs["algo"]
        if all(algo.get(key) == self._config["algo"].get(key) for key in ("class", "actor_output")):
            return
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            theirs = read_policy(self._file.read_bytes, self._file, self._theirs).module
            theirs.load_state_dict(self._learned["policy"][1])
            rows = torch.randn(64, adapter.obs_dim, generator=torch.Generator().manual_seed(0))
            seen = rows[:, adapter.seen_by(self._config["env"]["actor_sees"])[1]]
            blank = [torch.from_numpy(Memory([net], adapter, self._config, 64).rows) for net in (ours, theirs)]
            actions = [ours(torch.cat([rows, blank[0]], 1)), theirs(torch.cat([seen, blank[1]], 1))]
            actions = [action.float() if adapter.discrete else action.clamp(-1, 1) for action in actions]
        if actions[0].shape != actions[1].shape or not torch.allclose(actions[0], actions[1], atol=1e-6):
            output = algo.get("actor_output", "tanh")
            fix = (
                f"Set algo.actor_output={output}" if self._config["algo"].get("actor_output", output) != output else ""
            )
            raise self._refusal(
                f"with its weights, this algorithm's policy would act otherwise. {fix or 'Use its algorithm'}"
            )

    def _require_same_inputs(self, adapter: Adapter) -> None:
        ours, theirs = self._config["env"], self._theirs["env"]
        adapter = adapter.seen_by(ours["actor_sees"])[0]
        if (adapter.layout, adapter.absorbing) != (self._adapter.layout, self._adapter.absorbing):
            absorbing = ", and only one has absorbing states" * (adapter.absorbing != self._adapter.absorbing)
            keys = "".join(f". It has env.{key}={show(theirs[key])}" for key in _READINGS if ours[key] != theirs[key])
            raise self._refusal(f"it has {self._adapter.layout}, and this task has {adapter.layout}{absorbing}{keys}")
        pictures = [[(leaf.planes, leaf.pixel_scale) for leaf in one.images] for one in (adapter, self._adapter)]
        if adapter.actions != self._adapter.actions or pictures[0] != pictures[1]:
            raise self._refusal("its action bounds, or its images' order or scale, are not this task's")
        for key in ["normalize_obs", "standardize", "actor_sees", *["count"] * self._config["init"]["buffer"]]:
            if (ours[key] or None) != (theirs[key] or None):
                raise self._refusal(f"it has env.{key}={show(theirs[key])}. Set the same")
        for key in ("previous_action", "previous_reward"):
            if self._config["network"].get(key) != self._theirs["network"].get(key):
                raise self._refusal("its networks have another memory. Set its network and network.previous_*")
        for key in _MEANINGS:
            if len({str(config["algo"][key]) for config in (self._config, self._theirs) if key in config["algo"]}) > 1:
                raise self._refusal(f"its weights are for algo.{key}={show(self._theirs['algo'][key])}. Set the same")
        if self._config["init"]["buffer"]:
            self._require_replay()

    def _require_replay(self) -> None:
        if not self._parts:
            raise self._refusal("it did not keep its replay. Drop init.buffer")
        env = self._theirs["env"]
        if env["vector"] == "auto" and env["count"] > 1 and "rollout_steps" in self._theirs["algo"]:
            raise self._refusal("its rollout may hold rows that only reset a lane. Drop init.buffer")
        if self._leaves_demonstrations() and not unpack(self._parts["buffer"][1]["written"], None):
            raise self._refusal("its replay is only its dataset. Name that as demos.path, or drop init.buffer")

    def has_the_same_task(self) -> bool:
        ours, theirs = self._config["env"], self._theirs["env"]
        keys = ["id", "kwargs", "wrappers", "train_wrappers", "vector", *["count"] * (ours["vector"] == "auto")]
        return all(ours[key] == theirs[key] for key in keys)

    def _refusal(self, cause: str) -> BadInput:
        return BadInput(f"Cannot start from {self.run.path}: {cause}.")

    def fill(self, buffer: ReplayBuffer) -> None:
        """With the source's own steps, in whole rounds. Its episodes under way end there."""
        settings = {"buffer": {"prioritized": False}, "device": {"name": "cpu"}, "total_steps": self.step}
        setup = replace(
            buffer._setup, config=merge(self._theirs, settings), demos=None, unread=None, device=torch.device("cpu")
        )
        with_infos = isinstance(buffer, HindsightBuffer) and "goals" in self._parts["buffer"][1]
        theirs = HindsightBuffer(setup) if with_infos else ReplayBuffer(setup)
        if Checkpoints(self.run.checkpoint_folder).load(theirs, print) is None:
            raise RunFailed(f"{self.run.path} has lost its checkpoint")
        theirs.written, theirs.cuts = (unpack(self._parts["buffer"][1][name], None) for name in ("written", "cuts"))
        theirs.restored()
        extra = (theirs.written - theirs.oldest) % self._config["env"]["count"]
        for obs, action, *outcome in theirs.stored_steps(theirs.oldest + extra, theirs.written):
            # A rollout holds the action that was drawn, and replay the one that was executed.
            buffer.add(obs, action if self._adapter.discrete else action.clip(-1, 1), *outcome)
        buffer.abandon_episode()
        try:
            buffer.catch_up()  # HER checks its newest rows, which after a warm-up would all be its own
        except (EnvFault, KeyError) as error:
            lacking = ", and without buffer=her it kept no info" * (not with_infos)
            raise self._refusal(f"its steps do not fit compute_reward{lacking}. Drop init.buffer") from error


def warm_start(agent: Agent, config: Config) -> str:
    source = SourceRun(config)
    summary = source.load_into(agent.algorithm, agent.normalizer, agent.adapter)
    if source.level and source.has_the_same_task():
        agent.envs.start_from(source.level)
        summary += " The environment starts from its state_dict() there."
    elif source.level:
        summary += " The environment starts as it is built, since its settings differ."
    if config["init"]["buffer"]:
        source.fill(agent.buffer)
    return summary


def _holds_a_copy(algorithm: Algorithm) -> bool:
    """Whether weights that are loaded into its policy would be overwritten from elsewhere."""
    own, targets = set(algorithm.policy.parameters()), (x for x in vars(algorithm).values() if isinstance(x, Target))
    is_shared = any(own.intersection(target.module.parameters()) for target in targets)
    return is_shared or not any(weights.requires_grad for weights in own)


def _is_learned(name: str, saved: Any) -> bool:
    kind, content = saved
    if kind in ("list", "tuple"):
        return bool(content) and all(_is_learned(name, item) for item in content)
    is_optimizer = kind == "object" and bool(content.keys() & {"moments", "param_groups"})
    return kind in ("object", "tensor") and name not in _PROGRESS and not is_optimizer


def _shapes(name: str, packed: Any) -> Iterator[tuple[str, str]]:
    kind, content = packed
    if kind == "tensor":
        yield name, _LAZY if nn.parameter.is_lazy(content) else f"of shape {tuple(content.shape)}"
    for key, item in content.items() if kind == "object" else enumerate(content) if kind in ("list", "tuple") else ():
        if isinstance(item, Tensor | tuple):
            yield from _shapes(f"{name}.{key}", ("tensor", item) if isinstance(item, Tensor) else item)


def _digest(tensor: Tensor) -> str:
    return hashlib.sha256(tensor.contiguous().numpy().tobytes()).hexdigest()
