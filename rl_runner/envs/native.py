"""Training on a simulator that steps all its lanes at once."""

import copy
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from rl_runner.envs.batch import Envs, Round
from rl_runner.envs.carried import Carried, generators_to_seed, seed_each
from rl_runner.envs.checks import require_finite, success_of
from rl_runner.envs.levels import level_of, set_level
from rl_runner.envs.recipe import Recipe, seed_every_global
from rl_runner.envs.simulator import Simulator, as_floats, owner_of
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import EnvFault
from rl_runner.ground.seeds import derive_seed, preserved_globals

_STEPS_TO_COMPARE, _SECONDS_TO_COMPARE = 200, 2.0


class Native(Envs):
    _saved = ("over", "obs", "restarts", "successes", "state", "keeps_level")
    added_state = ("keeps_level",)

    def __init__(self, recipe: Recipe, adapter: Adapter, simulator: Simulator, purpose: object = "batch") -> None:
        super().__init__(simulator.env.num_envs)
        self._simulator, self._adapter, self._seed = simulator, adapter, (recipe.seed, purpose)
        self._generators = generators_to_seed(simulator.env) if recipe.env["own_startup"] else []
        self._carried, self.keeps_level = Carried(simulator.env, whole=True), False
        self._rewinds: bool | None = None
        self._never_ended: set[int] = set()  # the lanes that have not since all were started
        self._any_step, self._raw = recipe.evaluation["success"] == "any", None
        self.obs = np.zeros((0, adapter.obs_dim), np.float32)  # no rows until it is reset
        self.restarts, self.successes = 0, np.zeros(self.count, bool)
        self.state: Any = None

    def _rows(self, raw: Any) -> np.ndarray:
        rows = self._adapter.observations(raw)
        if len(rows) != self.count:
            raise EnvFault(f"the simulator gave {len(rows)} observations for env.count={self.count}")
        return require_finite(rows, "the environment's observation", self._adapter)

    def begin(self) -> list[int]:
        simulator, lanes = self._simulator, self.over
        if not len(self.obs):
            self.restarts, self._never_ended = self.restarts + 1, set(range(self.count))
            seed = derive_seed(*self._seed, self.restarts) >> 1
            seed_each(self._generators, seed)
            self._raw, _ = (
                self._carried.reset_keeping(simulator.reset, seed) if self.keeps_level else simulator.reset(seed=seed)
            )
            self.obs = self._rows(self._raw)
        elif lanes and simulator.mode is AutoresetMode.DISABLED:
            mask = simulator.as_its_own(np.isin(np.arange(self.count), lanes))
            self._raw, _ = simulator.reset(options={"reset_mask": mask})
            self.obs = self.obs.copy()
            self.obs[lanes] = self._rows(self._raw)[lanes]
        elif lanes and simulator.mode is AutoresetMode.NEXT_STEP:
            return []  # the next step will only reset them
        self.over, self.successes[lanes] = [], False  # whether they ended, were cut or were abandoned
        return lanes

    @property
    def _valid(self) -> np.ndarray:
        (valid := np.ones(self.count, bool))[self.over] = False
        return valid

    def live(self) -> Any:
        return self._valid.nonzero()[0] if self.over else self.every_lane

    def step(self, actions: np.ndarray) -> Round:
        simulator, valid = self._simulator, self._valid if self.over else None
        raw, reached, reward, terminated, ended, infos = simulator.step(self._adapter.env_batch(actions), self._raw)
        if valid is not None and (ended[self.over].any() or reward[self.over].any()):
            raise EnvFault(
                "the step after an episode's end was paid, or ended another, so it was no reset. If the simulator "
                "resets at once, declare metadata['autoreset_mode'] = AutoresetMode.SAME_STEP"
            )
        obs, self.obs, self._raw, self.over = self.obs, self._rows(raw), raw, ended.nonzero()[0].tolist()
        next_obs = self.obs if reached is raw else self._rows(reached)
        require_finite(reward, "the environment's reward")
        self._never_ended.difference_update(self.over)
        return Round(obs, actions, reward, next_obs, terminated, ended, valid, infos, self._judge(infos, valid))

    def _judge(self, infos: Any, valid: np.ndarray | None) -> dict[int, float | None]:
        found = {lane: self.success(lane, infos) for lane in self.over}
        if self._any_step:
            self.successes |= as_floats(infos.batch.get("is_success", infos.batch.get("success", 0))) > 0
            self.successes &= valid is None or valid
        return found

    def success(self, lane: int, infos: Any) -> float | None:
        """Of a lane's episode, if it ends with the step that gave these infos."""
        if self.successes[lane]:
            return 1.0
        return success_of(infos[lane]) if infos.batch.keys() & {"success", "is_success", "final_info"} else None

    def can_be_lent(self) -> bool:
        """One that cannot be put back would otherwise never show training its episodes' later steps."""
        return self._rewinds is not False or not (len(self.obs) and self._never_ended)

    def keep_observations(self, keep: Callable[[Any], Any]) -> None:
        self._simulator.keep = keep

    def level(self) -> dict[int, Any]:
        return level_of(self._simulator.env)

    def start_from(self, level: dict[int, Any]) -> None:
        set_level(self._simulator.env, level)
        self.keeps_level = bool(level)

    def _touch(self, verb: str, name: str, given: Any) -> Any:
        """Gymnasium's vectors of ordinary environments pass these on themselves."""
        owner = owner_of(self._simulator.env, name)
        if verb == "call":
            method = partial(owner.call, name) if hasattr(owner, "call") else getattr(owner, name)
            return method(*given[0], **given[1])
        found = getattr(owner, "get_attr", partial(getattr, owner))(name)  # so that a mistyped name is an error
        return found if verb == "get" else getattr(owner, "set_attr", partial(setattr, owner))(name, given)

    def state_dict(self) -> dict[str, Any]:
        self.state = self._carried.snapshot(), self._raw, self._simulator.mode.value
        return super().state_dict()

    def reenter(self) -> list[int]:
        snapshot, self._raw, mode = self.state
        self._simulator.mode = AutoresetMode(mode)
        if not len(self.obs):
            self._carried.restore(snapshot)
            return []
        with preserved_globals():
            first_obs, _ = self._simulator.reset(seed=0)  # some build their state only now
            self.obs = np.array(self.obs, np.float32, like=self._rows(first_obs))
            if self._rewinds is None:
                first = self._future(snapshot, _STEPS_TO_COMPARE, time.monotonic() + _SECONDS_TO_COMPARE)
                # What lies outside the snapshot is changed first by those steps, and then by another seed.
                after_steps = self._future(snapshot, len(first), np.inf)
                self._simulator.reset(seed=1)
                self._rewinds = bool(first) and first == after_steps == self._future(snapshot, len(first), np.inf)
        self._carried.restore(snapshot)
        if self._rewinds:
            return []
        self.obs, self.over, self.keeps_level = self.obs[:0], list(range(self.count)), bool(snapshot[1])
        return self.over

    def _future(self, snapshot: Any, steps: int, deadline: float) -> list[bytes]:
        """Random steps from a snapshot. If they always come alike, nothing that matters lies outside it."""
        trial, rng, seen = copy.copy(self), np.random.default_rng(0), list[bytes]()
        trial.successes = self.successes.copy()
        self._carried.restore(snapshot)
        seed_every_global(0)  # a checkpoint holds those too
        with suppress(Exception):  # half of a state may be none that it can step from
            while len(seen) < steps and (len(seen) < 3 or time.monotonic() < deadline):
                trial.begin()
                step = trial.step(np.reshape(self._adapter.random_action(rng, trial.obs), (self.count, -1)))
                seen.append(sha256(step.reward.tobytes() + trial.obs.tobytes()).digest())
        return seen
