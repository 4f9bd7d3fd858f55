"""The second colour-only network, which labels the instance in the middle of a crop."""

import torch
from torch import nn
from torch.nn import functional

from synpo_ros.domain.channels import COLOUR_CHANNELS
from synpo_ros.networks.layers import Stage, convolution, doubled
from synpo_ros.networks.region_table import REGIONS
from synpo_ros.networks.scales import CELL


class CloseUpNet(nn.Module):
    """A U-Net that is deeper than `RegionsNet`, which its small input makes affordable.

    Each output cell has the channels of `RegionsNet`, then 16 logits of the amodal silhouette
    (occluded parts included), one for each of the cell's 4x4 pixels.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down4 = nn.Sequential(convolution(COLOUR_CHANNELS, 24, 2), convolution(24, 48, 2))
        self.mix4 = convolution(48, 48)
        self.down8 = Stage(48, 96)
        self.down16 = Stage(96, 128)
        self.mix16 = nn.ModuleList(convolution(128, 128) for _ in range(3))
        self.narrow16 = convolution(128, 96, size=1)
        self.up8 = convolution(96, 96)
        self.split8 = nn.Conv2d(96, 4 * 64, 1)
        self.widen4 = convolution(48, 64, size=1)
        self.up4 = convolution(64, 64, size=1)
        self.head = nn.Conv2d(64, 1 + REGIONS + CELL**2, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        at4 = self.down4(image)
        at4 = at4 + self.mix4(at4)
        at8 = self.down8(at4)
        at16 = self.down16(at8)
        for mix in self.mix16:
            at16 = at16 + mix(at16)
        at8 = self.up8(at8 + doubled(self.narrow16(at16)))
        features = self.up4(self.widen4(at4) + functional.pixel_shuffle(self.split8(at8), 2))
        return features if self.training else self.head(features)
