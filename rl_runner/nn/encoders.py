"""Convolutions over the images in an observation, in front of any network."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner.envs.spaces import Leaf
from rl_runner.nn.mlp import infer, shortcut_for, through_torch
from rl_runner.speed import fused
from rl_runner.speed.chain import KernelCache
from rl_runner.speed.stages import convolution_stages


class Convolutions(nn.Module):
    """(rows, channels, height, width) to (rows, features). A layer is channels, kernel and stride, then a ReLU."""

    def __init__(self, channels: int, layers: Sequence[Sequence[int]], padding: int = 0, fast: bool = True) -> None:
        super().__init__()
        below = [channels, *(layer[0] for layer in layers)]
        self.layers = nn.ModuleList(
            nn.Conv2d(n, out, size, stride, padding) for n, (out, size, stride) in zip(below, layers, strict=False)
        )
        self.fast, self._cache = fast, KernelCache()

    def forward(self, x: Tensor) -> Tensor:
        if self.fast and x.dim() == 4 and fused.takes(rows := x.flatten(1)):
            output = fused.run(self._cache, convolution_stages(self.layers, x.shape[1:]), rows)
            if output is not None:
                return output
        for layer in self.layers:
            x = layer(x).relu_()
        return x.flatten(1)

    @shortcut_for(forward)
    def infer(self, x: np.ndarray) -> np.ndarray:
        stages = convolution_stages(fused.child(self, "layers"), x.shape) if self.fast else None
        kernel = fused.kernel_for_rows(self._cache, stages, row := x.reshape(-1))
        return kernel.infer(row) if kernel else through_torch(self, x)


class Encoder(nn.Module):
    """Replaces each image's columns, which lie together from `start` on, with its features."""

    def __init__(self, images: Sequence[Leaf], encoders: Sequence[nn.Module], start: int, inputs: int) -> None:
        super().__init__()
        self.encoders, self._shapes = nn.ModuleList(encoders), [leaf.planes for leaf in images]
        sizes = [leaf.size for leaf in images]
        self._sizes = [start, *sizes, inputs - start - sum(sizes)]

    def forward(self, x: Tensor) -> Tensor:
        before, *images, after = x.split_with_sizes(self._sizes, 1)
        parts = zip(self.encoders, images, self._shapes, strict=True)
        features = [encoder(image.unflatten(1, shape)) for encoder, image, shape in parts]
        columns = [part for part in (before, *features, after) if part.shape[1]]
        return columns[0] if len(columns) == 1 else torch.cat(columns, 1)

    @shortcut_for(forward)
    def infer(self, x: np.ndarray) -> np.ndarray:
        if self._sizes != [0, len(x), 0]:  # there is more than a single image
            return through_torch(self, x)
        return infer(fused.child(fused.child(self, "encoders"), "0"), x.reshape(self._shapes[0]))


class Columns(nn.Module):
    def __init__(self, columns: Sequence[int]) -> None:
        super().__init__()
        self._columns, self.columns = np.array(columns), nn.Buffer(torch.tensor(columns), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return x.index_select(1, self.columns)

    @shortcut_for(forward)
    def infer(self, x: np.ndarray) -> np.ndarray:
        return x[self._columns]


class Encoded(nn.Module):
    def __init__(self, encoder: nn.Module, body: nn.Module) -> None:
        super().__init__()
        self.encoder, self.body = encoder, body

    def forward(self, x: Tensor) -> Tensor:
        return self.body(self.encoder(x))

    @shortcut_for(forward)
    def infer(self, x: np.ndarray) -> np.ndarray:
        return infer(fused.child(self, "body"), infer(fused.child(self, "encoder"), x))
