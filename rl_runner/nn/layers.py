"""Layers that torch lacks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_runner.envs.spaces import Leaf
from rl_runner.errors import BadInput
from rl_runner.nn.encoders import Convolutions, Encoder
from rl_runner.nn.initial import initialised
from rl_runner.nn.mlp import MLP, shortcut_for, stages_of, through_torch
from rl_runner.speed import fused
from rl_runner.speed.chain import KernelCache
from rl_runner.speed.stages import Stage, convolution_stages, joined, learned_of


def with_dropout(module: nn.Module, rate: float) -> nn.Module:
    """`module`, with dropout after each hidden linear layer of its MLPs."""
    stacks = [inner for inner in module.modules() if isinstance(inner, MLP) and len(inner.layers) > 1]
    if rate and not stacks:
        raise BadInput("This network has no MLP to put dropout into. Set the rate to 0, and add dropout in `build`.")
    for stack in stacks:
        stack.dropout = rate
    return module


class Stack(nn.Sequential):
    """With `fast`, on the CPU, each run of linear layers, ReLUs and norms is one autograd node, as an MLP is."""

    def __init__(self, *layers: Any, fast: bool = False) -> None:
        super().__init__(*layers)
        self.fast, self._cache = fast, KernelCache()

    def forward(self, x: Tensor) -> Tensor:
        run: list[nn.Module] = []
        stages: list[Stage] = []
        for layer in self:
            if self.fast and (own := stages_of(layer)):
                run.append(layer)
                stages += own
            else:
                x, run, stages = layer(self._through(run, stages, x)), [], []
        return self._through(run, stages, x)

    @shortcut_for(forward)
    def infer(self, x: np.ndarray) -> np.ndarray:
        stages = self._all_stages()
        kernel = fused.kernel_for_rows(self._cache, stages and joined(stages), x)
        return kernel.infer(x) if kernel else through_torch(self, x)

    def _all_stages(self) -> list[Stage]:
        parts = [stages_of(layer) for layer in self] if self.fast else []
        return [stage for part in parts for stage in part or ()] if all(parts) else []

    def _through(self, run: list[nn.Module], stages: list[Stage], x: Tensor) -> Tensor:
        if run and fused.takes(x) and (output := fused.run(self._cache, joined(stages), x)) is not None:
            return output
        for layer in run:
            x = layer(x)
        return x


class Skip(Stack):
    def forward(self, x: Tensor) -> Tensor:
        stages = self._all_stages() if fused.takes(x) else []
        output = fused.run(self._cache, joined([*stages, Stage("add")]), x) if stages else None
        return x + super().forward(x) if output is None else output


class _FlatConvolution(nn.Module):
    """On images as rows, which is how the kernels take them."""

    def __init__(self, layer: nn.Module, shape: Sequence[int]) -> None:
        super().__init__()
        self.layer, self.shape = layer, tuple(shape)

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x.unflatten(1, self.shape)).flatten(1)

    @shortcut_for(forward)
    def kernel_stages(self) -> list[Stage] | None:
        stages = convolution_stages([self.layer], self.shape)
        return stages and [stages[0]._replace(activation="identity")]


def with_normed_convolutions(module: nn.Module, images: Sequence[Leaf]) -> nn.Module:
    """`module`, with a layer norm over channels, height and width before each of its built-in encoders' ReLUs."""
    for encoders in [inner.encoders for inner in module.modules() if isinstance(inner, Encoder)]:
        for index, (plain, leaf) in enumerate(zip(encoders, images, strict=True)):
            if type(plain) is Convolutions:
                layers: list[nn.Module] = [nn.Flatten()]
                x = next(plain.parameters()).new_zeros(leaf.planes)
                for layer in plain.layers:
                    layers.append(_FlatConvolution(layer, x.shape))
                    x = layer(x)
                    layers += nn.LayerNorm(x.numel(), device=x.device), nn.ReLU()
                encoders[index] = Stack(*layers, fast=plain.fast)
    return module


class BoundedLogStd(nn.Module):
    """Maps the second half of a Gaussian actor's outputs smoothly into [-10, 2]."""

    def forward(self, output: Tensor) -> Tensor:
        mean, raw = output.chunk(2, 1)
        return torch.cat([mean, 6 * raw.tanh() - 4], 1)


