"""Networks with memory. Each that takes the observation gets a cell of its own in front of its layers."""

from collections.abc import Callable, Iterable

from torch import nn

from rl_runner import rules
from rl_runner.config.declarations import declarations
from rl_runner.config.tree import Config
from rl_runner.nn.network import Keys, Network
from rl_runner.nn.remembering import LSTMCell, Remembering, Widths
from rl_runner.parts.base import ObservationWidth, Setup


class Recurrent(Network):
    """A GRU. A subclass has another cell."""

    remembers = True
    states = 1  # the cell's state is this many times `size` wide, and begins with its output
    option_rules = {
        "size": rules.up_to(100_000),
        "window": rules.up_to(10_000),
        "burn_in": rules.up_to(10_000, 0),
        **rules.each(rules.SWITCH, "previous_action previous_reward"),
    }

    @classmethod
    def config_problems(cls, config: Config) -> Iterable[str]:
        name, parts = f"network={config['network']['name']}", declarations(config)
        if not parts["algo"].takes_memory:
            yield f"algo={config['algo']['name']} has networks of its own, so {name} cannot give it memory."
        if config["demos"]["path"] is not None or config["init"]["buffer"]:
            yield f"{name} learns from steps that it stored with its own states. Drop demos.path and init.buffer."
        if parts["buffer"].needs_goals:
            yield f"buffer={config['buffer']['name']} changes the goal of single steps, and {name} replays sequences."
        if config["network"]["previous_reward"] and config["env"]["train_wrappers"]:
            yield "network.previous_reward needs the same rewards in evaluation, which has no env.train_wrappers."

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._built: list[Remembering] = []

    def cell(self, inputs: int, size: int) -> nn.Module:
        """A new module from (rows, inputs) and a state to the next state. An episode's first state is zeros."""
        return nn.GRUCell(inputs, size)

    def remembering(self, inputs: ObservationWidth, sees: Keys, build: Callable[[int], nn.Module]) -> nn.Module:
        options, obs = self.options, self._setup.adapter.obs_dim
        encoders, features = self._encoders(ObservationWidth(obs), sees)
        previous = options.previous_action * self.action_dim + options.previous_reward
        burn_in = 0 if declarations(self._setup.config)["algo"].on_policy else options.burn_in
        cell, body = self.cell(features + previous, options.size), build(options.size + features + int(inputs) - obs)
        widths = Widths(inputs, obs, previous, options.size, self.states * options.size, burn_in)
        self._built.append(Remembering(nn.Sequential(*encoders), cell, body, widths, self._fast))
        return self._built[-1]


class LSTM(Recurrent):
    states = 2

    def cell(self, inputs: int, size: int) -> nn.Module:
        return LSTMCell(inputs, size)
