"""Parts as a user would write them."""

import torch
from torch import nn

from rl_runner import Network


class Normed(Network):
    def build(self, inputs, hidden, outputs, activation, layer_norm):
        layers = []
        for width in hidden:
            layers += [nn.Linear(inputs, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.1)]
            inputs = width
        return nn.Sequential(*layers, nn.Linear(inputs, outputs))


class SignStep(torch.optim.Optimizer):
    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for parameter in group["params"]:
                mean = self.state[parameter].setdefault("mean", torch.zeros_like(parameter))
                parameter -= group["lr"] * mean.lerp_(parameter.grad, 0.1).sign()
