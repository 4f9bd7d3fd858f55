"""How far apart two poses of one object are, up to its symmetry."""

from collections.abc import Iterable

import numpy as np

from synpo_ros.geometry.symmetry.group import Symmetry
from synpo_ros.geometry.vectors import dot, length, minus, move, times, unit
from synpo_ros.jit import kernel

# Poses nearer than this, in diameters, count as the same; a pose this near the truth is right.
SAME_POSE = 0.1
_DISTINCT = 0.12  # diameters: nearer starts would be refined to the same pose
# Without depth, this share of a move along the line of sight is ignored, as it hardly shows.
_RAY_DISCOUNT = 2 / 3
_PROBES = 64


@kernel
def _mean_shift(
    probes: np.ndarray, first: np.ndarray, second: np.ndarray, discount: float
) -> float:
    total = 0.0
    for i in range(len(probes)):
        a = move(first, probes[i, 0], probes[i, 1], probes[i, 2])
        b = move(second, probes[i, 0], probes[i, 1], probes[i, 2])
        shift, ray = minus(a, b), unit(b)
        total += length(minus(shift, times(ray, discount * dot(shift, ray))))
    return total / len(probes)


class PoseMetric:
    """The ADD distance on a sample of the vertices, to the nearest symmetric pose."""

    def __init__(
        self, vertices: np.ndarray, diameter: float, symmetry: Symmetry, uses_depth: bool = True
    ) -> None:
        self._discount = 0.0 if uses_depth else _RAY_DISCOUNT
        self.diameter, self._symmetry = diameter, symmetry
        self._probes = np.random.default_rng(0).permutation(vertices)[:_PROBES].copy()

    def distance(self, pose: np.ndarray, other: np.ndarray) -> float:
        """The mean distance that the surface moves between the two, in diameters."""
        pose = self._symmetry.nearest(pose, other)
        return _mean_shift(self._probes, pose, other, self._discount) / self.diameter

    def distinct(self, poses: Iterable[np.ndarray], most: int) -> list[np.ndarray]:
        """The first `most` poses that differ from all those kept before them."""
        kept: list[np.ndarray] = []
        for pose in poses:
            if all(self.distance(pose, each) > _DISTINCT for each in kept):
                kept.append(pose)
            if len(kept) == most:
                break
        return kept
