"""What the loop asks of an algorithm, and the helpers that give it the shared options."""

import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from rl_runner import rules
from rl_runner.algorithms import losses
from rl_runner.algorithms.schedule import UpdateSchedule, past_the_horizon, updates_past_the_horizon
from rl_runner.buffers.batch import Batch
from rl_runner.config.declarations import declarations
from rl_runner.config.tree import Config
from rl_runner.envs.batch import Lanes
from rl_runner.errors import BadInput
from rl_runner.ground.packing import pack
from rl_runner.ground.state import method_code
from rl_runner.nn.choices import BestOfEachBranch, Branches, Masked
from rl_runner.nn.heads import Greedy
from rl_runner.nn.mlp import MLP
from rl_runner.nn.mlp import outputs as outputs_of
from rl_runner.nn.modes import inference, set_training, switched_for_acting
from rl_runner.nn.normalizer import Normalizer
from rl_runner.nn.optimizer import Optimizer, settings_of, trained_by
from rl_runner.nn.target import Target
from rl_runner.parts.base import Part, Setup, batched
from rl_runner.speed.passes import branch

Metrics = dict[str, Any]
_KIND = rules.one_of("adam", "adamw", "rmsprop", "centered_rmsprop")
_OPTIMIZER = rules.Rule(f"{_KIND.expected}, or my_module:MyClass", lambda x: x if ":" in str(x) else _KIND.read(x))
VALUE_RULES = {
    "activation": rules.ACTIVATION,
    "value_loss": rules.one_of("mse", "huber"),
    "tau": rules.FACTOR,
    "target_every": rules.COUNT,
}


