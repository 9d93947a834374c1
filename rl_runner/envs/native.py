"""Training on a simulator that steps all its lanes at once."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from rl_runner.config.tree import Config
from rl_runner.envs import carried
from rl_runner.envs.batch import Envs, Round
from rl_runner.envs.checks import require_finite, success_of
from rl_runner.envs.simulator import Simulator
from rl_runner.envs.spaces import Adapter
from rl_runner.errors import EnvFault
from rl_runner.seeds import derive_seed

_LOST_LAST = (
    "The simulator resets without giving an episode's last observation, so a time limit bootstraps from the one "
    "before it. To make it exact, give it as info['final_obs']."
)


class Native(Envs):
    _saved = ("over", "obs", "restarts", "successes", "state")

    def __init__(self, config: Config, adapter: Adapter, simulator: Simulator) -> None:
        super().__init__(config["env"]["count"])
        self._simulator, self._adapter, self._seed = simulator, adapter, config["seed"]
        self._any_step, self._raw = config["eval"]["success"] == "any", None
        self.obs = np.zeros((0, adapter.obs_dim), np.float32)  # no rows until it is reset
        self.restarts, self.successes = 0, np.zeros(self.count, bool)
        self.state: Any = None

    def _rows(self, raw: Any) -> np.ndarray:
        rows = self._adapter.observations(raw)
        if len(rows) != self.count:
            raise EnvFault(f"the simulator gave {len(rows)} observations for env.count={self.count}")
        return require_finite(rows, "the environment's observation")

    def begin(self) -> list[int]:
        simulator, lanes = self._simulator, self.over
        if not len(self.obs):
            self.restarts += 1
            self._raw, _ = simulator.reset(seed=derive_seed(self._seed, "batch", self.restarts) >> 1)
            self.obs = self._rows(self._raw)
        elif lanes and simulator.mode is AutoresetMode.DISABLED:
            mask = simulator.as_its_own(np.isin(np.arange(self.count), lanes))
            self._raw, _ = simulator.reset(options={"reset_mask": mask})
            self.obs = self.obs.copy()
            self.obs[lanes] = self._rows(self._raw)[lanes]
        elif lanes and simulator.mode is AutoresetMode.NEXT_STEP:
            return []  # the next step will only reset them
        self.over = []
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
        if simulator.lost_last_observations:
            self.warn(_LOST_LAST)
        obs, self.obs, self._raw, self.over = self.obs, self._rows(raw), raw, ended.nonzero()[0].tolist()
        next_obs, reward = (
            self.obs if reached is raw else self._rows(reached),
            require_finite(reward, "the environment's reward"),
        )
        return Round(obs, actions, reward, next_obs, terminated, ended, valid, infos, self._judge(infos))

    def _judge(self, infos: Any) -> dict[int, float | None]:
        reports = infos.batch.keys() & {"success", "is_success", "final_info"}
        found = {lane: success_of(infos[lane]) if reports else None for lane in self.over}
        if self._any_step and reports:
            found = {lane: 1.0 if self.successes[lane] else success for lane, success in found.items()}
            self.successes |= infos.column("is_success" if "is_success" in reports else "success") > 0
            self.successes[self.over] = False
        return found

    def state_dict(self) -> dict[str, Any]:
        self.state = carried.snapshot(self._simulator.env), self._raw, self._simulator.mode.value
        return super().state_dict()

    def reenter(self) -> list[int]:
        snapshot, self._raw, mode = self.state
        self._simulator.mode = AutoresetMode(mode)
        if not len(self.obs):
            return []
        self._simulator.reset(seed=0)  # some build their state only now
        if carried.restore(self._simulator.env, snapshot):
            return []
        self.obs, self.over = self.obs[:0], list(range(self.count))
        return self.over
