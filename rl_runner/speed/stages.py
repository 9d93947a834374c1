"""What the kernels are told of a network: a chain of stages, each a layer with the activation after it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rl_runner.speed import private

# In the order of the kernels' enums.
KINDS = (
    *("linear", "noisy", "convolution", "layer_norm", "rms_norm", "l1_norm"),
    *("batch_norm", "renorm", "fixed_norm", "copy", "add"),
)
ACTIVATIONS = ("relu", "elu", "tanh", "identity")

_LINEAR, _CONVOLUTION = nn.Linear.forward, nn.Conv2d.forward
_MOST_THREADS = 2  # the kernels cut patches on one thread, and torch's convolutions use all


class Stage(NamedTuple):
    kind: str
    learned: tuple[Tensor, ...] = ()  # as many as it has of a weight, a bias, and the scales of their noise
    activation: str = "identity"
    statistics: tuple[Tensor, ...] = ()  # a running mean and variance, and the count of passes
    eps: float = 0.0
    momentum: float = 0.0
    dropout: float = 0.0  # before the activation
    warmup: int = 0
    geometry: tuple[int, ...] = ()  # a convolution's input channels, height and width, its size, stride and padding


def child(module: nn.Module, name: str) -> Any:
    """Past `nn.Module`'s slow attribute lookup."""
    return getattr(module, name) if private.MISSING else module._modules[name]


def learned_of(layer: nn.Module) -> tuple[Tensor, ...] | None:
    """Its weight, and its bias if it has one, read afresh. None if they are computed or hooked."""
    table = layer._parameters
    weight, bias = table.get("weight"), table.get("bias")
    # torch.func.functional_call puts computed tensors among the parameters.
    if type(weight) is not nn.Parameter or weight._backward_hooks or ("bias" not in table and hasattr(layer, "bias")):
        return None
    if bias is None:
        return (weight,)
    return (weight, bias) if type(bias) is nn.Parameter and not bias._backward_hooks else None


def is_bare(module: nn.Module) -> bool:
    """Whether a call does what its class's `forward` does, and no more."""
    if private.MISSING or any(private.hooks_on_all_modules):
        return False
    hooks = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    return not hooks and getattr(module.forward, "__func__", None) is type(module).forward


def _linear(layer: nn.Linear) -> Stage | None:
    return Stage("linear", learned) if (learned := learned_of(layer)) else None


def _layer_norm(norm: nn.LayerNorm) -> Stage | None:
    return Stage("layer_norm", learned, eps=norm.eps) if (learned := learned_of(norm)) else None


def _batch_norm(norm: Any) -> Stage | None:
    learned, statistics = learned_of(norm), (norm.running_mean, norm.running_var, norm.num_batches_tracked)
    if not (isinstance(norm, nn.BatchNorm1d) and learned and norm.track_running_stats and norm.momentum is not None):
        return None
    return Stage(
        "batch_norm" if norm.training else "fixed_norm", learned, "identity", statistics, norm.eps, norm.momentum
    )


_READERS: dict[Any, Callable[[Any], Stage | None]] = {
    _LINEAR: _linear,
    nn.LayerNorm.forward: _layer_norm,
    nn.BatchNorm1d.forward: _batch_norm,
    nn.ReLU.forward: lambda _: Stage("copy", activation="relu"),
}


def stage_of(layer: nn.Module) -> Stage | None:
    """For those of torch's layers that the kernels have."""
    read = _READERS.get(type(layer).forward)
    return read(layer) if read and is_bare(layer) else None


def mlp_stages(mlp: Any, activation: str, dropout: float) -> list[Stage] | None:
    """Of its `layers` and `norms`."""
    if private.MISSING:
        return None
    layers, norms = (list(mlp._modules[name]._modules.values()) for name in ("layers", "norms"))
    stages: list[Any] = []
    if activation not in ACTIVATIONS or (norms and len(norms) != len(layers) - 1):
        return None
    for index, layer in enumerate(layers, 1):
        if not (type(layer).forward is _LINEAR and is_bare(layer) and (learned := learned_of(layer))):
            return None
        if index == len(layers):
            stages.append(Stage("linear", learned))
        elif not norms:
            stages.append(Stage("linear", learned, activation, dropout=dropout))
        elif (norm := stage_of(norms[index - 1])) and norm.activation == "identity":
            stages += Stage("linear", learned, dropout=dropout), norm._replace(activation=activation)
        else:
            return None
    return stages


