"""The `regions` network: which part of the object's surface does each cell of an image show?"""

import torch
from torch import nn
from torch.nn import functional

from synpo_ros.domain.channels import CHANNELS
from synpo_ros.networks.region_table import REGIONS


def _convolution(inputs: int, outputs: int, stride: int = 1, size: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class _Stage(nn.Module):
    """Halves the resolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.reduce = _convolution(inputs, outputs, stride=2)
        self.mix = _convolution(outputs, outputs)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        features = self.reduce(features)
        return features + self.mix(features)


def _doubled(features: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


class RegionsNet(nn.Module):
    """A small U-Net. Sides must be multiples of 16.

    The output has a cell for every fourth pixel, centred on it: the logit of the object being
    there, then the logits of its regions. In training mode it stops before the `head`, since a
    loss needs the regions of few cells.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down4 = nn.Sequential(_convolution(CHANNELS, 16, stride=2), _convolution(16, 32, 2))
        self.down8 = _Stage(32, 64)
        self.down16 = _Stage(64, 128)
        self.narrow16 = _convolution(128, 64, size=1)
        self.up8 = _convolution(64, 64)
        self.widen4 = _convolution(32, 64, size=1)
        self.up4 = _convolution(64, 64, size=1)
        self.head = nn.Conv2d(64, 1 + REGIONS, 1)

    def forget_regions(self) -> None:
        """Before learning another object, whose regions are its own."""
        with torch.no_grad():
            self.head.weight[1:] = 0
            nn.init.zeros_(self.head.get_parameter("bias")[1:])

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        at4 = self.down4(image)
        at8 = self.down8(at4)
        at8 = self.up8(at8 + _doubled(self.narrow16(self.down16(at8))))
        features = self.up4(self.widen4(at4) + _doubled(at8))
        return features if self.training else self.head(features)
