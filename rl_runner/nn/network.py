"""The plain network, and the method through which others replace it."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import torch
from torch import nn

from rl_runner import rules
from rl_runner.config.tree import Config
from rl_runner.envs.spaces import Leaf
from rl_runner.nn.encoders import Columns, Convolutions, Encoded, Encoder
from rl_runner.nn.mlp import MLP
from rl_runner.nn.modes import inference
from rl_runner.parts.base import ObservationWidth, Part

Keys = list[str] | None  # of a Dict observation; None is all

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


class Network(Part):
    """Builds each body that the algorithm asks for: the actor's, every critic's, and so on."""

    section = "network"
    remembers = False
    option_rules = {
        "convolutions": rules.optional(
            rules.list_of(
                f"a list of up to {rules.MOST_LAYERS} [channels,kernel,stride]",
                rules.list_of("", rules.COUNT, lambda layer: len(layer) == 3),
                lambda x: len(x) <= rules.MOST_LAYERS,
            )
        ),
        "padding": rules.up_to(1000, 0),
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

    def build(self, inputs: int, hidden: Sequence[int], outputs: int, activation: str, layer_norm: bool) -> nn.Module:
        """A new module from (rows, inputs) to (rows, outputs), with no activation at its end."""
        return MLP(inputs, hidden, outputs, activation=activation, layer_norm=layer_norm, fast=self._fast)

    def encoder(self, shape: tuple[int, int, int]) -> nn.Module:
        """A new module from images of (rows, channels, height, width) to (rows, features)."""
        layers = convolutions(self._setup.config["network"], shape)
        return Convolutions(shape[0], layers, self.options.padding, self._fast) if layers else nn.Flatten()

    def encoder_for(self, inputs: int, images: Sequence[Leaf] = (), start: int = 0) -> tuple[nn.Module, int]:
        """For the images of the observation that begins at column `start`, and its width."""
        # Reading the options counts as using the user's choice.
        images, _ = images or self._setup.adapter.images, (self.options.convolutions, getattr(self.options, "class"))
        encoders = [self.encoder(leaf.planes) for leaf in images]
        encoder = Encoder(images, encoders, start + images[0].offset, int(inputs)).to(self.device)
        with torch.no_grad(), inference(encoder):
            return encoder, encoder(torch.zeros(1, inputs, device=self.device)).shape[1]

    def behind_encoders(self, inputs: ObservationWidth, sees: Keys, build: Callable[[int], nn.Module]) -> nn.Module:
        encoders, width = self._encoders(inputs, sees)
        return reduce(lambda body, encoder: Encoded(encoder, body), reversed(encoders), build(width))

    def _encoders(self, inputs: ObservationWidth, sees: Keys) -> tuple[list[nn.Module], int]:
        """What picks the keys that are seen and what encodes the images, and the width that they leave."""
        adapter, start = self._setup.adapter, inputs.start
        seen, columns = adapter.seen_by(sees)
        seen, columns = (seen, columns) if columns else adapter.seen_by(None)  # a saved policy's critic, never used
        kept = [*range(start), *(start + column for column in columns), *range(start + adapter.obs_dim, inputs)]
        picks: list[nn.Module] = [Columns(kept)] if sees else []
        if not seen.images:
            return picks, len(kept)
        encoder, width = self.encoder_for(len(kept), seen.images, start)
        return [*picks, encoder], width
