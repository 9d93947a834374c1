"""Each built-in network's rules. Apart from the classes, so that a mistake does not wait for torch."""

from rl_runner.config.declarations import Declaration
from rl_runner.rules import COUNT


class Network(Declaration):
    pass


class Residual(Network):
    option_rules = {"expansion": COUNT}
