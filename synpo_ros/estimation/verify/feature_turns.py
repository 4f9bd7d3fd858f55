"""Settles a near-symmetric part's turn, or lists the turns that the frame leaves open."""

import math
from typing import NamedTuple

import numpy as np

from synpo_ros.estimation.common.frame import Frame
from synpo_ros.estimation.common.hull import hull_reaches, sticks_out
from synpo_ros.estimation.common.pose_metric import SAME_POSE, PoseMetric
from synpo_ros.estimation.common.surface import ProxyMesh
from synpo_ros.estimation.refine.refinement import Fit
from synpo_ros.estimation.verify.differences import (
    draw_together,
    edge_evidence,
    log_likelihoods,
    pixel_costs,
)
from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.geometry.transforms import invert, rotation_angle

LISTED = -3.5  # log odds against the best turn, above which another is an alternative
# What sticks out is often thin, which cameras lose, and a neighbour can be taken for it.
_CAUTION = 1.5
_NEXT_SAMPLE = math.radians(15)


class Settled(NamedTuple):
    """The likeliest turn, as a motion of the mesh.

    Attributes:
        alternatives: (N, 4, 4) motions from it to the turns that differ from it only in recesses,
            and that the frame does not rule out.
        rival_odds: The odds of a turn with another outer shape being right instead.
    """

    motion: np.ndarray
    alternatives: np.ndarray
    rival_odds: float


class FeatureTurns:
    """For a part that has the symmetry `near` but for a small feature, such as a keyway."""

    def __init__(self, mesh: ProxyMesh, symmetry: Symmetry, metric: PoseMetric) -> None:
        self._mesh, self._metric, self._motions = mesh, metric, symmetry.near_turns()
        self._least_angle = _NEXT_SAMPLE if symmetry.near and len(symmetry.near.axes) else 1e-3
        self._hulls = hull_reaches(mesh, self._motions)

    def settle(self, frame: Frame, fit: Fit, favour: float) -> Settled:
        """`favour` is the log odds by which the fit's own turn is preferred.

        Without depth that turn is kept, and the verifier alone judges what sticks out.
        """
        motions, arrays = self._motions, frame.arrays
        costs, edges = np.zeros((2, len(motions)))
        if arrays.has_depth:
            renders = draw_together(arrays, self._mesh, fit.pose @ motions)
            costs = pixel_costs(renders)
            edges = edge_evidence(arrays, renders, fit.offset) if frame.has_image else edges
        logs, prior = log_likelihoods(costs) + edges, favour * (np.arange(len(costs)) == 0)
        best = int((logs + prior).argmax())
        cautious = log_likelihoods(costs, _CAUTION) + edges + prior
        protrudes = sticks_out(self._mesh, self._hulls, self._hulls[best])
        is_listed = ~protrudes & (logs - logs[best] > LISTED)
        # Steps about a continuous axis are samples, and the next one is no other pose.
        is_listed &= rotation_angle(motions, motions[best]) > self._least_angle
        odds = np.exp(cautious - cautious[best]) * protrudes * arrays.has_depth
        rivals = (
            odds[k]
            for k in np.flatnonzero(odds > 1e-3)
            if self._metric.distance(motions[k], motions[best]) > SAME_POSE
        )
        return Settled(
            motions[best], invert(motions[best]) @ motions[is_listed], float(sum(rivals))
        )
