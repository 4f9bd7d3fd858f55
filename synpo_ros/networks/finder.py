"""The first colour-only network, which detects the object's centre and size in a frame."""

import torch
from torch import nn

from synpo_ros.domain.channels import COLOUR_CHANNELS
from synpo_ros.networks.layers import Stage, convolution, doubled


class FinderNet(nn.Module):
    """A centre-point detector, with an output cell centred on every eighth pixel.

    The five channels are the logit of the centre heat map, the x and y offsets to the centre, the
    object's diameter in pixels (coded as `scales` says), and the logit of the object's mask.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down4 = nn.Sequential(convolution(COLOUR_CHANNELS, 16, 2), convolution(16, 32, 2))
        self.down8 = Stage(32, 64)
        self.down16 = Stage(64, 96)
        self.mix16 = convolution(96, 96)
        self.narrow16 = convolution(96, 64, size=1)
        self.up8 = convolution(64, 64)
        self.head = nn.Conv2d(64, 5, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        at8 = self.down8(self.down4(image))
        at16 = self.down16(at8)
        at16 = at16 + self.mix16(at16)
        return self.head(self.up8(at8 + doubled(self.narrow16(at16))))
