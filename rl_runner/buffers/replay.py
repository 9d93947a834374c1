"""The replay buffer, which draws batches from the stored rows."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from rl_runner import rules
from rl_runner.buffers.batch import Transitions, last_rows
from rl_runner.buffers.priorities import Priorities
from rl_runner.buffers.ring import Ring
from rl_runner.config.declarations import declarations
from rl_runner.config.tree import Config
from rl_runner.parts.base import Part, Setup
from rl_runner.speed.graphs import DeviceCount
from rl_runner.speed.passes import live, unwatched
from rl_runner.speed.resident import Resident, as_tensor


class ReplayBuffer(Ring, Part):
    """With CUDA, rows are sampled from a copy on the GPU, if that fits. A GPU simulator's go straight there."""

    section = "buffer"
    _samples_on_host = _moved = False
    option_rules = {
        **rules.each(rules.COUNT, "capacity n_step beta_steps"),
        **rules.each(rules.SWITCH, "prioritized importance_weights"),
        **rules.each(rules.NOT_NEGATIVE, "alpha eps demo_eps min_error"),
        "beta": rules.SHARE,
        "refresh_every": rules.optional(rules.COUNT),
        "demo_share": rules.optional(rules.SHARE),
    }
    added_options = {"demo_share": None}
    needs_goals = False  # true asks for a goal task, whose rewards it then computes anew
    on_policy = False

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        buffer = config["buffer"]
        if buffer["n_step"] > buffer["capacity"]:
            yield f"buffer.n_step ({buffer['n_step']}) cannot exceed buffer.capacity ({buffer['capacity']})."
        if cls.on_policy != declarations(config)["algo"].on_policy:
            reason = "learns only from its latest steps" if not cls.on_policy else "learns from replay"
            advice = "buffer=uniform" if cls.on_policy else "buffer=rollout"
            yield f"algo={config['algo']['name']} {reason}, so buffer={buffer['name']} does not fit it. Use {advice}."
        if config["env"]["count"] > 1 and buffer["n_step"] > 1 and config["reward"].get("absorbing") is True:
            yield "Absorbing states put env.count's environments out of turn in replay, so buffer.n_step must be 1."
        if 2 * config["env"]["count"] - 1 > buffer["capacity"] and not cls.on_policy:
            yield f"buffer.capacity ({buffer['capacity']}) must hold two steps of each of env.count's environments."
        if buffer["demo_share"] is not None:
            if config["demos"]["path"] is None or declarations(config)["reward"].replaces_reward:
                yield "buffer.demo_share draws from prior data in replay: set demos.path=FILE with reward=env, or null."
            if buffer["prioritized"]:
                yield "buffer.demo_share draws evenly within each kind of row, so it cannot go with priorities."
        if buffer["prioritized"] and buffer["min_error"] == 0 and min(buffer["eps"], buffer["demo_eps"]) == 0:
            yield "A row without error would never be sampled again: set buffer.eps or buffer.min_error above 0."

    def __init__(self, setup: Setup) -> None:
        Ring.__init__(self, setup)
        self._reward_reads_frames = declarations(setup.config)["reward"].changes_reward
        self._batch_device = setup.device
        # Judged when full, so that a longer run samples where a shorter one does.
        full_bytes = 4 * self._layout.width * self._length_for(self._capacity)
        on_gpu = not (self._samples_on_host or self._frames) and _fits_on_gpu(full_bytes, setup.device)
        Part.__init__(self, setup if on_gpu else replace(setup, device=torch.device("cpu")))
        self._on_gpu = on_gpu
        self._rows = torch.from_numpy(self._table).to(self.device)

        self.prioritised = 0  # how many of the rows written have been given a priority
        self._copied = 0
        self._written_count, self._step_count = DeviceCount(self.device), DeviceCount(self.device)
        self._step, self._demo_share = 0, self.options.demo_share
        self._sampled = torch.zeros(0, dtype=torch.long)
        self.priorities = None
        if self.options.prioritized:
            self.priorities = Priorities(self.options, len(self._table), self._demo_rows, self.device)
            self.priorities.tree.resize(len(self._table), self._length_for(self._capacity))
            self.priorities.add(torch.arange(self._demo_rows, device=self.device))

    def _grow(self, rows: int) -> None:
        super()._grow(rows)
        self._rows = torch.from_numpy(self._table).to(self.device)
        if self.priorities is not None:
            self.priorities.tree.resize(len(self._table), self._length_for(self._capacity))

    def _append(self, rows: Any) -> None:
        if isinstance(rows, Resident) and not isinstance(self._table, Resident):
            self.catch_up()
            self._table = cast(Any, Resident(self._rows))  # from here on the GPU's copy is the only one
        super()._append(rows)

    @property
    def is_on_gpu(self) -> bool:
        return self._on_gpu

    def choose(self, count: int) -> Tensor:
        """The slots, below `len(self)`, at which the sampled windows begin."""
        if self.priorities is not None:
            return self.priorities.tree.sample(count, self.generator)
        if self._demo_share is None:
            return self._uniform_slots(count)
        # Until the agent has rows of its own, all are prior data.
        own = self._written_count.tensor.clamp(max=self._capacity)
        from_demos = (torch.arange(count, device=self.device) < round(count * self._demo_share)) | (own == 0)
        draws = torch.randint(2**62, (count,), generator=self.generator, device=self.device)
        return torch.where(from_demos, draws % self._demo_rows, self._demo_rows + draws % own.clamp(min=1))

    def sample(self, count: int) -> Transitions:
        unwatched(self.catch_up)
        slots = torch.as_tensor(self.choose(count), device=self.device)
        steps = self._windows(slots)
        if self.priorities is not None:
            self._keep_sampled(slots)
            now = (lambda: self._step_count.tensor) if self._on_gpu else (lambda: self._step)
            steps.weights = self.priorities.importance_weights(slots, now)
        return self._delivered(steps)

    def _keep_sampled(self, slots: Tensor) -> None:
        if len(self._sampled) != len(slots):
            self._sampled = torch.empty_like(slots)
        self._sampled.copy_(slots)

    def sample_uniformly(self, count: int) -> Transitions:
        """Single steps as they were stored, whatever the priorities."""
        unwatched(self.catch_up)
        return self._delivered(self._gather(self._uniform_slots(count)))

    def latest_inputs(self, count: int) -> Tensor:
        """The newest observations, each with any memory that it was acted on with."""
        rows = as_tensor(self._table[self.slot(np.arange(max(self.written - count, self.oldest), self.written))])
        obs, recalled = rows[:, self._layout.obs], rows[:, self._layout.recalled].to(self._batch_device)
        obs = self._frames.unpack(obs, self._batch_device) if self._frames and len(obs) else obs.to(self._batch_device)
        return torch.cat([obs, recalled], 1) if len(obs) else obs.new_zeros(0, self._setup.adapter.obs_dim)

    def update_priorities(self, q: Tensor, target: Tensor) -> None:
        """For the rows last sampled, from the largest error among the critics in `q`'s columns."""
        if self.priorities is not None:
            self.priorities.update(self._sampled, self._errors(q, target, len(self._sampled)).to(self.device))

    def _errors(self, q: Tensor, target: Tensor, rows: int) -> Tensor:
        return (q.detach().reshape(rows, -1) - target.detach().reshape(rows, -1)).abs_().amax(1)

    def count_update(self) -> None:
        """Apart from `update_priorities`, which may be replayed without running its Python."""
        if self.priorities is not None:
            self.priorities.count_update()

    def target_range(self) -> tuple[float, float] | None:
        return None

    def _uniform_slots(self, count: int) -> Tensor:
        if not self._on_gpu:
            slots = torch.empty(count, dtype=torch.long, device=self.device)
            live(lambda: slots.random_(len(self), generator=self.generator))
            return slots
        filled = self._written_count.tensor.clamp(max=self._capacity) + self._demo_rows
        return torch.randint(2**62, (count,), generator=self.generator, device=self.device) % filled

    def _gather(self, slots: Tensor, length: Tensor | None = None) -> Transitions:
        rows, windows = self._rows.index_select(0, slots), len(slots if length is None else length)
        obs, action, reward, next_obs, terminated, _ = rows.split_with_sizes(self._layout.sizes, 1)
        is_demo = (slots[:windows] < self._demo_rows).unsqueeze(1) if self._demo_rows else None
        return Transitions(obs, action, reward, next_obs, terminated, windows, length, is_demo=is_demo)

    def _windows(self, first: Tensor) -> Transitions:
        return self._gather(*self._window_slots(first))

    def _window_slots(self, first: Tensor) -> tuple[Tensor, Tensor | None]:
        """A window stops at its episode's end and at the write head."""
        if self.options.n_step == 1:
            return first, None
        offsets = torch.arange(self.options.n_step, device=self.device).unsqueeze(1)
        in_demos = (first + offsets).clamp(max=max(self._demo_rows - 1, 0))
        in_ring = self.slot(first + offsets * self._lanes - self._demo_rows)
        slots = torch.where(first < self._demo_rows, in_demos, in_ring)
        age = (self.slot(self._written_count.tensor - 1) - slots) % self._capacity
        stops = (self._rows[:, self._layout.ended][slots] > 0) | ((age < self._lanes) & (slots >= self._demo_rows))
        length = (stops[:-1].cumsum(0) == 0).sum(0) + 1
        return torch.where(offsets < length, slots, first).view(-1), length.unsqueeze(1)

    def _delivered(self, steps: Transitions) -> Transitions:
        if self._frames is not None:
            if steps.length is not None and not self._reward_reads_frames:
                steps.last_obs = self._frames.unpack(steps.next_obs[last_rows(steps.length)], self._batch_device)
                steps.obs, steps.next_obs = steps.obs[: steps.windows], steps.next_obs[: steps.windows]
            steps.obs = self._frames.unpack(steps.obs, self._batch_device)
            steps.next_obs = self._frames.unpack(steps.next_obs, self._batch_device)
        if self.device != self._batch_device:
            for name in Transitions.__slots__:
                if isinstance(column := getattr(steps, name), Tensor):
                    setattr(steps, name, column.to(self._batch_device))
        return steps

    def catch_up(self, step: int | None = None) -> None:
        """Bring all that sampling reads up to date with the rows added since the last sample."""
        self._step = self._step if step is None else step
        if self._on_gpu or self.options.n_step > 1 or self._demo_share is not None:
            self._written_count.set(self.written)
        if self._on_gpu:
            for first, end in self.spans(self._copied):
                rows = slice(self.slot(first), self.slot(first) + end - first)
                self._rows[rows].copy_(as_tensor(self._table[rows]), non_blocking=True)
            self._copied = self.written
            if self.priorities is not None:
                self._step_count.set(self._step)
        if self.priorities is not None:
            for first, end in self.spans(self.prioritised):
                self.priorities.add(torch.arange(self.slot(first), self.slot(end - 1) + 1, device=self.device))
            self.prioritised = self.written

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._moved = state["generator"][1][0] != self.device.type

    @property
    def moved(self) -> bool:
        """Whether it was sampled on another kind of device when it was saved, which has other random numbers."""
        return self._moved

    def restored(self) -> None:
        super().restored()
        self._copied = 0


def _fits_on_gpu(size: int, device: torch.device) -> bool:
    return device.type == "cuda" and size < 0.8 * torch.cuda.mem_get_info(device)[0]
