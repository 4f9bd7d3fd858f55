"""The building blocks of the networks that label cells."""

import torch
from torch import nn
from torch.nn import functional


def convolution(inputs: int, outputs: int, stride: int = 1, size: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Stage(nn.Module):
    """A strided convolution that halves the resolution, then a residual one."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.reduce = convolution(inputs, outputs, stride=2)
        self.mix = convolution(outputs, outputs)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        features = self.reduce(features)
        return features + self.mix(features)


def doubled(features: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")
