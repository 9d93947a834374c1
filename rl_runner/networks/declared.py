"""Each built-in network's rules. Apart from the classes, so that a mistake does not wait for torch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from rl_runner.config.declarations import Declaration
from rl_runner.config.tree import Config
from rl_runner.rules import COUNT, MOST_LAYERS, list_of, optional, up_to

# For images whose shorter side is at least this long: the channels, kernel and stride of each layer.
_BY_SIZE = {
    64: [[32, 8, 4], [64, 4, 2], [64, 3, 1]],  # Mnih et al. 2015
    16: [[16, 4, 2], [32, 3, 2]],
    3: [[16, 3, 1]],  # Young and Tian 2019
    1: [[16, 1, 1]],
}


def convolutions(options: Config, shape: tuple[int, int, int]) -> list[list[int]]:
    if options["convolutions"] is not None or options["class"] == "mlp":
        return options["convolutions"] or []
    return next(layers for side, layers in _BY_SIZE.items() if min(shape[1:]) >= side)


class Network(Declaration):
    option_rules = {
        "convolutions": optional(
            list_of(
                f"a list of up to {MOST_LAYERS} [channels,kernel,stride]",
                list_of("", COUNT, lambda layer: len(layer) == 3),
                lambda x: len(x) <= MOST_LAYERS,
            )
        ),
        "padding": up_to(1000, 0),
    }
    added_options = {"convolutions": None, "padding": 0}

    @classmethod
    def task_problems(cls, config: Config, adapter: Any) -> Iterable[str]:
        options = config["network"]
        if options["convolutions"] and not adapter.images:
            yield (
                f"network={options['name']} has convolutions, but {config['env']['id']} shows no image. "
                "Add env.pixels=true, or use network=auto."
            )
        for leaf in adapter.images:
            side = min(leaf.planes[1:])
            for _, kernel, stride in convolutions(options, leaf.planes):
                side = max((side + 2 * options["padding"] - kernel) // stride + 1, 0) if side else 0
            if not side:
                yield (
                    f"An image of shape {leaf.dims} is too small for network.convolutions={options['convolutions']}. "
                    "Use network=auto, or env.channels=first if its channels come first."
                )


class Residual(Network):
    option_rules = {"expansion": COUNT}
