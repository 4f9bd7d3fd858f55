"""The verifier: does a frame show an object at the pose in which it was rendered?"""

import torch
from torch import nn

from synpo_ros.networks.verifier_coding import (
    EDGE_FEATURES,
    OUTPUTS,
    PLACE,
    SCALARS,
    SURFACE_FEATURES,
)

_CONTEXT, _SURFACE, _EDGES, _ZONES = 32, 40, 64, 64
# The silhouette's box is divided into overlapping zones, with these centres along it and across.
_ALONG, _ACROSS = (-0.95, -0.5, 0.0, 0.5, 0.95), (-0.8, 0.0, 0.8)
_ZONE_WIDTHS = 0.3, 0.5


class _SharedMlp(nn.Module):
    """The same two layers for every member of a set, which all read one context too."""

    def __init__(self, inputs: int, context: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first, self.context = nn.Linear(inputs, hidden, bias=False), nn.Linear(context, hidden)
        self.second = nn.Linear(hidden, outputs)

    def forward(self, members: torch.Tensor, context: torch.Tensor) -> torch.Tensor:
        hidden = (self.first(members) + self.context(context)[:, None]).relu_()
        return self.second(hidden).relu()


class VerifierNet(nn.Module):
    """A PointNet with two levels: each sample is judged, then each zone, then the whole.

    The mean over the zones says how well all fits, and the maximum whether one place rules it out.
    """

    centres: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        both = _SURFACE + _EDGES
        self.scalars = nn.Sequential(nn.Linear(SCALARS, _CONTEXT), nn.ReLU())
        self.surface = _SharedMlp(SURFACE_FEATURES, _CONTEXT, 48, _SURFACE)
        self.edges = _SharedMlp(EDGE_FEATURES, _CONTEXT, 96, _EDGES)
        self.zones = _SharedMlp(both + 2, both + _CONTEXT, 112, _ZONES)
        self.mix = nn.Sequential(
            nn.Linear(2 * _ZONES + both + _CONTEXT, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU()
        )
        self.head = nn.Linear(64, OUTPUTS)
        # These only serve training: every sample says what it lies on.
        self.surface_head, self.edges_head = nn.Linear(_SURFACE, 2), nn.Linear(_EDGES, 8)
        centres = torch.cartesian_prod(torch.tensor(_ALONG), torch.tensor(_ACROSS))
        self.register_buffer("centres", centres)

    def _by_zone(self, samples: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        """For each zone, the mean of the features near it, and how many samples are."""
        along = (samples[:, None, :, PLACE] - self.centres[:, :1]) / _ZONE_WIDTHS[0]
        across = (samples[:, None, :, PLACE + 1] - self.centres[:, 1:]) / _ZONE_WIDTHS[1]
        weights = (1 - 0.3 * (along * along + across * across)).relu()
        weights = weights * weights
        share = weights.mean(2, keepdim=True)
        weights = weights / (weights.sum(2, keepdim=True) * (1 + 0.005 / (share + 1e-6)) + 1e-6)
        return torch.cat([weights @ features, 10 * share], 2)

    def forward(self, comparisons: torch.Tensor) -> torch.Tensor | list[torch.Tensor]:
        """In training mode, it also returns the outputs of each sample."""
        context = self.scalars(comparisons[:, 0, -1, :SCALARS])
        points = comparisons[:, 0, :-1, :SURFACE_FEATURES]
        lines = comparisons[:, 0, :-1, SURFACE_FEATURES:]
        surface, edges = self.surface(points, context), self.edges(lines, context)
        whole = torch.cat([surface.mean(1), edges.mean(1), context], 1)
        zones = torch.cat([self._by_zone(points, surface), self._by_zone(lines, edges)], 2)
        zones = self.zones(zones, whole)
        output = self.head(self.mix(torch.cat([zones.mean(1), zones.amax(1), whole], 1)))
        if not self.training:
            return output
        return [output, self.surface_head(surface), self.edges_head(edges)]