def convolution_stages(layers: Iterable[Any], shape: Sequence[int]) -> list[Stage] | None:
    """For images of this shape, as rows, with a ReLU after each layer."""
    stages, (channels, height, width) = [], shape
    for layer in layers:
        if not (type(layer).forward is _CONVOLUTION and is_bare(layer) and (learned := learned_of(layer))):
            return None
        size, stride, padding = layer.kernel_size[0], layer.stride[0], layer.padding[0]
        form = layer.stride[1], layer.padding[1], layer.dilation, layer.groups, layer.padding_mode
        if form != (stride, padding, (1, 1), 1, "zeros") or isinstance(padding, str):
            return None
        stages.append(Stage("convolution", learned, "relu", geometry=(channels, height, width, size, stride, padding)))
        channels, (height, width) = len(learned[0]), patches_of(stages[-1])
    return joined(stages) if stages and torch.get_num_threads() <= _MOST_THREADS else None


def patches_of(convolution: Stage) -> list[int]:
    """How many there are down an image, and across it."""
    _, *sides, size, stride, padding = convolution.geometry
    return [max((side + 2 * padding - size) // stride + 1, 0) for side in sides]


def noisy_stages(stages: list[Stage] | None, scales: Iterable[nn.Module]) -> list[Stage] | None:
    """An MLP's stages, with the scales of each linear one's noise."""
    learned = (learned_of(scale) or () for scale in scales)
    return stages and [
        Stage("noisy", stage.learned + next(learned, ()), stage.activation) if stage.kind == "linear" else stage
        for stage in stages
    ]


def joined(stages: Iterable[Stage]) -> list[Stage]:
    """With each bare activation folded into the stage before it, and none left at the end."""
    chain: list[Stage] = []
    for stage in stages:
        if stage.kind == "copy" and chain and chain[-1].activation == "identity":
            stage = chain.pop()._replace(activation=stage.activation)
        chain.append(stage)
    return chain if chain[-1].activation == "identity" else [*chain, Stage("copy")]


def in_torch(stage: Stage, x: Tensor, noted: Any) -> Tensor:
    """A stage's sums again, for derivatives that the kernels do not give.

    `noted` is what the pass drew or took as constant: dropout's factors, the noise, or a batch norm's notes.
    """
    kind = stage.kind
    learned: Any = stage.learned
    if kind == "linear":
        x = functional.linear(x, *learned) if noted is None else functional.linear(x, *learned) * noted
    elif kind == "noisy":
        noise_in, noise_out = noted
        x = functional.linear(x, *learned[:2]) + functional.linear(x * noise_in, *learned[2:]) * noise_out
    elif kind == "convolution":
        *shape, _, stride, padding = stage.geometry
        x = functional.conv2d(x.unflatten(1, shape), learned[0], (*learned, None)[1], stride, padding).flatten(1)
    elif kind == "layer_norm":
        x = functional.layer_norm(x, x.shape[1:], learned[0], (*learned, None)[1], stage.eps)
    elif kind == "rms_norm":
        x = x * ((x * x).mean(1, keepdim=True) + stage.eps).rsqrt() * learned[0]
    elif kind == "l1_norm":
        x = x / x.abs().mean(1, keepdim=True).clamp(min=stage.eps)
    elif stage.statistics:
        mean, var, r, d = noted
        if kind != "fixed_norm":
            var, mean = torch.var_mean(x, 0, correction=0)
        x = learned[0] * (r * (x - mean) + d * var.clamp(min=1e-12).sqrt()) * (var + r * r * stage.eps).rsqrt()
        x = x + learned[1]
    return x if stage.activation == "identity" else getattr(functional, stage.activation)(x)
