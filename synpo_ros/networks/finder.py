"""Without depth, the first network: where in a frame could the object be, and how large?"""

import torch
from torch import nn

from synpo_ros.domain.channels import COLOUR_CHANNELS
from synpo_ros.networks.layers import Stage, convolution, doubled


class FinderNet(nn.Module):
    """The output has a cell for every eighth pixel, centred on it.

    Its channels are the logit of the object's centre being near, the offset to it across and down,
    the object's span (see `scales`), and the logit of the cell showing the object.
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