def _try_out(make: Callable[[], Any], _forward: Any, rows: Tensor) -> tuple[Any, Any]:
    """A new norm's outputs in both modes, by its `forward` and by the kernels."""
    plain, fast, modes = make().to(rows), make().to(rows), (True, True, False)
    compiled = [fused.run(KernelCache(), [fast.train(mode).stage()], rows) for mode in modes]
    return [plain.train(mode)(rows) for mode in modes], [rows[:0] if y is None else y for y in compiled]


class BatchRenorm(nn.Module):
    """Batch renormalisation as CrossQ's authors compute it. For its first `warmup` passes it is plain batch norm."""

    has_modes = True

    def __init__(self, width: int, momentum: float = 0.01, warmup: int = 100_000, eps: float = 1e-3) -> None:
        super().__init__()
        self.momentum, self.warmup, self.eps = momentum, warmup, eps
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.running_mean, self.running_var = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))
        self.passes = nn.Buffer(torch.zeros((), dtype=torch.long))

    def forward(self, x: Tensor) -> Tensor:
        running_scale = (self.running_var + self.eps).rsqrt()
        if not self.training:
            return torch.addcmul(self.bias, x - self.running_mean, self.weight * running_scale)
        mean = x.mean(0)
        centred = x - mean
        var = (centred * centred).mean(0)
        with torch.no_grad():
            warm = self.passes >= self.warmup
            r = torch.where(warm, ((var + self.eps).sqrt() * running_scale).clamp(1 / 3, 3), 1.0)
            d = ((mean - self.running_mean) * running_scale).clamp(-5, 5) * warm
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(var, self.momentum)
            self.passes.add_(1)
        scale = self.weight * (var + r * r * self.eps).rsqrt()
        # A dead unit has no variance, and there the root's slope is infinite.
        return torch.addcmul(self.bias + scale * d * var.clamp(min=1e-12).sqrt(), centred, scale * r)

    @shortcut_for(forward)
    def kernel_stages(self) -> list[Stage] | None:
        unedited = fused.is_unedited(BatchRenorm.forward, partial(_try_out, partial(BatchRenorm, 4, 0.1, 1)))
        return [self.stage()] if unedited else None

    def stage(self) -> Stage:
        kind = "renorm" if self.training else "fixed_norm"
        statistics = self.running_mean, self.running_var, self.passes
        return Stage(kind, learned_of(self) or (), "identity", statistics, self.eps, self.momentum, warmup=self.warmup)


@torch.no_grad()
def rescale_weights(module: nn.Module) -> None:
    """Bring the layers below back to their fixed length, after an optimiser's step."""
    for layer in module.modules():
        if isinstance(layer, UnitLinear | UnitBatchNorm | UnitRMSNorm):
            layer.rescale()


class UnitLinear(nn.Linear):
    """Each output's incoming weights have length 1."""

    def __init__(self, inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__(inputs, outputs, bias)
        rescale_weights(initialised(self, nn.init.orthogonal_))

    def rescale(self) -> None:
        self.weight.div_(self.weight.norm(dim=1, keepdim=True).clamp_(min=1e-8))


class UnitBatchNorm(nn.BatchNorm1d):
    """The squares of its gain and bias sum to its width."""

    has_modes = True

    def __init__(self, width: int) -> None:
        super().__init__(width, momentum=0.01)

    def rescale(self) -> None:
        factor = (self.weight.square() + self.bias.square()).mean().add_(1e-8).rsqrt_()
        self.weight.mul_(factor)
        self.bias.mul_(factor)


class UnitRMSNorm(nn.Module):
    """The squares of its gain sum to its width."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return x * ((x * x).mean(1, keepdim=True) + 1e-6).rsqrt() * self.weight

    @shortcut_for(forward)
    def kernel_stages(self) -> list[Stage] | None:
        unedited = fused.is_unedited(UnitRMSNorm.forward, partial(_try_out, partial(UnitRMSNorm, 4)))
        return [self.stage()] if unedited else None

    def stage(self) -> Stage:
        return Stage("rms_norm", learned_of(self) or (), eps=1e-6)

    def rescale(self) -> None:
        self.weight.mul_(self.weight.square().mean().add_(1e-8).rsqrt_())
