"""What a policy remembers of each lane's episode."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import nn

from rl_runner.config.tree import Config
from rl_runner.envs.spaces import Adapter
from rl_runner.ground.state import Stateful
from rl_runner.nn.choices import as_inputs
from rl_runner.nn.modes import set_training, switched_for_acting
from rl_runner.nn.remembering import Remembering


def remembering_in(module: nn.Module) -> list[Remembering]:
    return [inner for inner in module.modules() if isinstance(inner, Remembering)]


class Memory(Stateful):
    """A row for each lane: the previous action and reward, then each network's state. Without memory, no columns."""

    _saved = ("rows", "fresh")

    def __init__(self, modules: Iterable[nn.Module], adapter: Adapter, config: Config, lanes: int) -> None:
        found = {id(m.stored): m for module in modules for m in remembering_in(module)}
        self.networks, self._adapter, width = list(found.values()), adapter, 0
        for network in self.networks:
            network.stored.start, width = width, width + network.stored.width
        self.takes_action, self.takes_reward = (
            bool(found) and config["network"][key] for key in ("previous_action", "previous_reward")
        )
        self.previous = self.takes_action * adapter.action_dim + self.takes_reward
        self.rows, self.fresh = np.zeros((lanes, self.previous + width), np.float32), np.ones(lanes, bool)
        self._switched = switched_for_acting(self.networks)

    def beside(self, obs: np.ndarray, lanes: Any) -> np.ndarray:
        """These lanes' scaled observations as the networks take them."""
        return np.concatenate([obs, self.rows[lanes].reshape(len(obs), -1)], 1) if self.networks else obs

    @torch.no_grad()
    def advance(self, rows: np.ndarray, lanes: Any) -> None:
        """Past the observations that `beside` gave."""
        set_training(training := [module for module in self._switched if module.training], False)
        inputs = torch.from_numpy(rows).to(next(self.networks[0].parameters()).device)
        states = [network.step(inputs)[1].cpu().numpy() for network in self.networks]
        self.rows[lanes, self.previous :], self.fresh[lanes] = np.concatenate(states, 1), False
        set_training(training, True)

    def note_actions(self, actions: np.ndarray, lanes: Any) -> None:
        if self.takes_action:
            self.rows[lanes, : self._adapter.action_dim] = as_inputs(torch.from_numpy(actions), self._adapter).numpy()

    def note_rewards(self, rewards: Any, lanes: Any) -> None:
        if self.takes_reward:  # squashed, since rewards come at any scale
            self.rows[lanes, self.previous - 1] = np.sign(rewards) * np.log1p(np.abs(rewards))

    def clear(self, lanes: Any) -> None:
        self.rows[lanes], self.fresh[lanes] = 0, True