class Algorithm(Part):
    """Acts, updates from a batch, and offers the policy to evaluate. Its attributes are checkpointed."""

    section = "algo"
    policy: nn.Module  # a batch of observations to deterministic actions
    policy_normalizer: Normalizer | None = None  # where `policy` is an earlier one, the scaling that it acted under
    needs_one_step = False  # true fills `Batch.one_step`
    option_rules = {
        **rules.each(rules.POSITIVE, "lr eps updates_per_step reward_scale"),
        **rules.each(rules.COUNT, "batch_size train_every lr_decay_every"),
        **rules.each(rules.WHOLE, "warmup_steps learning_starts min_episodes"),
        "actions": rules.one_of("continuous", "discrete", "any"),
        "gamma": rules.SHARE,
        "hidden": rules.WIDTHS,
        "layer_norm": rules.SWITCH,
        "optimizer": _OPTIMIZER,
        "betas": rules.BETAS,
        "weight_decay": rules.NOT_NEGATIVE,
        "max_grad_norm": rules.optional(rules.POSITIVE),
        "lr_decay": rules.FACTOR,
        "lr_schedule": rules.one_of("constant", "linear", "cosine"),
        "lr_horizon": rules.optional(rules.COUNT),
        "lr_end_share": rules.SHARE,
        "terminal_reward": rules.optional(rules.NUMBER),
        "reward_clip": rules.optional(rules.POSITIVE),
        "reward_shift": rules.NUMBER,
        "offline_steps": rules.Rule(
            f"{rules.WHOLE.expected}, or all", lambda x: x if x == "all" else rules.WHOLE.read(x)
        ),
    }
    added_options = {"betas": [0.9, 0.999], "eps": 1e-8, "weight_decay": 0.0, "reward_clip": None, "reward_shift": 0.0}
    added_options |= {"offline_steps": 0, "lr_schedule": "constant", "lr_horizon": None, "lr_end_share": 0.0}
    own_options: ClassVar[tuple[str, ...]] = ()  # shared options to which this class gives another meaning
    stochastic = False  # true learns a distribution, which its policy can `draw` from
    reads_rewards = True  # false takes demonstrations that have none
    on_policy = False  # true learns from buffer=rollout, through `review`
    takes_memory = True  # false where networks take the observation otherwise than through `network` or `encoded`
    takes_masks = False  # true keeps to an action mask, as `masked` networks do
    takes_branches = False  # true makes a choice in each branch of a large MultiDiscrete
    takes_mixed = False  # true makes choices beside continuous numbers
    _horizon_in_steps = True  # false where `rate_clock` counts updates
    _skipped_steps: ClassVar[tuple[str, ...]] = ()  # methods of its parents that this class never calls

    @classmethod
    def choices(cls, config: Config, adapter: Any) -> Config:
        """By key, what the settings that a config leaves open come to on this task."""
        return {"eval.actions": "sampled" if cls.stochastic and adapter.choice_dim else "greedy"}

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        if config["eval"]["actions"] == "sampled" and not cls.stochastic:
            yield f"algo={config['algo']['name']} learns no distribution to sample. Drop eval.actions=sampled."
        if callable(getattr(cls, "mlp", None)) and not (config["settled"] and cls.mlp is getattr(cls, "network", None)):  # type: ignore[attr-defined]
            yield f"{cls.__name__}.mlp would never be called. Name it network."
        own = [owner for owner in cls.__mro__ if not owner.__module__.startswith("rl_runner.")]
        called = {name for code in method_code(own) for name in code.co_names if name != code.co_name}
        for owner, step in product(own, () if config["settled"] else cls._skipped_steps):
            if step in vars(owner) and step not in called:
                yield f"{owner.__name__}.{step} would never be called: its parent has no such step. Call it yourself."
        if (shape := config["algo"]["lr_schedule"]) in ("linear", "cosine") and "lr_schedule" not in cls.own_options:
            if not (config["algo"]["lr_horizon"] or cls.on_policy):
                yield f"algo.lr_schedule={shape} needs algo.lr_horizon, the steps over which the rate falls."
            yield from (past_the_horizon if cls._horizon_in_steps else updates_past_the_horizon)(config)
        if not config["algo"]["offline_steps"]:
            return
        if cls.on_policy:
            yield f"algo={config['algo']['name']} learns only from its own latest steps. Drop algo.offline_steps."
        if config["demos"]["path"] is None:
            yield f"algo={config['algo']['name']} takes its offline steps from a dataset: set demos.path=FILE."
        if declarations(config)["reward"].needs_interaction:
            yield f"reward={config['reward']['name']} learns from the agent's own steps, and offline there are none."

    @classmethod
    def task_problems(cls, config: Config, adapter: Any) -> Iterable[str]:
        name = config["algo"]["name"]
        if adapter.mask and not cls.takes_masks:
            yield f"algo={name} does not apply action masks. Set env.action_mask=none, or takes_masks in its class."
        if adapter.branched and not cls.takes_branches:
            yield (
                f"{config['env']['id']}'s actions have too many combinations to list, and algo={name} has no branch "
                "for each dimension. Use dqn, discrete_sac or ppo."
            )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.updates = 0  # counted by the loop, the current one included
        self.schedule = UpdateSchedule(self.options)
        self._decaying: list[Optimizer] = []
        self._switched: list[nn.Module] | None = None
        self._last_trained: nn.Module | None = None
        self._branches: Any = Branches(setup.adapter).to(self.device) if setup.adapter.choice_dim else None

    def act(self, obs: np.ndarray, step: int) -> Any:
        """The exploring action: an array in [-1, 1], or a choice counted from 0."""
        raise NotImplementedError

    def explore(self, obs: np.ndarray, step: int) -> Any:
        """An action for each of `lanes`, from a row each: `act`'s, in one call if all that it uses is `batched`."""
        if isinstance(self._lanes, int):
            return self.act(obs[0], step)
        at_once = hasattr(self.greedy, "takes_lanes") and hasattr(self.draw, "takes_lanes")
        return self.for_lanes(self.act, self._lanes, obs, step, at_once=at_once)

    def update(self, batch: Batch) -> Metrics:
        """Learn from a batch. Each value returned is logged; `priority`, or else `q` and `target`, set priorities."""
        raise NotImplementedError

    def exploration_metrics(self, step: int) -> dict[str, float]:
        return {}

    def action_deviation(self, obs: Tensor) -> Tensor | None:
        """Of continuous actions, for the log: half the gap between the draws one deviation to either side."""
        policy: Any = self.policy
        if not (self.stochastic and hasattr(policy, "draw") and len(obs)):
            return None
        noise = obs.new_ones(len(obs), self.action_dim)
        with inference(policy):
            return (policy.draw(obs, noise) - policy.draw(obs, -noise)) / 2

    @batched
    def observe_reward(self, reward: Any, ended: Any) -> None:
        """Called after each training step, those of the warm-up included."""

    @batched
    def end_episode(self) -> None:
        """Called after each training episode."""

    @batched
    def greedy(self, obs: np.ndarray) -> Any:
        """`policy`'s action."""
        return outputs_of(self.policy, obs)

    def due(self, every: int, after: int = 0) -> bool:
        """True at every `every`-th update beyond the first `after`. Unlike other branches, it can be recorded."""
        return branch(self._is_due, every, after)

    def _is_due(self, every: int, after: int) -> bool:
        return self.updates % every == 0 and self.updates > after

    def network(
        self,
        inputs: int,
        outputs: int,
        hidden: Sequence[int] | None = None,
        activation: str = "",
        layer_norm: bool | None = None,
    ) -> Any:
        """A new body of the configured kind, widths and activation. With `hidden=[]`, one linear layer."""
        hidden = self.options.hidden if hidden is None else hidden
        layer_norm = self.options.layer_norm if layer_norm is None else layer_norm
        part = self._network_part

        def body(width: int) -> nn.Module:
            if not hidden:
                return MLP(width, [], outputs, fast=self._fast)
            getattr(part.options, "class")  # counts as a use of the user's choice
            return part.build(
                width, hidden, outputs, activation or getattr(self.options, "activation", "relu"), layer_norm
            )

        return self.encoded(inputs, body).to(self.device)

    def masked(self, net: nn.Module) -> nn.Module:
        """A network from observations to an output for each choice, with the forbidden ones made hugely low."""
        return Masked(net, self._setup.adapter).to(self.device) if self._setup.adapter.mask else net

    def best_of(self, net: nn.Module) -> nn.Module:
        """The policy that takes such a network's largest output, in each branch."""
        adapter = self._setup.adapter
        return BestOfEachBranch(net, adapter).to(self.device) if adapter.branched else Greedy(net)

    @batched
    def draw(self, logits: np.ndarray) -> Any:
        """A choice by the softmax of these outputs."""
        return self._setup.adapter.best_action(logits + self.rng.gumbel(size=logits.shape))

    def optimizer(self, module: nn.Module, role: str = "", **settings: Any) -> Optimizer:
        """Trains `module`. With a role such as "actor", `actor_lr` and the like are used where declared."""

        def option(name: str) -> Any:
            return getattr(self.options, f"{role}_{name}" if hasattr(self.options, f"{role}_{name}") else name)

        kind, own = self.options.optimizer, self.own_options
        if role == "temperature":  # its logarithm has no reason to shrink
            settings.setdefault("weight_decay", 0.0)
        names = ["lr", "max_grad_norm", *(name for name in settings_of(kind) if name not in own)]
        optimizer = Optimizer(
            module.to(self.device).parameters(),
            kind=kind,
            decay=option("lr_decay"),
            decay_every=self.options.lr_decay_every,
            fast=self._fast,
            **{name: option(name) for name in names if name not in settings},
            **settings,
        )
        self._switched = None  # a network that is made in mid-run needs an optimiser too
        falls = "lr_schedule" not in own and self.options.lr_schedule != "constant"
        if optimizer.decay != 1 or falls or type(self).rate_share is not Algorithm.rate_share:
            self._decaying.append(optimizer)
        return optimizer

    def _trained_in_policy(self, child: str, optimizer: Any) -> Any:
        """That child of `policy`, or with "" all of it, whichever a variant has put there.

        A copy that `optimizer` leaves alone, such as an average, is only evaluated, and the last one goes on learning.
        So is a wrapper around the child that adds no trained weights, such as another rule for choosing.
        """
        net = getattr(self.policy, child, None) if child else self.policy
        if net is not self._last_trained:
            held, either = set(map(id, trained_by(optimizer))), (net, self._last_trained)
            new, last = (set() if one is None else held & set(map(id, one.parameters())) for one in either)
            if not last or (new and not (child and new == last)):
                self._last_trained = net
        if self._last_trained is None:
            raise BadInput(f"the new policy must keep the network to train as policy.{child}.")
        return self._last_trained

    def state_dict(self) -> dict[str, Any]:
        """With the network that learns behind a copy in `policy`, which may have no public name."""
        apart = {weights for one in vars(self).values() for weights in trained_by(one)} - set(self.policy.parameters())
        is_behind = self._last_trained is not None and not apart.isdisjoint(self._last_trained.parameters())
        return super().state_dict() | ({"_last_trained": pack(self._last_trained)} if is_behind else {})

    def rate_clock(self, optimizer: Optimizer, step: int) -> int:
        """How far along `lr_horizon` this optimiser is."""
        return step

    def rate_share(self, steps: int) -> float:
        """Of the first learning rate, when `rate_clock` says `steps`."""
        options = self.options
        if "lr_schedule" in self.own_options or options.lr_schedule == "constant" or not options.lr_horizon:
            return 1.0
        progress = min(steps / options.lr_horizon, 1)
        left = 1 - progress if options.lr_schedule == "linear" else (1 + math.cos(math.pi * progress)) / 2
        return float(options.lr_end_share + (1 - options.lr_end_share) * left)

    def target(self, module: nn.Module) -> Target:
        """A frozen copy; its `follow(tau)` moves it toward `module`."""
        return Target(module.to(self.device))

    def value_loss(self, q: Tensor, target: Tensor, batch: Batch) -> Tensor:
        return losses.value_loss(q, target, batch.weights, getattr(self.options, "value_loss", "mse"))

    # What the loop calls.

    def begin_update(self, step: int) -> None:
        self.updates += 1
        for optimizer in self._decaying:
            optimizer.decay_to(step, self.rate_share(self.rate_clock(optimizer, step)))

    def count_episode(self, steps: int, total: float, terminated: bool) -> None:
        """Called for each training episode that the task has ended, with the sum of its rewards."""

    def is_done_with_rollout(self) -> bool:
        """Asked of an on-policy algorithm after each update. True drops the rest of the epochs."""
        return False

    def explore_in_mode(self, obs: np.ndarray, step: int, lanes: Lanes) -> Any:
        """`explore`, with the modules in evaluation mode."""
        self._lanes = lanes
        if self._switched is None:
            self._switched = switched_for_acting(vars(self).values())
        if not self._switched:
            return self.explore(obs, step)
        training = [module for module in self._switched if module.training]
        set_training(training, False)
        try:
            return self.explore(obs, step)
        finally:
            set_training(training, True)
