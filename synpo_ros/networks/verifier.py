"""The verifier: does a frame show an object at the pose in which it was rendered?"""

import torch
from torch import nn

from synpo_ros.networks.layers import Stage, convolution
from synpo_ros.networks.verifier_coding import OUTPUTS, PLANES, SCALARS


class VerifierNet(nn.Module):
    """Five convolutions, pooled by mean and maximum, then an MLP that also reads the scalars.

    The mean says how well the whole fits, and the maximum whether any one place rules it out.
    """

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(Stage(PLANES, 32), Stage(32, 48), convolution(48, 80, stride=2))
        self.scalars = nn.Sequential(nn.Linear(SCALARS, 48), nn.ReLU())
        self.mix = nn.Sequential(
            nn.Linear(2 * 80 + 48, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU()
        )
        self.head = nn.Linear(64, OUTPUTS)

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        features = self.trunk(patches[:, :PLANES])
        scalars = self.scalars(patches[:, PLANES, 0, :SCALARS])
        pooled = [features.mean((2, 3)), features.amax((2, 3)), scalars]
        return self.head(self.mix(torch.cat(pooled, 1)))
